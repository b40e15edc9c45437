"""The mean and covariance of RSA scores, in closed form.

A linear comparator ranks models by tr(A_m E), where E is the estimated second moment and A_m
depends on model m alone. E is a weighted sum of Wishart matrices, so if G is the true Gram matrix,

    mean[m]   = tr(A_m G) + bias tr(A_m)
    cov[m, n] = signal tr(A_m G A_n G) + cross tr(A_m G A_n) + noise tr(A_m A_n)
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from controversy.encoding.products import Bordered, Grams, Kernels, OverPatterns, Patterns, border
from controversy.rsa.comparators import transform, unit
from controversy.rsa.matrices import centred, squared_distances
from controversy.statistic import Trials, Weights

_sum = functools.partial(jnp.einsum, precision="highest")


class Coefficients(NamedTuple):
    """What the channels, the noise and the distance contribute to the formulas above."""

    bias: Array
    signal: Array
    cross: Array
    noise: Array


class Moments(NamedTuple):
    mean: Float[Array, "truth member"]
    covariance: Float[Array, "truth member member"]


def whole_moments(comparator: str, by: Coefficients, kernels: Kernels) -> Moments:
    """Give the moments for any linear comparator, in time cubic in the set's size."""
    grams = centred(kernels.grams)
    _, pull_back = jax.vjp(lambda each: transform(comparator, squared_distances(each)), grams)
    (weights,) = pull_back(unit(comparator, squared_distances(grams)))
    weights = (weights + jnp.swapaxes(weights, 1, 2)) / 2
    products = _sum("mij,tjk->tmik", weights, grams)
    return Moments(
        _sum("tmii->tm", products) + by.bias * _sum("mii->m", weights),
        by.signal * _sum("tmij,tnji->tmn", products, products)
        + by.cross * _sum("tmij,nij->tmn", products, weights)
        + by.noise * _sum("mij,nij->mn", weights, weights),
    )


def listed_moments(comparator: str, by: Coefficients, kernels: Kernels) -> Moments:
    """Give the moments for a list of pairs. Over their differences, each A is diagonal."""
    across = kernels.grams[:, ::2] - kernels.grams[:, 1::2]
    grams = across[:, :, ::2] - across[:, :, 1::2]
    rdms = _sum("mii->mi", grams)
    weights = unit(comparator, rdms)
    # A difference of two patterns has twice the noise variance.
    own = 2 * by.cross * rdms + 4 * by.noise
    spread = by.signal * _sum("tij,nj->tni", grams**2, weights) + own[:, None] * weights
    return Moments(
        _sum("ti,mi->tm", rdms + 2 * by.bias, weights), _sum("mi,tni->tmn", weights, spread)
    )


class _Traces(NamedTuple):
    """Traces of products of centred Gram matrices."""

    one: Float[Array, " m"]
    two: Float[Array, "m n"]
    three: Float[Array, "t m n"]
    """tr(G_m G_t G_n)"""
    four: Float[Array, "t m n"]
    """tr(G_m G_t G_n G_t)"""


class WhitenedMoments(OverPatterns):
    """The moments for a whitened comparator, where a swap is quadratic in the set's size.

    Here A_m is the centred Gram matrix itself, less its mean eigenvalue for Pearson's version.
    """

    by: Coefficients
    pearson: bool

    def summarise(self, rows: Patterns, trials: Trials, weights: Weights) -> Moments:
        chosen = trials[:, 0]
        base = border(rows, chosen, weights, chosen[0], centre=True).base
        return self._moments(_traces(base), weights.sum() - 1)

    def swap(
        self, rows: Patterns, trials: Trials, weights: Weights, place: Any, row: Array
    ) -> Moments:
        others = weights.at[place[0]].set(0)
        bordered = border(rows, trials[:, 0], others, row, centre=True)
        return self._moments(_bordered_traces(bordered), others.sum())

    def work(self, stimuli: int) -> float:
        return self.members**2 * stimuli * (self.members + stimuli / 25) / 2

    def _moments(self, traces: _Traces, dimensions: Array) -> Moments:
        one, two, three, four = traces
        trace = one
        if self.pearson:
            shift = one / jnp.maximum(dimensions, 1)

            def shifted(both: Array, single: Array, neither: Array) -> Array:
                mixed = single[..., :, None] * shift
                squares = neither[..., None, None] * shift * shift[:, None]
                return both - mixed - jnp.swapaxes(mixed, -1, -2) + squares

            four = shifted(four, _sum("tmt->tm", three), jnp.diag(two))
            three = shifted(three, two, one)
            two, trace = shifted(two, one, dimensions), 0 * one
        # Both forms of `two` are also tr(A_m G_t). A flat RDM has no direction, and scores 0.
        real = jnp.diag(two) > 1e-6 * jnp.diag(traces.two) + 1e-12
        scale = jnp.where(real, jax.lax.rsqrt(jnp.where(real, jnp.diag(two), 1)), 0)
        covariance = self.by.signal * four + self.by.cross * three + self.by.noise * two
        return Moments((two + self.by.bias * trace) * scale, covariance * scale * scale[:, None])


def _traces(grams: Grams) -> _Traces:
    products = _sum("mij,tjk->tmik", grams, grams)
    return _Traces(
        _sum("mii->m", grams),
        _sum("tmii->tm", products),
        _sum("tmij,nij->tmn", products, grams),
        _sum("tmij,tnji->tmn", products, products),
    )


def _bordered_traces(bordered: Bordered) -> _Traces:
    """Sort the terms of each trace by how often their indices fall on the border."""
    base, edge, corner = bordered
    old = _traces(base)
    moved = _sum("aij,bj->abi", base, edge)
    dots = _sum("ai,bi->ab", edge, edge)
    forms = _sum("abi,ci->abc", moved, edge)  # edge_b' base_a edge_c
    chains = _sum("tmi,nti->tmn", moved, moved)
    t, m, n = corner[:, None, None], corner[:, None], corner
    tm, tn = dots[:, :, None], dots[:, None]
    ends = _sum("mtn->tmn", forms) + m * tn
    three = forms + t * dots + ends + jnp.swapaxes(ends, 1, 2) + t * m * n
    # Half of the terms that are not symmetric in m and n.
    half = 2 * chains + m * _sum("ntt->tn", forms)[:, None] + 2 * t * m * tn
    four = half + jnp.swapaxes(half, 1, 2) + 2 * t * forms + 2 * tm * tn + t**2 * m * n
    return _Traces(old.one + corner, old.two + 2 * dots + m * n, old.three + three, old.four + four)
