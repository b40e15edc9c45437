"""A small renderer. Each number in a code sets one property, evenly over its range."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from controversy.errors import require_count
from controversy.generators.latent import Latent
from controversy.images import as_channels, as_size
from controversy.spaces.presentation import Images, Presentation


def gratings(
    size: int | Sequence[int] = 112,
    channels: int = 1,
    count: int = 2,
    presentation: Presentation | None = None,
) -> Latent:
    """Sums of `count` sine gratings, each with a place, width, orientation, frequency and phase.

    Example:
        >>> cv.generators.gratings(32).sample(jax.random.key(0), 2).shape
        (2, 32, 32, 1)
    """
    return _drawn(_gratings, size, channels, count, presentation)


def shapes(
    size: int | Sequence[int] = 112,
    channels: int = 3,
    count: int = 8,
    presentation: Presentation | None = None,
) -> Latent:
    """Stacks of `count` shapes between diamond, ellipse and rectangle, on a plain background.

    Example:
        >>> cv.generators.shapes(32).codes
        (8, 9)
    """
    return _drawn(_shapes, size, channels, count, presentation)


def _drawn(
    draw: Callable[..., Array],
    size: int | Sequence[int],
    channels: int,
    count: int,
    presentation: Presentation | None,
) -> Latent:
    require_count("count", count, most=256)
    height, width = as_size(size) or (112, 112)
    # Points are complex numbers, and the shorter side runs from -1 to 1.
    rows, columns = (
        (np.arange(side) + 0.5 - side / 2) * 2 / min(height, width) for side in (height, width)
    )
    points = (columns + 1j * rows[:, None]).astype(np.complex64)
    presentation = presentation or Presentation()
    one = functools.partial(draw, points, presentation.background)

    def generator(codes: Array) -> Images:
        return jax.vmap(one)(jax.scipy.special.ndtr(codes))

    codes = (count, 6 + (as_channels(channels) or 1))
    return Latent(generator, codes, presentation=presentation, rate=0.1, name=draw.__name__[1:])


def _local(points: np.ndarray, own: Float[Array, " property"]) -> Array:
    """Give the points from a part's own centre, along its own axes."""
    centre = 1.6 * ((own[0] - 0.5) * points.real.max() + 1j * (own[1] - 0.5) * points.imag.max())
    return (points - centre) * jnp.exp(-2j * np.pi * own[2])


def _gratings(points: np.ndarray, background: float, parts: Float[Array, "part property"]) -> Array:
    def one(own: Array) -> Array:
        local = _local(points, own)
        cycles = 0.5 * max(min(points.shape) / 4, 1) ** own[3]  # Down to 4 pixels a cycle.
        window = jnp.exp(-(local.real**2 + local.imag**2) / (2 * (0.15 * 20 ** own[4]) ** 2))
        wave = window * jnp.cos(2 * np.pi * (cycles * local.real + own[5]))
        return wave[..., None] * (2 * own[6:] - 1)

    return background + jax.vmap(one)(parts).mean(axis=0) / 2


def _shapes(points: np.ndarray, background: float, parts: Float[Array, "part property"]) -> Array:
    def paint(image: Array, own: Array) -> tuple[Array, None]:
        local, radii, power = _local(points, own), 0.06 * 12 ** own[3:5], 6 ** own[5]
        along = jnp.abs(jnp.stack([local.real / radii[0], local.imag / radii[1]])) + 1e-4
        inward = (1 - jnp.sum(along**power, axis=0) ** (1 / power)) * jnp.sqrt(radii.prod())
        cover = jax.nn.sigmoid(inward * min(points.shape))[..., None]  # An edge is 2 pixels wide.
        return image + cover * (own[6:] - image), None

    return jax.lax.scan(paint, jnp.full((*points.shape, parts.shape[1] - 6), background), parts)[0]
