"""A Gaussian for an autoencoder's latents, which are far from independent or standard."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image

from controversy.spaces.fourier import frequencies, hartley

Latents = Float[Array, "image plane height width"]
_CROPS = 8


class PhotoPrior(eqx.Module):
    """A mean for each plane, and a covariance between planes for each octave of frequency."""

    mean: Float[Array, "plane 1 1"]
    root: Float[Array, "height width plane plane"]

    @classmethod
    def fit(cls, encode: Callable[[np.ndarray], Any], size: tuple[int, int]) -> Self:
        """Fit it to the latents of crops from scikit-learn's two sample photos."""
        from sklearn.datasets import load_sample_images

        rng, latents = np.random.default_rng(0), []
        for photo in load_sample_images().images * (_CROPS // 2):
            sides = np.array(size) * rng.uniform(0.5, 1) * min(photo.shape[:2]) / max(size)
            top, left = rng.uniform(0, photo.shape[:2] - sides)
            crop = Image.fromarray(photo).resize(
                size[::-1], box=(left, top, left + sides[1], top + sides[0])
            )
            latents.append(np.asarray(encode(np.asarray(crop, np.float32)[None] / 255))[0])
        mean = np.mean(latents, axis=(0, 2, 3))[:, None, None]
        spectra = np.moveaxis(np.asarray(hartley(np.array(latents) - mean)), 1, 3)
        octaves = np.round(np.log2(frequencies(spectra.shape[1:3])))
        root = np.zeros((*octaves.shape, len(mean), len(mean)))
        for octave in np.unique(octaves):
            own = spectra[:, octaves == octave].reshape(-1, len(mean)).astype(np.float64)
            covariance = own.T @ own / len(own)
            covariance += np.eye(len(mean)) * (1e-3 * np.trace(covariance) / len(mean) + 1e-12)
            root[octaves == octave] = np.linalg.cholesky(covariance)
        return cls(jnp.asarray(mean), jnp.asarray(root, float))

    @eqx.filter_jit
    def latents(self, codes: Latents) -> Latents:
        return self.mean + hartley(
            jnp.einsum("hwpq,nqhw->nphw", self.root, codes, precision="highest")
        )

    @eqx.filter_jit
    def codes(self, latents: Latents) -> Latents:
        spectra = hartley(latents - self.mean)
        return jnp.einsum(
            "hwpq,nqhw->nphw", jnp.linalg.inv(self.root), spectra, precision="highest"
        )
