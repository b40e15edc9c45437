"""Pairs that two models order in opposite ways (review, Fig. 3f)."""

import itertools
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from controversy.errors import InputError
from controversy.objectives.objective import Context, Objective, Scalar
from controversy.roster import Roster
from controversy.statistic import Statistic


class Opposed(Objective):
    """In each pair, one stimulus is low for one model while the other model holds it high.

    The second stimulus is the reverse, and trials take the pairs of models in turn. Source: Golan,
    Siegelman, Kriegeskorte and Baldassano (2023).

    - From a bank, "high" is a fractional rank of 0.5 or more, and the sum of the low ranks is
      minimised exactly, by `Assignment`.
    - In `Sentences`, both come from one natural sentence, and "high" is at least its score.

    The value is the mean over trials of the smaller of the two models' preferences, in logits.

    Example:
        >>> ensemble = cv.Ensemble({"a": [1.0, 2, 3, 4], "b": [3.0, 2, 4, 1]}, cv.Choice())
        >>> cv.design(ensemble, objective=cv.Opposed(), size=1).indices.tolist()
        [0, 3]
    """

    label: ClassVar[str] = "weaker preference (logits)"
    needs: ClassVar[tuple[str, ...]] = ("over_trials",)
    simulates: ClassVar[bool] = False

    def split(self, context: Context) -> list[Objective]:
        if context.response.slots != 2:
            raise InputError(
                "Opposed is for choices between two, by models that give one score for each "
                "stimulus. For triplets use Dissent."
            )
        if len(context.roster.sources) > len(context.roster.names):
            raise InputError("Opposed takes one instance and one layer of each model.")
        return [self]

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        return response.over_trials(roster, eqx.Partial(_weaker, roster), total=False)

    def value(self, stats: Array, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        return stats.mean()

    def roles(self, roster: Roster, trials: int) -> Int[np.ndarray, "stimulus 2"]:
        """Give, for each stimulus in turn, the model that is low and the one that is held high."""
        return _roles(roster, trials)


def _roles(roster: Roster, trials: int) -> np.ndarray:
    pairs = itertools.cycle(sorted(np.argwhere(np.triu(roster.rivals)).tolist(), key=np.ptp))
    return np.reshape([(own, own[::-1]) for own in itertools.islice(pairs, trials)], (-1, 2))


def _weaker(roster: Roster, logits: Float[Array, "trial member 2"]) -> Float[Array, " trial"]:
    low, high = _roles(roster, len(logits))[::2].T
    first = logits[..., 0] - logits[..., 1]
    trials = np.arange(len(logits))
    return jnp.minimum(-first[trials, low], first[trials, high])
