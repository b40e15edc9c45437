"""Any image that a screen can show."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import logit

from controversy.errors import InputError
from controversy.images import as_channels, as_size
from controversy.spaces.presentation import Images, Presentation, to_8_bits

Pyramid = list[Float[Array, "image channel _height _width"]]

_LEVELS = {1: 0.5, 2: 1.0, 4: 1.0, 8: 1.0}
"""For each level of the pyramid, its coarseness and its weight."""

_COLOUR = 0.5
_START_CONTRAST = 0.1


class Pixels(eqx.Module):
    """Images from 0 to 1, as `[image, height, width, channel]`.

    An image is the sigmoid of a pyramid of coarser and coarser layers, with colour weighted less
    than brightness. That excludes no image, but steers the search towards patterns that survive
    jitter, which it then finds in far fewer steps. A search starts close to the
    presentation's background.

    Args:
        size: One side, or height and width. By default the largest that any model declares.
        channels: 1 for grey or 3 for colour. By default the most that any model declares, or 3.
        presentation: By default, jitter and rounding to 8 bits.

    Example:
        >>> cv.Pixels((24, 32), channels=1).sample(jax.random.key(0), 2).shape
        (2, 24, 32, 1)
    """

    size: tuple[int, int] | None
    channels: int | None
    presentation: Presentation

    rate: ClassVar[float] = 0.15
    evolves: ClassVar[bool] = False
    references: ClassVar[int] = 32

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        channels: int | None = None,
        presentation: Presentation | None = None,
    ):
        self.size, self.channels = as_size(size), as_channels(channels)
        self.presentation = presentation or Presentation()
        if self.size and (reach := self.presentation.reach(self.size)) > min(self.size) / 2:
            raise InputError(
                f"A jitter of {reach} px is too much for images of {self.size[0]} x "
                f"{self.size[1]}. Use at most half the shorter side."
            )

    def fitted(self, size: tuple[int, int] | None, channels: int | None) -> Self:
        """Fill in what was left open from what the models declare."""
        size = self.size or size
        if size is None:
            raise InputError(
                "No model declares an image size. Give one, as in cv.Pixels(64) or --pixels 64."
            )
        return type(self)(size, self.channels or channels or 3, self.presentation)

    @property
    def shape(self) -> tuple[int, int, int]:
        if self.size is None:
            raise InputError("These pixels have no size yet. Give one, as in cv.Pixels(64).")
        return (*self.size, self.channels or 3)

    def init(self, key: PRNGKeyArray, count: int) -> Pyramid:
        height, width, channels = self.shape
        # A level of only a few pixels would just repeat the one before it.
        factors = [factor for factor in _LEVELS if factor == 1 or min(height, width) >= 8 * factor]
        shapes = [(count, channels, height // factor, width // factor) for factor in factors]
        sizes = [math.prod(shape) for shape in shapes]
        noise = _START_CONTRAST * jax.random.normal(key, (sum(sizes),))
        return list(map(jnp.reshape, jnp.split(noise, np.cumsum(sizes[:-1], dtype=int)), shapes))

    def project(self, parameters: Pyramid) -> Pyramid:
        return parameters

    def render(self, parameters: Pyramid) -> Images:
        total = jnp.zeros_like(parameters[-1])
        for level, weight in reversed(list(zip(parameters, _LEVELS.values(), strict=False))):
            total = jax.image.resize(total, level.shape, "linear") + weight * level
        # Channel by channel: on a CPU, XLA is several times slower over so short an axis.
        channels = list(jnp.unstack(total, axis=1))
        brightness = sum(channels) / len(channels)
        start = logit(np.clip(self.presentation.background, 0.05, 0.95))
        mixed = [start + brightness + _COLOUR * (channel - brightness) for channel in channels]
        return jax.nn.sigmoid(jnp.stack(mixed, axis=-1))

    def sample(self, key: PRNGKeyArray, count: int) -> Images:
        """Draw noise with structure at several scales."""
        levels = [level / _START_CONTRAST for level in self.init(key, count)]
        return self.finish(self.render(levels))

    def finish(self, stimuli: Images) -> Images:
        return to_8_bits(stimuli)

    @property
    def varies(self) -> bool:
        return self.presentation.jitter != 0

    def present(self, stimuli: Images, key: PRNGKeyArray) -> Images:
        return self.presentation(stimuli, key)
