"""Autoencoders and diffusion models from the diffusers library."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from controversy.errors import InputError, require_count, require_number
from controversy.generators.latent import Latent
from controversy.generators.photo_prior import PhotoPrior
from controversy.images import as_size
from controversy.models.extras import fetching, require
from controversy.models.model import Model
from controversy.models.torch import torch
from controversy.spaces.presentation import Presentation

_USUAL_SIDE = 128


def diffusers(
    source: Any,
    size: int | Sequence[int] | None = None,
    *,
    prompt: str | None = None,
    steps: int = 6,
    guidance: float = 4.0,
    typical: bool = True,
    presentation: Presentation | None = None,
) -> Latent:
    """Search through an autoencoder's decoder, or through the noise that a diffusion starts from.

    An autoencoder's codes are scaled so that its latents have the spectrum and the covariance that
    photographs give. A diffusion takes deterministic (DDIM) steps. Beyond about 1 GB of
    activations they are recomputed for the gradient, so memory does not grow with their number.

    Args:
        source: An id or a folder, or what diffusers loaded from one: an `AutoencoderKL`, or a
            pipeline with a `unet` and a `scheduler`, and for text Stable Diffusion's other parts.
        size: By default 128 for an autoencoder, and a diffusion model's own.
        prompt: For a text-conditioned model.
        steps: Of the diffusion.
        guidance: The weight of the prompt. At 1, no pass without the prompt is needed.
        typical: As in `Latent`.
        presentation: As in `Latent`.
    """
    require_count("steps", steps, most=1000)
    require_number("guidance", guidance, 0)
    name = type(source).__name__
    if isinstance(source, str | os.PathLike):
        name, source = str(source), load(os.fspath(source))
    diffuses = hasattr(source, "unet")
    if (prompt is not None) != (getattr(source, "text_encoder", None) is not None):
        needed = "needs a prompt: --prompt TEXT" if prompt is None else "takes no prompt"
        raise InputError(f"The generator {name} {needed}.")
    vae = getattr(source, "vae", None) if diffuses else source
    if (vae is not None and not hasattr(vae, "post_quant_conv")) or hasattr(source, "vqvae"):
        raise InputError(
            f"{name} is not an AutoencoderKL, nor a UNet diffusion that has one or none."
        )
    factor = 1 if vae is None else 2 ** (len(vae.config.block_out_channels) - 1)
    usual = (
        [factor * side for side in as_size(source.unet.config.sample_size) or ()]
        if diffuses
        else _USUAL_SIDE
    )
    height, width = as_size(size or usual) or (_USUAL_SIDE, _USUAL_SIDE)
    if height % factor or width % factor:
        raise InputError(
            f"The sides of {name}'s images are multiples of {factor}, not {height} x {width}."
        )

    from controversy.models.bridge_diffusers import Generator

    module = Generator(vae, source if diffuses else None, steps, prompt, guidance)
    bridge = torch(module, channels_first=False).apply
    backwards = bridge.calling(Generator.invert)

    def invert(images: Any) -> Array:
        return backwards(2 * jnp.transpose(images, (0, 3, 1, 2)) - 1)

    prior = None if diffuses else PhotoPrior.fit(invert, (height, width))

    def generate(codes: Array) -> Array:
        return bridge(codes if prior is None else prior.latents(codes))

    def encode(images: Array) -> Array:
        return invert(images) if prior is None else prior.codes(invert(images))

    planes = source.unet.config.in_channels if diffuses else source.config.latent_channels
    pixels = 2**14 if jax.default_backend() == "cpu" else 2**19
    return Latent(
        Model(generate, runs="torch"),
        (planes, height // factor, width // factor),
        range=(-1, 1),
        size=(height, width),
        typical=typical,
        encode=encode,
        presentation=presentation,
        rate=0.04 if diffuses else 0.2,
        batch=max(1, pixels // (height * width * (1 + 3 * diffuses))),
        name=name if prompt is None else f"{name}, {prompt!r}",
    )


def load(name: str) -> Any:
    library = require("diffusers")
    library.utils.logging.disable_progress_bar()
    options = {"low_cpu_mem_usage": False}
    # The library warns of its own calls to the hub.
    with fetching(f"diffusers:{name}"), warnings.catch_warnings(action="ignore"):
        try:
            library.DiffusionPipeline.load_config(name)
        except OSError:  # Only a pipeline has an index of its parts.
            if (
                kind := library.AutoencoderKL.load_config(name).get("_class_name")
            ) != "AutoencoderKL":
                raise InputError(
                    f"{name} is a {kind}, and not an AutoencoderKL or a pipeline."
                ) from None
            return library.AutoencoderKL.from_pretrained(name, **options)
        return library.DiffusionPipeline.from_pretrained(name, **options)
