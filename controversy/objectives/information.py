"""Expected information gain (review, Box 1)."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from controversy.errors import require_count
from controversy.objectives.bound import closed_form_for
from controversy.objectives.objective import Objective, Scalar
from controversy.roster import Roster


class InformationGain(Objective):
    """What the experiment is expected to reveal about which model is true, in nats.

        I(M; Y) = H(M) - E[H(M | y)]

    Models are summed over exactly, and so are outcomes when they are few. Otherwise outcomes are
    drawn quasi-randomly, equally often from each model. Instances and parameters are averaged
    over. For an analysis that has no likelihood, such as RSA, this is what its scores reveal when
    they are read as log odds at the best temperature: a lower bound. Source: the review's Box 1.

    Args:
        draws: Simulated experiments for each model. A power of two is best.

    Example:
        >>> certain = {"a": [[1.0, 0.0]], "b": [[0.0, 1.0]]}
        >>> round(float(cv.InformationGain()(cv.Categorical(), certain)), 3)  # log 2
        0.693
    """

    draws: int = 1024

    label: ClassVar[str] = "information gain (nats)"

    def __check_init__(self) -> None:
        require_count("draws", self.draws, most=2**22)

    def value(self, stats: PyTree, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        simulation = response.simulate(stats, roster, key, self.draws)
        log_priors = np.log(roster.priors)
        gain = jax.vmap(simulation.expect)(
            simulation.log_posteriors(roster.priors, False) - log_priors
        ).max()
        # Sampling error may stray outside the possible range. Its gradient is still right.
        possible = jnp.clip(gain, 0, -np.dot(roster.priors, log_priors))
        return gain - jax.lax.stop_gradient(gain) + jax.lax.stop_gradient(possible)

    def surrogate(self, response: Any, roster: Roster) -> Objective | None:
        return closed_form_for(response, conclusive=not roster.layered)
