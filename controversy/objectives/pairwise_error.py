"""A closed form for the error of RSA."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from controversy.encoding.moments import Moments
from controversy.objectives.objective import Objective, Scalar
from controversy.roster import Roster
from controversy.statistic import Statistic


class PairwiseError(Objective):
    """Minus the log of the summed probabilities that a rival outscores the true model in RSA.

        error <= sum over true m and rivals n of p(m) Phi(-mean(margin) / SD(margin))

    The margin between two models is linear in the measured second moment, so its mean and SD are
    exact; only its normal shape is assumed. A flat RDM has a small margin, and so is never
    rewarded. This is the surrogate of every objective under a `Geometry`.

    Example:
        >>> features = np.random.default_rng(0).normal(size=(2, 10, 3)) / 3**0.5
        >>> quiet, loud = (cv.PairwiseError()(cv.Geometry(noise), features) for noise in (1, 4))
        >>> bool(quiet > loud)
        True
    """

    conclusive: bool = eqx.field(default=True, repr=False)
    rough: bool = eqx.field(default=False, repr=False)

    label: ClassVar[str] = "log10 of the summed pairwise errors"
    needs: ClassVar[tuple[str, ...]] = ("score_moments",)
    simulates: ClassVar[bool] = False

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        return response.score_moments(roster, self.rough)

    def value(self, stats: Moments, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        truths, rivals = np.nonzero(roster.rivals[np.ix_(roster.hypothesis, roster.owners)])
        shares, own = roster.without_truth, roster.candidates.argmax(axis=1)
        contrasts = shares[truths, :, own[truths]] - shares[truths, :, rivals]
        mean = jnp.sum(contrasts * stats.mean[truths], axis=1)
        # Few members enter each contrast, so only their entries are read.
        members = np.argsort(contrasts == 0, axis=1)[:, : np.count_nonzero(contrasts, 1).max()]
        used = np.take_along_axis(contrasts, members, axis=1)
        entries = stats.covariance[truths[:, None, None], members[:, :, None], members[:, None]]
        terms = entries * used[:, :, None] * used[:, None]
        variance = jnp.sum(terms + 1e-6 * jnp.abs(terms), axis=(1, 2))
        errors = jax.scipy.special.log_ndtr(-mean * jax.lax.rsqrt(jnp.maximum(variance, 1e-12)))
        return -jax.nn.logsumexp(errors + np.log(roster.generating @ roster.priors)[truths])

    def figure(self, stats: Array, value: Scalar) -> Scalar:
        return -value / math.log(10)

    def surrogate(self, response: Any, roster: Roster) -> Objective | None:
        if self.rough or not response.has_rough_moments:
            return None
        return PairwiseError(conclusive=False, rough=True)

    def saturated(self, value: float) -> bool:
        # Below this, errors seldom coincide, and simulations find no better set.
        return self.conclusive and value > -math.log(0.2)

    def work(self, numbers: int, roster: Roster) -> int:
        return numbers + 60 * len(roster.hypothesis) * len(roster.owners)
