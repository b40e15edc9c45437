"""The diffusion recipe of StableDiffusionReconstruction and Brain-Diffuser."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from controversy.errors import InputError, require_count, require_number
from controversy.generators.diffusers import load
from controversy.images import as_size
from controversy.models.model import black_box
from controversy.reconstruction.pipeline import over_captions


class TwoStage:
    """A generator: a first image from VAE latents, and then image-to-image diffusion under text.

    Its components are `"latents"`, of the image, and `"text"`, the text encoder's states averaged
    over an image's captions. Without the first it starts from noise, and without the second it
    stops at the first image.

    Args:
        source: A Stable Diffusion pipeline, or an `AutoencoderKL` alone, or the id of either.
        size: Of the images.
        strength: How much of the first image is replaced by noise.
        steps: Of a whole diffusion.
        guidance: The weight of the text.
    """

    def __init__(
        self,
        source: Any,
        size: Any = 512,
        strength: float = 0.75,
        steps: int = 50,
        guidance: float = 7.5,
    ):
        require_number("strength", strength, 0.01, 1)
        require_number("guidance", guidance, 0)
        require_count("steps", steps, most=1000)
        source, self.frame = load(source) if isinstance(source, str) else source, (as_size(size), 3)
        if hasattr(source, "unet") and getattr(source, "text_encoder", None) is None:
            raise InputError(
                "Two stages need a text-conditioned pipeline, or an autoencoder alone."
            )
        from controversy.models.bridge_stages import Stages

        self._stages = Stages(source, self.frame[0], strength, steps, guidance)
        self.components: dict[str, Any] = {"latents": black_box(self._stages.latents)}
        if hasattr(source, "unet"):
            self.components["text"] = over_captions(black_box(self._stages.text))

    def __call__(self, features: Mapping[str, np.ndarray], seed: int) -> np.ndarray:
        count = len(next(iter(features.values())))
        seeds = np.random.default_rng(seed).integers(2**31, size=count).tolist()
        each = [{name: own[row] for name, own in features.items()} for row in range(count)]
        return np.array(
            [self._stages.image(own, **given) for own, given in zip(seeds, each, strict=True)]
        )
