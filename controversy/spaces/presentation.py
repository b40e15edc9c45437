"""What happens to an image between the search and the eye."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.errors import require_count, require_number

Images = Float[Array, "image height width channel"]


def to_8_bits(images: Images) -> Images:
    """Round as a PNG does, and pass the gradient straight through."""
    fixed = jax.lax.stop_gradient(images)
    return jnp.round(fixed * 255) / 255 + (images - fixed)


class Presentation(eqx.Module):
    """Imprecise fixation and a screen's 256 levels.

    Without jitter a search finds images whose effect is gone after a shift of two pixels.

    Args:
        jitter: The largest shift, in whole pixels along each axis. By default 8 for every 224
            pixels of the shorter side, and at least 1.
        background: The grey level, from 0 to 1, that a shift uncovers.
        rounding: Whether the search sees 8-bit images. Saved images are 8-bit either way.
    """

    jitter: int | None = None
    background: float = 0.5
    rounding: bool = True

    def __check_init__(self) -> None:
        if self.jitter is not None:
            require_count("jitter", self.jitter, least=0)
        require_number("background", self.background, 0, 1)

    def reach(self, size: tuple[int, ...]) -> int:
        """Give the largest shift for images of a size."""
        return max(1, round(min(size) * 8 / 224)) if self.jitter is None else self.jitter

    def __call__(self, images: Images, key: PRNGKeyArray) -> Images:
        reach = self.reach(images.shape[1:3])

        def shift(image: Array, corner: Array) -> Array:
            margins = ((reach, reach), (reach, reach), (0, 0))
            padded = jnp.pad(image, margins, constant_values=self.background)
            return jax.lax.dynamic_slice(padded, (corner[0], corner[1], 0), image.shape)

        corners = jax.random.randint(key, (len(images), 2), 0, 2 * reach + 1)
        return jax.vmap(shift)(to_8_bits(images) if self.rounding else images, corners)
