"""Named analyses that need no likelihood."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from controversy.responses.independent import Score

Table = Float[Array, "trial channel"]


def squared_error(data: Table, prediction: Table) -> Array:
    """Give minus the mean squared error."""
    return -jnp.mean((data - prediction) ** 2)


def correlation(data: Table, prediction: Table) -> Array:
    """Give Pearson's r over all trials and channels, or 0 if either side is constant."""
    data, prediction = data - data.mean(), prediction - prediction.mean()
    return jnp.sum(_unit(data) * _unit(prediction))


def _unit(table: Table) -> Table:
    return table / jnp.sqrt(jnp.maximum(jnp.sum(table**2), 1e-24))


SCORES: dict[str, Score] = {"correlation": correlation, "squared_error": squared_error}
