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
from controversy.encoding.choice import Choice
from controversy.objectives.bound import ErrorBound
from controversy.objectives.objective import Goal, rate
from controversy.problem.setup import Setup
from controversy.roster import Predictions, Roster
from controversy.seeds import Stream, key_from, rng_for
from controversy.spaces.constraints import Constraints
from controversy.statistic import all_rows, summarise_all

_CONTEXT_ROWS = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    """The models' view of some stimuli, averaged over members and fresh presentations.

    Attributes:
        predictions: By model, the expected data of one measurement. Lapses are left out.
        separation: The Bhattacharyya distance, averaged over pairs of models. For Gaussian noise
            it is d squared over 8. Responses with no closed form have none.
        scores: For a choice between two, each model's own score.
    """

    predictions: dict[str, Float[np.ndarray, "stimulus channel"]]
    separation: Float[np.ndarray, " stimulus"] | None
    scores: Float[np.ndarray, "stimulus model"] | None = None


def profile(setup: Setup, views: Sequence[Sequence[np.ndarray]]) -> Profile:
    if isinstance(setup.response, Choice):
        return _choices(setup, views)
    each = [all_rows(_Profiler(setup.response, setup.roster), tables) for tables in views]
    means, separation = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *each)
    return Profile(dict(zip(setup.roster.names, means, strict=True)), separation)


def _choices(setup: Setup, views: Sequence[Sequence[np.ndarray]]) -> Profile:
    """Give how often each stimulus is picked in its trial, and that trial's separation."""
    roster, slots = setup.roster, setup.response.slots
    each = [_trial_profile(setup.response, roster, tables) for tables in views]
    picks, separation = (np.mean(own, axis=0) for own in zip(*each, strict=True))
    scores = None
    if slots == 2:
        raw = np.mean([[np.ravel(table) for table in tables] for tables in views], axis=0)
        scores = np.transpose([raw[shares > 0].mean(axis=0) for shares in roster.generating.T])
    by_model = np.moveaxis(picks, 1, 0).reshape(len(roster.names), -1, 1)
    return Profile(dict(zip(roster.names, by_model, strict=True)), separation.repeat(slots), scores)


@eqx.filter_jit
def _trial_profile(response: Choice, roster: Roster, tables: Predictions) -> tuple[Array, Array]:
    logits = summarise_all(response.over_trials(roster, jnp.asarray, False), tables, response.slots)
    picks = jnp.einsum(
        "tmo,mh->tho", jax.nn.softmax(logits), roster.generating, precision="highest"
    )
    return picks, response.distances(dataclasses.replace(roster, inseparable=()), logits).mean(
        axis=1
    )


def context_rows(setup: Setup) -> np.ndarray:
    """Pick the reference stimuli that figures show behind a design."""
    rng, count = rng_for(setup.seed, Stream.REFERENCE, 1), len(setup.tables[0])
    if isinstance(setup.response, Choice):
        slots, widest = setup.response.slots, max(table[0].size for table in setup.tables)
        trials = int(np.clip(2**21 // widest, 32, _CONTEXT_ROWS // slots))
        return Constraints.none(count, trials * slots, slots).random(rng)
    rows = 1 if getattr(setup.response, "reads_features", False) else count
    return np.sort(rng.permutation(rows)[:_CONTEXT_ROWS])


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
