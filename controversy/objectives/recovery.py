"""Model-recovery accuracy (review, Box 2)."""

from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from controversy.errors import InputError, require_choice, require_count
from controversy.objectives.bound import closed_form_for
from controversy.objectives.objective import Objective, Scalar
from controversy.objectives.scores import SCORES
from controversy.responses.independent import Score, Scored
from controversy.responses.protocol import Response, Simulation
from controversy.roster import Roster
from controversy.statistic import Statistic

_BANDWIDTH = 0.05


class Recovery(Objective):
    """The probability that the analysis picks the true model. A tie is a failure.

        all:       E[ S(y, true) > S(y, m) for every other m ]      (Eq. 7)
        pairwise:  E[ share of other m with S(y, true) > S(y, m) ]  (Eq. 8)

    The value is always the hard one. With the default score its gradient is exact. With another,
    the boundaries between winners are smoothed in the gradient, over 5% of the margins' spread.
    Source: the review's Box 2.

    Args:
        criterion: `"all"` or `"pairwise"`.
        score: The analysis. By default the log posterior, which no other score can beat. Or
            `"correlation"`, `"squared_error"`, or a JAX function of the data and a prediction,
            both `[trial, channel]` and averaged over measurements.
        draws: Simulated experiments for each model. A power of two is best.

    Example:
        >>> round(float(cv.Recovery()(cv.Gaussian(1.0), [[[0.0]], [[2.0]]])), 2)  # Phi(1)
        0.84
    """

    criterion: Literal["all", "pairwise"] = "all"
    score: Score | str | None = None
    draws: int = 1024

    label: ClassVar[str] = "recovery accuracy"

    def __check_init__(self) -> None:
        require_choice("criterion", self.criterion, ("all", "pairwise"))
        require_count("draws", self.draws, most=2**22)
        if not (self.score is None or callable(self.score)):
            require_choice("score", self.score, SCORES)

    def analysis(self, response: Any) -> Response:
        if self.score is None:
            return response
        if not hasattr(response, "simulate_data"):
            raise InputError(
                f"{type(response).__name__} brings its own analysis, so leave out the score."
            )
        return Scored(response, SCORES[self.score] if isinstance(self.score, str) else self.score)

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        return self.analysis(response).statistic(roster)

    def value(self, stats: PyTree, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        simulation = self.analysis(response).simulate(stats, roster, key, self.draws)
        margins = simulation.margins()
        wins = (margins > 0).astype(float)
        if not simulation.bayesian:
            smooth = jax.nn.sigmoid(margins / _bandwidth(simulation, margins))
            wins += smooth - jax.lax.stop_gradient(smooth)
        return simulation.expect(success(wins, self.criterion))

    def surrogate(self, response: Any, roster: Roster) -> Objective | None:
        # The bound is about a Bayesian analysis. Another score may be blind to what it rewards.
        return closed_form_for(response, conclusive=self.score is None and not roster.layered)


def success(
    wins: Float[Array, "experiment hypothesis rival"], criterion: str
) -> Float[Array, "experiment hypothesis"]:
    """Give the local utility of each experiment, for each hypothesis that might be true."""
    others = ~np.eye(wins.shape[1], dtype=bool)
    return (jnp.prod if criterion == "all" else jnp.mean)(wins, axis=2, where=others)


def _bandwidth(simulation: Simulation, margins: Array) -> Float[Array, "hypothesis rival"]:
    shares = (simulation.joint / simulation.joint.sum(axis=0))[:, :, None]
    centre = jnp.sum(shares * margins, axis=0)
    spread = jnp.sum(shares * jnp.abs(margins - centre), axis=0)
    return jax.lax.stop_gradient(jnp.maximum(_BANDWIDTH * spread, 1e-18))
