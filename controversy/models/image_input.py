"""How a model wants its images."""

from collections.abc import Sequence
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from controversy.errors import InputError, require_choice
from controversy.images import LUMA, as_channels, as_size


class ImageInput(eqx.Module):
    """Turns displayed images into a model's input, inside the gradient path.

    Images arrive as `[image, height, width, channel]`, from 0 to 1. Every model gets the whole
    frame, resized and never cropped, so that no disagreement hides in a margin that one ignores.

    Args:
        size: One side, or height and width. By default images keep their size.
        channels: 1 or 3. By default images keep their channels.
        mean: Subtracted, overall or for each channel.
        std: Divided by, overall or for each channel. For 0 to 255, use `std=1 / 255`.
        layout: `"HWC"`, `"CHW"`, or `"flat"` for one vector. By default PyTorch models get
            `"CHW"` and others `"HWC"`.
        interpolation: `"bilinear"` or `"bicubic"`.
    """

    size: tuple[int, int] | None
    channels: int | None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: str | None
    interpolation: str

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        channels: int | None = None,
        *,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        layout: Literal["HWC", "CHW", "flat"] | None = None,
        interpolation: str = "bilinear",
    ):
        require_choice("layout", layout or "HWC", ("HWC", "CHW", "flat"))
        require_choice("interpolation", interpolation, ("bilinear", "bicubic"))
        self.size = as_size(size)
        self.mean, self.std = (tuple(np.ravel(values).tolist()) for values in (mean, std))
        self.channels, self.layout, self.interpolation = (
            as_channels(channels),
            layout,
            interpolation,
        )

    @eqx.filter_jit
    def __call__(self, stimuli: Float[ArrayLike, "image ..."]) -> Float[Array, "image ..."]:
        images = jnp.asarray(stimuli, float)
        if images.ndim != 4 or images.shape[-1] not in (1, 3):
            raise InputError(
                f"It takes images, but each stimulus has shape {images.shape[1:]}. Images are "
                "[height, width, channel], with 1 or 3 channels."
            )
        if self.channels == 1 and images.shape[-1] == 3:
            images = jnp.sum(images * LUMA, axis=-1, keepdims=True)
        if self.size is not None:
            shape = (len(images), *self.size, images.shape[-1])
            images = jax.image.resize(images, shape, self.interpolation)
        images = jnp.broadcast_to(images, (*images.shape[:3], self.channels or images.shape[-1]))
        images = (images - np.array(self.mean)) / np.array(self.std)
        if self.layout == "flat":
            return images.reshape(len(images), -1)
        return images.transpose(0, 3, 1, 2) if self.layout == "CHW" else images
