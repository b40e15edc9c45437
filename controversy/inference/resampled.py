"""RDM comparators under a bootstrap over stimuli, from weights alone. No RDM is rebuilt.

A resample holds the pair (i, j) c(i) c(j) times, where c counts each stimulus. The pair of a
stimulus with its own copy was never measured, and is left out.
"""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.spatial.distance import squareform

from controversy.rsa.comparators import LINEAR

Rdms = Float[np.ndarray, "rdm pair"]
Couples = Int[np.ndarray, "2 couple"]
"""The RDMs to compare."""

Weights = Float[np.ndarray, "pair draw"]
_NUMBERS_AT_ONCE = 2**24


def compare_weighted(
    name: str, rdms: Rdms, couples: Couples, counts: np.ndarray, units: Int[np.ndarray, "side pair"]
) -> Float[np.ndarray, "draw couple"]:
    """Compare RDMs whose entries each belong to one or two units, for `[draw, unit]` counts."""
    width = 1 if name in LINEAR or name == "tau_a" else len(rdms)
    step, each = max(1, _NUMBERS_AT_ONCE // (4 * width * rdms.shape[1])), []
    ranked = [] if name in LINEAR else list(map(_Ranked, rdms))
    taus = [_Tau(ranked[a], ranked[b]) for a, b in couples.T] if name == "tau_a" else []
    for start in range(0, len(counts), step):
        some = counts[start : start + step].T
        weights = some[units].prod(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            if name in LINEAR:
                found = _linear(name, rdms, couples, weights, some)
            elif taus:
                found = np.array([tau(weights.astype(np.float32)) for tau in taus])
            else:
                found = _rank_correlations(name, ranked, couples, weights)
        each.append(np.where(np.count_nonzero(weights, axis=0) < 3, np.nan, found).T)
    return np.vstack(each)


def _linear(
    name: str, rdms: Rdms, couples: Couples, weights: Weights, counts: np.ndarray
) -> np.ndarray:
    rows, ones = np.vstack([rdms, np.ones(rdms.shape[1])]), len(rdms)
    every = np.arange(len(rows))
    first = np.concatenate([couples[0], every, every])
    second = np.concatenate([couples[1], every, np.full(len(rows), ones)])
    inner = (rows[first] * rows[second]) @ weights
    means = inner[-len(rows) :] / inner[-1] * name.endswith("pearson")
    floor = 1e-10 * inner[couples.shape[1] :][: len(rows)]
    if name.startswith("whitened"):
        inner = inner - _explained_by_margins(rows, first, second, counts)
    across, own, flat = np.split(inner, [couples.shape[1], couples.shape[1] + len(rows)])
    a, b = couples
    across = across - means[a] * flat[b] - means[b] * flat[a] + means[a] * means[b] * flat[ones]
    own = own - 2 * means * flat + means**2 * flat[ones]
    return np.where((own > floor)[a] & (own > floor)[b], across / np.sqrt(own[a] * own[b]), 0)


def _explained_by_margins(
    rows: Rdms, first: np.ndarray, second: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Give what double centring takes from inner products: a weighted fit of a(i) + a(j).

    Its normal matrix is a diagonal plus one outer product, which Sherman and Morrison invert.
    """
    sums = counts * (np.array([squareform(row) for row in rows]) @ counts)
    diagonal = counts * (counts.sum(axis=0) - 2 * counts + 2 + 1e-7) + (counts == 0)
    along = np.sum(sums * (counts / diagonal), axis=1)
    direct = np.array(
        [np.sum(sums[a] * sums[b] / diagonal, axis=0) for a, b in zip(first, second, strict=True)]
    )
    return direct - along[first] * along[second] / (1 + np.sum(counts**2 / diagonal, axis=0))


class _Ranked:
    """An RDM's order, which no resample changes."""

    def __init__(self, rdm: np.ndarray):
        self.level = np.unique(rdm, return_inverse=True)[1]
        self.tally = _tally(self.level)

    def centred(self, weights: Weights) -> Weights:
        """Give each entry's mean rank among its copies and ties, less the mean of all."""
        tied = self.tally @ weights
        upto = np.cumsum(tied, axis=0)
        return (upto - tied / 2 - upto[-1] / 2)[self.level]


def _tally(groups: np.ndarray, count: int = 0) -> sparse.csr_array:
    entries = np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))
    return sparse.csr_array(entries, (count or groups.max() + 1, len(groups)))


def _rank_correlations(
    name: str, ranked: list[_Ranked], couples: Couples, weights: Weights
) -> np.ndarray:
    roots, count = np.sqrt(weights), weights.sum(axis=0)
    ranks = [own.centred(weights) * roots for own in ranked]
    inner = np.array([np.einsum("pd,pd->d", ranks[a], ranks[b]) for a, b in couples.T])
    if name == "rho_a":
        return 12 * inner / (count**3 - count)
    lengths = np.sqrt([np.einsum("pd,pd->d", own, own) for own in ranks])
    return inner / np.maximum(lengths[couples].prod(axis=0), 1e-30)


class _Tau:
    """Kendall's tau-a for two RDMs, on a grid of about root n by root n cells of their ranks.

    Entries in different rows and columns of the grid are ordered by their cells. Those that share
    a row or a column are compared directly, which is a small matrix product.
    """

    def __init__(self, first: _Ranked, second: _Ranked):
        x, y = first.level, second.level
        self._ties = first.tally, second.tally, _Ranked(x * (y.max() + 1) + y).tally
        # Each order breaks its ties by the other, so that no tie counts as discordant.
        self._orders = np.lexsort((y, x)), np.lexsort((x, y))
        self._side = math.isqrt(len(x) - 1) + 1
        self._places = [np.argsort(order) for order in self._orders]
        row, column = (place // self._side for place in self._places)
        self._cells = _tally(row * self._side + column, self._side**2)

    def __call__(self, weights: Weights) -> np.ndarray:
        side, count = self._side, weights.sum(axis=0, dtype=float)
        cells = (self._cells @ weights).reshape(side, side, -1)
        above, discordant = np.zeros_like(cells[0]), np.zeros(len(count))
        later = np.triu(np.ones((side, side), np.float32), 1)
        for row in cells:
            discordant += np.einsum("cd,cd->d", row, later @ above)
            above += row
        for order, other, unit in zip(self._orders, self._places[::-1], (1, side), strict=True):
            for start in range(0, len(order), side):
                rank, own = (
                    other[order[start : start + side]] // unit,
                    weights[order[start : start + side]],
                )
                reversed_ = (rank[:, None] > rank) * later[: len(rank), : len(rank)]
                discordant += np.einsum("ed,ed->d", own, reversed_ @ own)
        x, y, both = (
            np.einsum("gd,gd->d", *[own @ weights] * 2, dtype=float) for own in self._ties
        )
        return (count**2 - x - y + both - 4 * discordant) / (count * (count - 1))
