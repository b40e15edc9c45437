"""A closed-form bound on the error of model recovery."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.objectives.objective import Objective, Scalar
from controversy.roster import Predictions, Roster
from controversy.statistic import Statistic, Sum


class ErrorBound(Objective):
    """Minus the log of the Bhattacharyya bound on the error of a Bayesian analysis.

        error <= sum over pairs of sqrt(p(m) p(n)) exp(-B(m, n))

    The same sum bounds the entropy that is left about the true model. It needs no simulation, the
    distances B add over stimuli, and its gradient lasts where recovery is all but certain. So it
    is the surrogate of both `InformationGain` and `Recovery`.

    Args:
        conclusive: Whether a bound below 0.001 leaves nothing for the real objective to gain.

    Example:
        >>> round(float(cv.ErrorBound()(cv.Gaussian(1.0), [[[0.0]], [[4.0]]])), 3)  # 2 + log 2
        2.693
    """

    conclusive: bool = True

    label: ClassVar[str] = "log10 of the error bound"
    needs: ClassVar[tuple[str, ...]] = ("distance",)
    simulates: ClassVar[bool] = False

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        return Sum(eqx.Partial(_distances, response, roster))

    def value(
        self, stats: Float[Array, " pair"], response: Any, roster: Roster, key: PRNGKeyArray
    ) -> Scalar:
        first, second = _pairs(roster)
        priors = np.maximum(roster.generating, roster.scoring) @ roster.priors
        return -jax.nn.logsumexp(np.log(priors[first] * priors[second]) / 2 - stats)

    def figure(self, stats: Array, value: Scalar) -> Scalar:
        return -value / math.log(10)

    def saturated(self, value: float) -> bool:
        return self.conclusive and value > -math.log(1e-3)


def bound_for(response: Any, conclusive: bool = True) -> ErrorBound | None:
    return ErrorBound(conclusive) if hasattr(response, "distance") else None


def _pairs(roster: Roster) -> tuple[np.ndarray, ...]:
    return np.nonzero(np.triu(roster.rivals[np.ix_(roster.hypothesis, roster.hypothesis)]))


def _distances(
    response: Any, roster: Roster, predictions: Predictions
) -> Float[Array, "stimulus pair"]:
    parameters = response.parameters(predictions, roster)
    first, second = _pairs(roster)
    return response.distance(parameters[:, first], parameters[:, second])
