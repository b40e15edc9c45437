"""How alike two RDMs are."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from controversy.errors import InputError, require_choice
from controversy.rsa.matrices import Rdm, centred, square
from controversy.rsa.ranks import RANKED, rank_scores

LINEAR = ("whitened_cosine", "whitened_pearson", "cosine", "pearson")
"""Comparators that are the cosine between linear maps of the two RDMs."""

_SPELLINGS = {
    "corr": "pearson",
    "corr_cov": "whitened_pearson",
    "cosine_cov": "whitened_cosine",
    "cka": "whitened_cosine",
}


def comparator_named(name: str) -> str:
    spelt = str(name).lower().replace("-", "_")
    require_choice("comparator", spelt, (*LINEAR, *RANKED, *_SPELLINGS))
    return _SPELLINGS.get(spelt, spelt)


def compare(first: ArrayLike, second: ArrayLike, comparator: str = "whitened_cosine") -> Array:
    """Compare each of some condensed RDMs with each of some others.

    A comparison that is undefined, such as a correlation with a flat RDM, gives 0.

    Args:
        first: `[pair]` or `[rdm, pair]`.
        second: The same.
        comparator: `"cosine"`, `"pearson"`, `"whitened_cosine"`, `"whitened_pearson"`,
            `"spearman"`, `"rho-a"`, `"tau-a"`, or `"cka"`. Linear CKA is the whitened cosine
            between squared Euclidean RDMs. rsatoolbox's spellings work too.

    Example:
        >>> round(float(cv.rsa.compare([1, 2, 3], [1, 3, 2], "tau-a")), 3)
        0.333
    """
    a, b = jnp.asarray(first, float), jnp.asarray(second, float)
    if not (a.ndim in (1, 2) and b.ndim in (1, 2) and a.shape[-1] == b.shape[-1]):
        raise InputError(
            f"RDMs of shapes {a.shape} and {b.shape} cannot be compared. Each must be condensed "
            "to its upper triangle, over the same stimuli."
        )
    scores = similarities(comparator_named(comparator), jnp.atleast_2d(a), jnp.atleast_2d(b))
    return scores.reshape(*a.shape[:-1], *b.shape[:-1])


def similarities(
    name: str,
    data: Float[Array, "data pair"],
    models: Float[Array, "model pair"],
    rounded: bool = False,
) -> Float[Array, "data model"]:
    """Compare RDMs. With `rounded`, model entries that differ only by rounding tie."""
    if name in LINEAR:
        return jnp.matmul(unit(name, data), unit(name, models).T, precision="highest")
    # NumPy sorts many times faster than XLA does on a CPU.
    ranked = jax.pure_callback(
        functools.partial(rank_scores, name, rounded),
        jax.ShapeDtypeStruct((len(data), len(models)), np.float32),
        *jax.lax.stop_gradient((data, models)),
        vmap_method="sequential",
    )
    # Ranks have no gradient, so Pearson's stands in.
    smooth = similarities("pearson", data, models)
    return ranked + (smooth - jax.lax.stop_gradient(smooth))


def transform(name: str, rdm: Rdm) -> Float[Array, "... entry"]:
    """Apply a linear comparator's map. Whitening for independent noise is double centring."""
    if name.endswith("pearson"):
        rdm = rdm - rdm.mean(axis=-1, keepdims=True)
    if name.startswith("whitened"):
        return centred(square(rdm)).reshape(*rdm.shape[:-1], -1)
    return rdm


def unit(name: str, rdm: Rdm) -> Float[Array, "... entry"]:
    """Give the map's result at length 1, or zeros if rounding is all that is left of it."""
    mapped = transform(name, rdm)
    power = jnp.sum(mapped**2, axis=-1, keepdims=True)
    real = power > 1e-10 * jnp.sum(rdm**2, axis=-1, keepdims=True)
    return mapped * jnp.where(real, jax.lax.rsqrt(jnp.where(real, power, 1)), 0)
