"""Differential evolution."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PyTree

from controversy.errors import InputError, require_count
from controversy.search.protocol import State, one_at_a_time, stack

Population = Float[np.ndarray, "candidate parameter"]
_PATIENCE = 40
_MOST_PARAMETERS = 20_000


class Evolution(eqx.Module):
    """Differential evolution (current-to-pbest/1/bin). It needs no gradient.

    A whole generation is evaluated as one batch. If the objective is noisy, parents are measured
    again beside their children under the same random numbers, so that luck does not persist.

    Args:
        population: Candidate sets in a generation. By default 32 to 128, by the problem's size.
        steps: The most generations. By default 300 plus 20 for each parameter, up to 2,000, and
            40 when refining. The search ends sooner once 40 generations bring nothing.

    Example:
        >>> search = cv.Evolution(population=64, steps=200)
    """

    population: int | None = None
    steps: int | None = None

    needs: ClassVar[str] = "values"

    def __check_init__(self) -> None:
        if self.population is not None:
            require_count("population", self.population, least=4)
        if self.steps is not None:
            require_count("steps", self.steps)

    def batch(self, problem: Any) -> int:
        return 1

    def init(self, problem: Any, part: int, start: PyTree | None) -> State:
        first = problem.start(part) if start is None else start
        width = searchable_width(first)
        count = self.population or (int(np.clip(8 * width, 32, 128)) if start is None else 32)
        members = flatten(stack([problem.start(part, attempt) for attempt in range(count)]))
        limit = min(300 + 20 * width, 2000)
        if start is not None:
            # Scatter around the start, at every scale from very close to far away.
            centre = flatten(stack([start]))
            spread = np.append(0, np.geomspace(0.01, 0.5, count - 1))[:, None]
            members, limit = (centre + spread * (members - centre)).astype(np.float32), _PATIENCE
        values = np.full(count, -np.inf, np.float32)
        return State.first(
            part, first, (members, values, np.int32(0), np.int32(self.steps or limit))
        )

    @one_at_a_time
    def step(self, problem: Any, state: State) -> State:
        parents, values, stalled, limit = state.memory

        def measure(members: Population) -> tuple[Population, np.ndarray, np.ndarray]:
            tried, *measured = problem.values(unflatten(members, state.parameters), state)
            return flatten(tried), np.nan_to_num(measured[0], nan=-np.inf), measured[1]

        if problem.noisy or state.step == 0:
            parents, values, figures = measure(parents)
            state = state._replace(figures=figures[[values.argmax()]])
        children, found, figures = measure(_breed(parents, values, problem.rng(state)))
        gained = found.max() > values.max() + 1e-5 * abs(values.max())
        shown = figures[[found.argmax()]] if found.max() >= values.max() else state.figures
        members = np.where((found >= values)[:, None], children, parents)
        values, stalled = np.maximum(found, values), np.int32(0 if gained else stalled + 1)
        best = jax.tree.map(
            lambda leaf: leaf[values.argmax()], unflatten(members, state.parameters)
        )
        done = (stalled >= _PATIENCE) | (state.step + 1 >= limit)
        memory = (members, values, stalled, limit)
        return State(state.part, state.step + 1, best, values.max(), shown, done, memory)


def searchable_width(parameters: PyTree) -> int:
    width = sum(leaf.size for leaf in jax.tree.leaves(parameters))
    if width > _MOST_PARAMETERS:
        raise InputError(
            f"Evolution cannot search {width:,} parameters; its limit is {_MOST_PARAMETERS:,}. "
            "Use fewer or smaller stimuli, a bank, or models with gradients."
        )
    return width


def _breed(parents: Population, values: np.ndarray, rng: np.random.Generator) -> Population:
    count, width = parents.shape
    leaders = rng.choice(np.argsort(-values)[: max(2, count // 5)], count)
    first = rng.integers(count, size=count)
    second = (first + rng.integers(1, count, size=count)) % count
    pull = rng.uniform(0.4, 1.0, (count, 1))
    mutants = parents + pull * (parents[leaders] - parents + parents[first] - parents[second])
    # Low rates move one stimulus at a time, and high rates move the set as a whole.
    crosses = rng.random((count, width)) < rng.random((count, 1)) ** 2
    crosses[np.arange(count), rng.integers(width, size=count)] = True
    return np.where(crosses, mutants, parents).astype(np.float32)


def flatten(population: PyTree) -> Population:
    return np.hstack([np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(population)])


def unflatten(members: Population, like: PyTree) -> PyTree:
    leaves, structure = jax.tree.flatten(like)
    pieces = np.split(members, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=1)
    return jax.tree.unflatten(
        structure, (p.reshape(-1, *a.shape) for p, a in zip(pieces, leaves, strict=True))
    )
