"""The exact choice of distinct rows, where each place has its own costs."""

from typing import Any, ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int, PyTree

from controversy.search.protocol import State, one_at_a_time


class Assignment(eqx.Module):
    """Solves a linear assignment of rows to places. It is `Opposed`'s search of a bank.

    Each place is offered only its cheapest few rows. If every place is left with one of those
    unused, no dearer row could help, and the result is optimal. Otherwise the offer is doubled.

    Example:
        >>> search = cv.Assignment()
    """

    needs: ClassVar[str] = "costs"

    def batch(self, problem: Any) -> int:
        return 1

    def init(self, problem: Any, part: int, start: PyTree | None) -> State:
        return State.first(part, np.zeros(len(problem.kinds), int), None)

    @one_at_a_time
    def step(self, problem: Any, state: State) -> State:
        rows, total = assign(problem.costs, problem.kinds)
        return state._replace(parameters=rows, figures=np.array([total]), done=np.True_)


Offer = tuple[Int[np.ndarray, " row"], Float[np.ndarray, " row"]]
"""The rows that one kind of place may take, cheapest first, and their costs."""


def assign(offers: list[Offer], kinds: Int[np.ndarray, " place"]) -> tuple[np.ndarray, float]:
    """Give each place's row, and the total cost. It is infinite if there are too few rows."""
    from scipy import sparse
    from scipy.sparse import csgraph

    count = 4 * np.bincount(kinds).max()
    while True:
        rows, costs = (np.concatenate([offers[k][side][:count] for k in kinds]) for side in (0, 1))
        used, columns = np.unique(rows, return_inverse=True)
        edges = np.cumsum([0, *(min(count, len(offers[kind][0])) for kind in kinds)])
        # A cost of zero would be taken for a missing edge.
        graph = sparse.csr_array((costs + 1, columns, edges), (len(kinds), len(used)))
        whole = [len(own) <= count for own, _ in offers]
        if (csgraph.maximum_bipartite_matching(graph, "column") >= 0).all():
            places, picks = csgraph.min_weight_full_bipartite_matching(graph)
            spare = [not np.isin(own[:count], used[picks]).all() for own, _ in offers]
            if np.logical_or(spare, whole).all():
                return used[picks], float(np.sum(graph[places, picks] - 1))
        elif all(whole):
            return np.zeros(len(kinds), int), np.inf
        count *= 2
