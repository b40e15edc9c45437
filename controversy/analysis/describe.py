"""What each model predicts for each stimulus, in the terms that a reader wants."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from controversy.analysis.experiments import Shown
from controversy.objectives.bound import ErrorBound
from controversy.objectives.objective import Goal, rate
from controversy.problem.setup import Setup
from controversy.roster import Predictions, Roster
from controversy.seeds import Stream, key_from, rng_for
from controversy.statistic import all_rows

_CONTEXT_ROWS = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    """The models' view of some stimuli, averaged over members and fresh presentations.

    Attributes:
        predictions: By model, the expected data of one measurement. Lapses are left out.
        separation: The Bhattacharyya distance, averaged over pairs of models. For Gaussian noise
            it is d squared over 8. Responses with no closed form have none.
    """

    predictions: dict[str, Float[np.ndarray, "stimulus channel"]]
    separation: Float[np.ndarray, " stimulus"] | None


def profile(setup: Setup, views: Sequence[Sequence[np.ndarray]]) -> Profile:
    each = [all_rows(_Profiler(setup.response, setup.roster), tables) for tables in views]
    means, separation = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *each)
    return Profile(dict(zip(setup.roster.names, means, strict=True)), separation)


def context_rows(setup: Setup) -> np.ndarray:
    """Pick the reference stimuli that figures show behind a design."""
    rows = 1 if getattr(setup.response, "reads_features", False) else len(setup.tables[0])
    return np.sort(rng_for(setup.seed, Stream.REFERENCE, 1).permutation(rows)[:_CONTEXT_ROWS])


def fresh_figures(setup: Setup, goals: Sequence[Goal], shown: Shown) -> Float[np.ndarray, " part"]:
    """Rate each part of a design under fresh presentations and fresh random numbers."""
    rng = rng_for(setup.seed, Stream.RECOVERY, 1)
    count = len(shown.saved[0]) // len(goals)
    figures = [
        [
            rate(goal, [table[part * count : (part + 1) * count] for table in view], key_from(rng))[
                1
            ]
            for view in shown.views
        ]
        for part, goal in enumerate(goals)
    ]
    return np.array(jax.device_get(figures), np.float64).mean(axis=1)


class _Profiler(eqx.Module):
    response: Any
    roster: Roster

    def rows(self, predictions: Predictions) -> tuple[list[Array], Array | None]:
        response, roster = self.response, self.roster
        if not hasattr(response, "bhattacharyya"):
            each = [
                (s.hypothesis, s.expand(p))
                for s, p in zip(roster.sources, predictions, strict=True)
            ]
            own = [[p for index, p in each if index == h] for h in range(len(roster.names))]
            return [members[0].mean(axis=1) for members in own], None
        bare = dataclasses.replace(response, lapse=0.0) if hasattr(response, "lapse") else response
        means = bare.mean(bare.parameters(predictions, roster))
        distances = (
            ErrorBound()
            .statistic(response, dataclasses.replace(roster, inseparable=()))
            .rows(predictions)
        )
        columns = [np.flatnonzero(shares) for shares in roster.generating.T]
        return [means[:, own].mean(axis=1) for own in columns], jnp.mean(distances, axis=1)
