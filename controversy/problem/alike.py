"""Finding models that no stimulus separates."""

import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from controversy.encoding.products import SetKernels
from controversy.roster import Predictions, Roster


def inseparable(
    response: Any, roster: Roster, tables: Sequence[np.ndarray]
) -> set[tuple[int, int]]:
    """Find the pairs of hypotheses that predict the same on every row, up to rounding."""
    members = [np.flatnonzero(roster.hypothesis == h) for h in range(len(roster.names))]
    pairs = {
        (a, b)
        for a, b in itertools.combinations(range(len(members)), 2)
        if len(members[a]) == len(members[b])
    }
    step = max(
        1, 2**19 // sum(t[0].size * s.members for t, s in zip(tables, roster.sources, strict=True))
    )
    for start in range(0, len(tables[0]), step):
        if pairs:
            each = jax.device_get(
                _comparable(response, roster, [t[start : start + step] for t in tables])
            )
            pairs = {(a, b) for a, b in pairs if _same(each[a], each[b])}
    return pairs


@eqx.filter_jit
def _comparable(response: Any, roster: Roster, predictions: Predictions) -> list[Any]:
    """Give what each hypothesis predicts, in the response's own terms if it has any."""
    if hasattr(response, "parameters"):
        parameters = response.parameters(predictions, roster)
        return [[parameters[:, roster.hypothesis == h]] for h in range(len(roster.names))]
    if getattr(response, "reads_features", False):
        grams = SetKernels(roster).rows(predictions).products(slice(None), slice(64))
        return [[grams[roster.hypothesis == h]] for h in range(len(roster.names))]
    if hasattr(response, "over_trials"):  # Scores, whose common level makes no difference.
        scores = response.statistic(roster).rows(predictions)
        return [[scores[:, roster.hypothesis == h]] for h in range(len(roster.names))]
    sources = list(zip(roster.sources, predictions, strict=True))
    return [
        [s.expand(p) for s, p in sources if s.hypothesis == h] for h in range(len(roster.names))
    ]


def _same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return [a.shape for a in first] == [b.shape for b in second] and all(
        np.allclose(a, b, rtol=3e-7, atol=1e-5 * a.std())
        for a, b in zip(first, second, strict=True)
    )
