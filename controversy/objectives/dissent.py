"""Trials in which each model picks a different stimulus (review, Fig. 4e)."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.objectives.objective import Objective, Scalar
from controversy.roster import Roster
from controversy.statistic import Statistic


class Dissent(Objective):
    """Rewards trials whose options are each the favourite of some model.

        U = sum over trials of log sigmoid(the weakest lead)

    An option's lead is the most by which any model's logit for it beats that model's next best.
    With fewer models than options, only as many options count. So the weakest lead is positive
    exactly when the models' picks are as varied as they can be. Source: Greene and Hansen, in the
    review's section 4.1.

    Example:
        >>> features = np.random.default_rng(0).normal(size=(3, 60, 2))
        >>> ensemble = cv.Ensemble(dict(zip("abc", features)), cv.Choice(3))
        >>> design = cv.design(ensemble, objective=cv.Dissent(), size=1)
        >>> sorted(int(p.argmax()) for p in design.predictions.values())
        [0, 1, 2]
    """

    label: ClassVar[str] = "sum of log sigmoid(weakest lead)"
    needs: ClassVar[tuple[str, ...]] = ("over_trials",)
    simulates: ClassVar[bool] = False

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        return response.over_trials(roster, eqx.Partial(_weakest, roster), total=True)

    def value(self, stats: Array, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        return stats


def _weakest(roster: Roster, logits: Float[Array, "trial member option"]) -> Array:
    own = jnp.einsum("tmo,mh->tho", logits, roster.generating, precision="highest")
    others = ~np.eye(own.shape[2], dtype=bool)
    leads = jnp.max(own - jnp.where(others, own[:, :, None], -jnp.inf).max(axis=3), axis=1)
    weakest = leads.min(axis=1)
    if len(roster.names) < leads.shape[1]:  # Two models and three options: the middle lead.
        weakest = leads.sum(axis=1) - weakest - leads.max(axis=1)
    return jax.nn.log_sigmoid(weakest)
