"""Estimating an RDM from measured patterns."""

import jax.numpy as jnp
from jaxtyping import ArrayLike

from controversy.errors import InputError, require_choice
from controversy.noise import whiten, whitener
from controversy.rsa.matrices import Rdm, cosine_distances, outer, squared_distances

DISTANCES = ("crossvalidated", "euclidean", "mahalanobis", "correlation")
WHITENED = ("crossvalidated", "mahalanobis")


def distance_named(name: str) -> str:
    name = {"crossnobis": "crossvalidated", "cross-validated": "crossvalidated"}.get(name, name)
    require_choice("distance", name, DISTANCES)
    return name


def rdm(patterns: ArrayLike, distance: str = "euclidean", noise: ArrayLike | None = None) -> Rdm:
    """Estimate a condensed RDM. Squared distances are divided by the number of channels.

    Args:
        patterns: `[stimulus, channel]`, or `[repeat, stimulus, channel]`.
        distance: `"euclidean"` (squared), `"mahalanobis"` (squared) or `"correlation"`, between
            the means over repeats; or `"crossvalidated"`, which averages the products of
            differences over all pairs of repeats, and so is unbiased.
        noise: An SD, an SD for each channel, or a covariance. The Mahalanobis and the
            cross-validated distance whiten by it.

    Example:
        >>> cv.rsa.rdm([[0.0], [1.0], [3.0]]).round(3).tolist()
        [1.0, 9.0, 4.0]
    """
    distance = distance_named(distance)
    runs = jnp.array(patterns, float, ndmin=3)
    if runs.ndim > 3 or jnp.ndim(jnp.asarray(patterns)) < 2:
        raise InputError("Patterns are [stimulus, channel], or [repeat, stimulus, channel].")
    repeats, _, channels = runs.shape
    if distance == "correlation":
        mean = runs.mean(axis=0)
        return cosine_distances(outer(mean - mean.mean(axis=1, keepdims=True)))
    runs -= runs.mean(axis=1, keepdims=True)
    if noise is not None and distance in WHITENED:
        runs = whiten(runs, jnp.asarray(whitener(noise, channels), float))
    mean = runs.mean(axis=0)
    moment = outer(mean)
    if distance == "crossvalidated":
        require_repeats(repeats)
        moment -= outer(runs - mean).sum(axis=0) / (repeats * (repeats - 1))
    return squared_distances(moment / channels)


def require_repeats(repeats: int) -> None:
    if repeats < 2:
        raise InputError(
            "A cross-validated distance needs at least two repeats of each stimulus. With one, "
            "use the euclidean distance."
        )
