"""Images by their spectrum, scaled so that a step has the statistics of a photograph."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.spaces.image_space import ImageSpace, squashed, unsquashed
from controversy.spaces.presentation import Images

Spectra = Float[Array, "image plane height width"]

_OPPONENT = np.array([[1, 0.35, -0.08], [1, 0, 0.16], [1, -0.35, -0.08]])
"""Red, green and blue from brightness, red against blue, and green against purple."""

_START_CONTRAST = 0.1


class Fourier(ImageSpace):
    """Images whose amplitudes fall as 1 / frequency, in decorrelated colours.

    Like `Pixels`, whose arguments it takes, it excludes no image. Its stimuli are smoother and
    less garish, and take more steps to find. Source: the review's section 3.3.

    Example:
        >>> cv.Fourier(16).sample(jax.random.key(0), 2).shape
        (2, 16, 16, 3)
    """

    rate: ClassVar[float] = 0.2

    def init(self, key: PRNGKeyArray, count: int) -> Spectra:
        height, width, channels = self.shape
        return _START_CONTRAST * jax.random.normal(key, (count, channels, height, width))

    def render(self, parameters: Spectra) -> Images:
        planes = jnp.unstack(from_spectra(parameters, 1.0), axis=1)
        return squashed(planes, self._mixing, self.presentation.background)

    def encode(self, images: Images) -> Spectra:
        return to_spectra(unsquashed(images, self._mixing, self.presentation.background), 1.0)

    def sample(self, key: PRNGKeyArray, count: int) -> Images:
        """Draw pink noise."""
        return self.finish(self.render(self.init(key, count) / _START_CONTRAST))

    @property
    def _mixing(self) -> np.ndarray:
        return _OPPONENT[: self.shape[2], : self.shape[2]]


def from_spectra(spectra: Spectra, decay: float) -> Array:
    """Give planes of variance 1 from standard normal coefficients, at amplitudes 1 / f^decay."""
    return _hartley(spectra * _amplitudes(spectra.shape[2:], decay))


def to_spectra(planes: Array, decay: float) -> Spectra:
    return _hartley(planes) / _amplitudes(planes.shape[2:], decay)


def _hartley(planes: Array) -> Array:
    """Give the Fourier transform's real form, which is its own inverse."""
    spectrum = jnp.fft.fft2(planes, norm="ortho")
    return spectrum.real - spectrum.imag


def _amplitudes(size: tuple[int, ...], decay: float) -> np.ndarray:
    frequencies = np.hypot(np.fft.fftfreq(size[0])[:, None], np.fft.fftfreq(size[1]))
    amplitudes = np.maximum(frequencies, 1 / max(size)) ** -decay
    return (amplitudes / np.sqrt(np.mean(amplitudes**2))).astype(np.float32)
