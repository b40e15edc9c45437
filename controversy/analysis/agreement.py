"""How alike the models' RDMs or ratings are on a set and on random sets (review, Fig. 4)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from controversy.analysis.experiments import random_sets
from controversy.encoding.products import SetKernels
from controversy.problem.setup import Setup
from controversy.roster import Predictions, Roster
from controversy.rsa.comparators import similarities
from controversy.rsa.matrices import outer, squared_distances
from controversy.seeds import Stream, rng_for
from controversy.statistic import summarise_all


@dataclasses.dataclass(frozen=True, eq=False)
class Agreement:
    """Correlations between the models. Each model is the mean of its instances and layers.

    Attributes:
        comparator: `"pearson"` between RDMs, or `"spearman"` between ratings.
        chosen: On the set.
        random: The mean over random sets of its size.
        values: The condensed RDMs or the ratings: for the set, and then for one random set.
    """

    comparator: str
    chosen: Float[np.ndarray, "model model"]
    random: Float[np.ndarray, "model model"]
    values: Float[np.ndarray, "2 model entry"]

    def as_data(self) -> dict[str, Any]:
        return {
            "comparator": self.comparator,
            "chosen": self.chosen.tolist(),
            "random": self.random.tolist(),
        }


def agreement(
    setup: Setup, chosen: Sequence[np.ndarray], reference: Sequence[np.ndarray]
) -> Agreement | None:
    """Compare the models, if they give features or single ratings."""
    count, slots = len(chosen[0]), setup.response.slots
    features = getattr(setup.response, "reads_features", False) and slots < 3
    rates = hasattr(setup.response, "parameters") and setup.width == 1
    if not (features or (rates and count <= 4096)) or count < 3:
        return None
    rng, draw = rng_for(setup.seed, Stream.BASELINE, 1), random_sets(setup, count)
    sets = [draw(rng) for _ in range(int(np.clip(2000 // count, 4, 50)))]
    values = [
        _values(setup.roster, tables, slots, features)
        for tables in (chosen, *([table[rows] for table in reference] for rows in sets))
    ]
    comparator = "pearson" if features else "spearman"
    each = np.array([_alike(comparator, own, own) for own in values], np.float64)
    return Agreement(comparator, each[0], each[1:].mean(axis=0), np.array(values[:2]))


_alike = eqx.filter_jit(similarities)


@eqx.filter_jit
def _values(roster: Roster, predictions: Predictions, slots: int, features: bool) -> Array:
    if features:
        kernels = summarise_all(SetKernels(roster), predictions, slots)
        each = squared_distances(kernels.grams, listed=slots == 2)
        if kernels.means is not None:  # Add the distances between what a pilot leads one to expect.
            each += squared_distances(outer(kernels.means)) / kernels.means.shape[2]
    else:
        sources = zip(roster.sources, predictions, strict=True)
        each = jnp.hstack([source.expand(own)[:, :, 0] for source, own in sources]).T
    return jnp.matmul(roster.scoring.T, each, precision="highest")
