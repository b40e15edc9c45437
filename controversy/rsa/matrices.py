"""Moving between Gram matrices and condensed RDMs."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from controversy.errors import InputError

Gram = Float[Array, "... stimulus stimulus"]
Rdm = Float[Array, "... pair"]


def side_of(pairs: int) -> int:
    """Count the stimuli of a condensed RDM."""
    side = (1 + math.isqrt(1 + 8 * pairs)) // 2
    if side * (side - 1) != 2 * pairs:
        raise InputError(f"{pairs} values are not the upper triangle of an RDM.")
    return side


def pairs_of(stimuli: int, listed: bool) -> tuple[np.ndarray, ...]:
    """Give every pair of stimuli or, for a list of pairs, each stimulus with the next."""
    return tuple(np.arange(stimuli).reshape(-1, 2).T) if listed else np.triu_indices(stimuli, 1)


def squared_distances(gram: Gram, listed: bool = False) -> Rdm:
    first, second = pairs_of(gram.shape[-1], listed)
    own = jnp.diagonal(gram, axis1=-2, axis2=-1)
    whole = own[..., :, None] + own[..., None, :] - 2 * gram
    return whole.reshape(*gram.shape[:-2], -1)[..., first * gram.shape[-1] + second]


def cosine_distances(gram: Gram, listed: bool = False) -> Rdm:
    lengths = jnp.sqrt(jnp.maximum(jnp.diagonal(gram, axis1=-2, axis2=-1), 1e-30))
    return squared_distances(gram / lengths[..., :, None] / lengths[..., None, :], listed) / 2


def square(rdm: Rdm) -> Gram:
    side = side_of(rdm.shape[-1])
    places = np.zeros((side, side), np.int32)
    places[np.triu_indices(side, 1)] = np.arange(rdm.shape[-1])
    return rdm[..., places + places.T] * ~np.eye(side, dtype=bool)


def centred(gram: Gram) -> Gram:
    """Give the Gram matrix of the patterns less their mean."""
    means = gram.mean(axis=-1, keepdims=True)
    return gram - means - jnp.swapaxes(means, -1, -2) + means.mean(axis=-2, keepdims=True)


def outer(patterns: Float[Array, "... stimulus channel"]) -> Gram:
    return jnp.matmul(patterns, jnp.swapaxes(patterns, -1, -2), precision="highest")
