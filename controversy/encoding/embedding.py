"""Putting a model's features, or its RDM, on the scale that is fixed once for the reference."""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from controversy.errors import InputError

MOST_RDM_ROWS = 5000


class Embedding(eqx.Module):
    """Turns predictions into features of mean squared norm 1.

    Attributes:
        centre: Subtracted first. Without one, each row is standardised on its own.
        scale: A factor or, for the rows of an RDM, the matrix that gives their coordinates.
        signs: For an RDM that is not Euclidean, -1 for the axes whose products are subtracted.
    """

    centre: Array | None = None
    scale: Array | None = None
    signs: Array | None = None

    def __call__(self, prediction: Float[ArrayLike, "stimulus ..."]) -> Array:
        rows = jnp.asarray(prediction, float).reshape(jnp.shape(prediction)[0], -1)
        if self.centre is None or self.scale is None:
            rows -= rows.mean(axis=1, keepdims=True)
            return rows * jax.lax.rsqrt(jnp.sum(rows**2, axis=1, keepdims=True) + 1e-30)
        if self.scale.ndim:
            return jnp.matmul(rows - self.centre, self.scale, precision="highest")
        return (rows - self.centre) * self.scale


def embed_features(name: str, table: np.ndarray, correlation: bool = False) -> Embedding:
    """Centre features over the reference or, for the correlation distance, each over itself."""
    centre = sum(rows.sum(axis=0, dtype=np.float64) for rows in _chunks(table)) / len(table)
    rounded = np.asarray(centre, np.float32)
    power = sum(float(np.square(rows - rounded).sum()) for rows in _chunks(table)) / len(table)
    if not power > 1e-12 * np.square(centre).sum() + 1e-30:
        raise InputError(
            f"{name} gives the same features for every stimulus, so it has no geometry. Check "
            "its layer and its input, or leave it out."
        )
    if not correlation:
        return Embedding(jnp.asarray(rounded), jnp.asarray(power**-0.5, float))
    flat = np.concatenate([np.ptp(rows, axis=1) == 0 for rows in _chunks(table)])
    if flat.any():
        raise InputError(
            f"All the features of {name} are equal for stimulus {flat.argmax()}, so its "
            "correlation distances are undefined. Drop that stimulus, or use another distance."
        )
    return Embedding()


def embed_rdm(name: str, table: np.ndarray, correlation: bool = False) -> Embedding:
    """Find coordinates whose squared distances are the RDM's entries, up to one factor."""
    rdm = _checked(name, table)
    if correlation:
        if rdm.max() > 2 + 1e-4:
            raise InputError(
                f"The RDM of {name} reaches {rdm.max():g}, but correlation distances end at 2. "
                "Use another distance."
            )
        centre, factor = np.ones(len(rdm)), -1.0
        gram = 1 - rdm
    else:
        centre, factor = rdm.mean(axis=0), -1 / rdm.mean()
        gram = factor * (rdm - centre - centre[:, None] + centre.mean())
    values, axes = np.linalg.eigh(gram)
    real = np.abs(values) > 1e-7 * np.abs(values).max()
    values, axes = values[real], axes[:, real]
    return Embedding(
        jnp.asarray(centre, float),
        jnp.asarray(factor * axes / np.sqrt(np.abs(values)), float),
        jnp.asarray(np.sign(values), float) if values.min() < 0 else None,
    )


def _checked(name: str, table: np.ndarray) -> np.ndarray:
    if table.shape != (len(table),) * 2:
        raise InputError(f"The RDM of {name} has shape {table.shape}, which is not square.")
    if len(table) > MOST_RDM_ROWS:
        raise InputError(
            f"The RDM of {name} covers {len(table):,} stimuli, and the limit is "
            f"{MOST_RDM_ROWS:,}. Give its features, which have no limit."
        )
    rdm = np.asarray(table, np.float64)
    slack, skew = 1e-4 * np.abs(rdm).max(), np.abs(rdm - rdm.T)
    if skew.max() > slack:
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise InputError(
            f"The RDM of {name} is not symmetric: entry ({i}, {j}) is {rdm[i, j]:g} but ({j}, {i}) "
            f"is {rdm[j, i]:g}. Fill both triangles, or average it with its transpose."
        )
    if (own := np.abs(np.diag(rdm))).max() > slack:
        raise InputError(
            f"The RDM of {name} has {np.diag(rdm)[own.argmax()]:g} on its diagonal, where "
            "dissimilarities are 0. If it holds correlations, give 1 less each."
        )
    if not rdm.mean() > 0:
        raise InputError(f"The RDM of {name} has no positive mean, so it tells no stimuli apart.")
    return (rdm + rdm.T) / 2


def _chunks(table: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, 2**20 // table[0].size)
    for start in range(0, len(table), step):
        rows = table[start : start + step]
        yield np.asarray(rows, np.float32).reshape(len(rows), -1)
