"""KL and T-optimality (review, Box 3)."""

import dataclasses
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.errors import InputError, require_choice
from controversy.objectives.bound import closed_form_for
from controversy.objectives.objective import Context, Objective, Scalar
from controversy.objectives.refit import Refitted, member_divergences
from controversy.roster import Roster
from controversy.statistic import Statistic, Sum

Reduction = Literal["mean", "min"]
_SHARPNESS = 8.0
_NEGLIGIBLE = 1e-6


class Divergence(Objective):
    """The KL divergence from the true model's data to a rival's, in nats.

        U = [over true m] [over its parameters] [over rivals n] [over theirs] KL(m || n)

    Each bracket is a mean, weighted by the priors, or a minimum. The divergence is summed over
    trials first. With every bracket a minimum this is Eq. 14, and with `truth` named and one
    rival it is Eq. 10. Under `Gaussian(noise=s)` it is T-optimality (Eq. 13) divided by 2 s^2.
    A minimum over parameters is solved continuously within their bounds, and a minimum over
    instances takes the closest. Under `Geometry` the parameters are the rival's scale, and under
    `Linear` each model's readout. Source: the review's Box 3.

    Args:
        models: Over the model that is true.
        parameters: Over its parameters or instances.
        rivals: Over the other models.
        rival_parameters: Over their parameters or instances.
        truth: The name of the one model to treat as true. By default each takes its turn.

    Example:
        >>> float(cv.Divergence()(cv.Gaussian(1.0), [[[0.0]], [[2.0]], [[9.0]]]))
        2.0
    """

    models: Reduction = "min"
    parameters: Reduction = "mean"
    rivals: Reduction = "min"
    rival_parameters: Reduction = "min"
    truth: str | None = None
    soft: bool = eqx.field(default=False, repr=False)

    label: ClassVar[str] = "KL divergence (nats)"
    needs: ClassVar[tuple[str, ...]] = ("divergence or joint_divergences",)
    simulates: ClassVar[bool] = False

    def __check_init__(self) -> None:
        for name in ("models", "parameters", "rivals", "rival_parameters"):
            require_choice(f"choice for `{name}`", getattr(self, name), ("mean", "min"))

    def split(self, context: Context) -> list[Objective]:
        self._pairs(context.roster)  # An unknown `truth` is refused here, before any search.
        return [self]

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        free = (self.parameters == "min", self.rival_parameters == "min")
        if hasattr(response, "joint_divergences"):
            return response.joint_divergences(roster, *free)
        if self._refits(roster):
            pairs = tuple((a, b) for a, b in np.argwhere(self._pairs(roster)).tolist())
            return Refitted(response, roster, pairs, *free)
        return Sum(eqx.Partial(member_divergences, response, roster))

    def value(
        self, stats: Float[Array, "member member"], response: Any, roster: Roster, key: PRNGKeyArray
    ) -> Scalar:
        priors, pairs = np.array(roster.priors), self._pairs(roster)
        truths = np.flatnonzero(pairs.any(axis=1))
        closest = self._closest(stats, roster)
        each = []
        for truth in truths:
            own = closest[np.flatnonzero(roster.generating[:, truth])]
            over_rivals = self._reduce(self.rivals, own[:, pairs[truth]], priors[pairs[truth]])
            each.append(self._reduce(self.parameters, over_rivals))
        value = self._reduce(self.models, jnp.stack(each), priors[truths])
        return jnp.log(value + 1e-20) if self.soft else value

    def figure(self, stats: Array, value: Scalar) -> Scalar:
        return jnp.exp(value) if self.soft else value

    def surrogate(self, response: Any, roster: Roster) -> Objective | None:
        """Soften the minima, so that a step that helps the second-hardest pair counts too."""
        if hasattr(response, "joint_divergences"):  # These cost too much to scan a bank with.
            return closed_form_for(response, conclusive=False)
        return None if self.soft else dataclasses.replace(self, soft=True)

    def work(self, numbers: int, roster: Roster) -> int:
        return numbers * (1000 if self._refits(roster) else 1)

    def review(self, stats: Array, roster: Roster) -> None:
        closest = np.asarray(self._closest(stats, roster))
        if float(self.value(stats, None, roster, jax.random.key(0))) > _NEGLIGIBLE:
            return
        by_truth = np.stack([closest[shares > 0].min(axis=0) for shares in roster.generating.T])
        by_truth[~self._pairs(roster)] = np.inf
        truth, rival = np.unravel_index(by_truth.argmin(), by_truth.shape)
        raise InputError(
            f"The divergence is zero: on the best stimuli found, {roster.names[rival]} can "
            f"imitate {roster.names[truth]} exactly. Use more trials than the rival has "
            "parameters, bound them (for Linear: more pilot data, or a smaller radius), name the "
            "one true model with `truth`, or average "
            'over a prior with parameters="mean" and rival_parameters="mean".'
        )

    def _refits(self, roster: Roster) -> bool:
        return roster.parametric and "min" in (self.parameters, self.rival_parameters)

    def _pairs(self, roster: Roster) -> np.ndarray:
        """Say which ordered pairs of a truth and a rival count."""
        if self.truth is None:
            return roster.rivals
        require_choice("model for `truth`", self.truth, roster.names)
        return roster.rivals & (np.array(roster.names) == self.truth)[:, None]

    def _closest(self, stats: Array, roster: Roster) -> Float[Array, "member hypothesis"]:
        columns = [stats[:, np.flatnonzero(shares)] for shares in roster.scoring.T]
        return jnp.stack([self._reduce(self.rival_parameters, own) for own in columns], axis=1)

    def _reduce(self, how: Reduction, values: Array, weights: np.ndarray | None = None) -> Array:
        if how == "mean":
            return jnp.average(values, axis=-1, weights=weights)
        if not self.soft:
            return values.min(axis=-1)
        # A power mean is a soft minimum that has no scale to tune.
        powers = jax.nn.logsumexp(-_SHARPNESS * jnp.log(values + 1e-20), axis=-1)
        return jnp.exp((np.log(values.shape[-1]) - powers) / _SHARPNESS)
