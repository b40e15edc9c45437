"""Closed-form distances between models whose channels are each Gaussian over a set of stimuli."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from controversy.encoding.products import Grams, Kernels, OverPatterns, Patterns, border
from controversy.responses.roots import cholesky, inverse, inverse_factor, log_determinant
from controversy.roster import Roster
from controversy.rsa.matrices import outer
from controversy.rsa.weights import non_negative
from controversy.statistic import Trials, Weights

Table = Float[Array, "member member"]
_sum = functools.partial(jnp.einsum, precision="highest")
_SCORING_STEPS = 8


class Bhattacharyya(OverPatterns):
    """The Bhattacharyya distances between rival members, when each channel is N(mean, G + sI).

        B = |mean_a - mean_b|^2 / 8 + channels / 2 (log|S| - log|S_a| / 2 - log|S_b| / 2)

    where S averages the two covariances and gives the norm. A swap conditions the new stimulus on
    the others, which costs one product with a factor that all candidates share.
    """

    variance: Array
    channels: int
    centre: bool

    def summarise(self, rows: Patterns, trials: Trials, weights: Weights) -> Float[Array, " pair"]:
        return self._parts(rows, trials[:, 0], weights, trials[0, 0])[0]

    def swap(
        self, rows: Patterns, trials: Trials, weights: Weights, place: Any, row: Array
    ) -> Float[Array, " pair"]:
        others, added = self._parts(rows, trials[:, 0], weights.at[place[0]].set(0), row)
        return others + added

    def work(self, stimuli: int) -> float:
        means = 0 if self.centre else self.channels * (1 + stimuli / 25)
        return len(self.roster.rival_members[0]) * (stimuli * (2 + stimuli / 25) + means + 10)

    def _parts(
        self, rows: Patterns, chosen: Array, others: Weights, row: Array
    ) -> tuple[Array, Array]:
        """Give the distances for the others, and what `row` adds."""
        a, b = self.roster.rival_members
        # Each member's own matrices, and then each pair's average.
        base, edge, corner = (
            jnp.concatenate([part, (part[a] + part[b]) / 2]) / self.variance
            for part in border(rows, chosen, others, row, self.centre)
        )
        factor = cholesky(base, 1.0)
        whiten, pairs = inverse_factor(factor), slice(self.members, None)
        explained = _sum("pij,pj->pi", whiten, edge)
        left = jnp.maximum(corner + 1 - jnp.sum(explained**2, axis=1), 1)
        old, new = (
            self.channels / 2 * (logs[pairs] - (logs[a] + logs[b]) / 2)
            for logs in (log_determinant(factor), jnp.log(left))
        )
        if rows.means is not None:
            gaps = rows.means[chosen][:, a] - rows.means[chosen][:, b]
            white = _sum("pij,jpc->pic", whiten[pairs] * others, gaps)
            surprise = rows.means[row][a] - rows.means[row][b]
            surprise -= _sum("pi,pic->pc", explained[pairs], white)
            old += jnp.sum(white**2, axis=(1, 2)) / (8 * self.variance)
            new += jnp.sum(surprise**2, axis=1) / (8 * self.variance * left[pairs])
        return old, new


def pattern_divergences(
    grams: Grams, variance: Array, roster: Roster, free: bool, weighted: bool
) -> Table:
    """Give KL(N(0, G_t + sI) || N(0, G_r + sI)) for one channel, for every two members.

    With `free`, the rival takes its closest scale or, if `weighted`, the closest non-negative sum
    of its layers.
    """
    grams = grams / variance
    against = jax.vmap(_closest if free else _as_given, (0, None))
    if not (free and weighted):
        return jax.vmap(against, (None, 0), 1)(grams, grams[:, None])
    layers = _sum("mc,mij->cij", roster.candidates, grams)
    each = [against(grams, layers[roster.owners == h]) for h in range(len(roster.names))]
    return jnp.stack(each, axis=1)[:, roster.hypothesis]


def _kl(truth: Array, rival: Array) -> Array:
    own, other = cholesky(truth, 1.0), cholesky(rival, 1.0)
    ratio = jax.scipy.linalg.solve_triangular(other, own, lower=True)
    return jnp.maximum((jnp.sum(ratio**2) - len(truth) - log_determinant(ratio)) / 2, 0)


def _as_given(truth: Array, components: Array) -> Array:
    return _kl(truth, components[0])


def _closest(truth: Array, components: Float[Array, "component stimulus stimulus"]) -> Array:
    """Fit weights by Fisher scoring. They are held fixed in the gradient (Danskin's theorem)."""
    target, parts = jax.lax.stop_gradient((truth, components))

    def step(weights: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        factor = cholesky(_sum("c,cij->ij", weights, parts), 1.0)
        precision = inverse(factor)
        whitened, aim = _sum("ij,cjk->cik", precision, parts), _sum("ij,jk->ik", precision, target)
        misfit = jnp.trace(aim) + jnp.trace(precision) + log_determinant(factor)
        products = _sum("aij,bji->ab", whitened, whitened)
        fitted = non_negative(products, _sum("aij,ji->a", whitened, aim)[None])[0]
        # Whole steps can overshoot when the rival fits badly.
        return weights + 0.75 * (fitted - weights), (weights, misfit)

    start = jnp.trace(target) / (len(parts) * _sum("cii->c", parts) + 1e-6)
    _, (tried, misfits) = jax.lax.scan(step, start, length=_SCORING_STEPS)
    return _kl(truth, _sum("c,cij->ij", tried[jnp.argmin(misfits)], components))


class WorstCase(eqx.Module):
    """KL divergences between linear readouts, each averaged over or set to the worst case.

    A free side spends a budget of squared weight, in SDs of its prior or posterior, on closing
    the gap between the models. With T the second moment of that gap over channels and F the Gram
    matrix of the free sides, duality gives what is left as the maximum over v of

        v tr((F + vI)^-1 T) - v budget

    Attributes:
        budget: For one free side, in each channel.
    """

    variance: Array
    channels: int
    budget: float
    free_truth: bool
    free_rival: bool

    def __call__(self, kernels: Kernels) -> Table:
        each = jax.vmap(jax.vmap(self._pair, (None, 0)), (0, None))
        return each(kernels, kernels) / (2 * self.variance)

    def _pair(self, truth: Kernels, rival: Kernels) -> Array:
        drawn = truth.grams * (not self.free_truth) + rival.grams * (not self.free_rival)
        gap = self.channels * drawn
        if truth.means is not None and rival.means is not None:
            gap += outer(truth.means - rival.means)
        if not (self.free_truth or self.free_rival):
            return jnp.trace(gap)
        free = truth.grams * self.free_truth + rival.grams * self.free_rival
        budget = self.budget * self.channels * (self.free_truth + self.free_rival)
        values, axes = jnp.linalg.eigh(jax.lax.stop_gradient(free))
        values = jnp.maximum(values, 0)
        along = jax.lax.stop_gradient(_sum("ia,ij,ja->a", axes, gap, axes))

        def halve(_: int, ends: Array) -> Array:
            middle = jnp.sqrt(ends[0]) * jnp.sqrt(ends[1])
            overspent = jnp.sum(along * values / (values + middle) ** 2) > budget
            return jnp.where(overspent, ends.at[0].set(middle), ends.at[1].set(middle))

        ends = (values.sum() + 1e-12) * np.array([1e-6, 1e6], np.float32)
        price = jax.lax.fori_loop(0, 20, halve, ends)[0]
        left = price * (jnp.sum(inverse(cholesky(free, price)) * gap) - budget)
        return jnp.where(left > 1e-4 * jnp.trace(gap), left, 0)
