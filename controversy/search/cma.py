"""The covariance matrix adaptation evolution strategy, from evosax."""

import functools
from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from controversy.errors import require_count, require_number
from controversy.search.evolution import flatten, searchable_width, unflatten
from controversy.search.protocol import State, one_at_a_time, stack
from controversy.seeds import key_from

_MOST_PARAMETERS_TO_CORRELATE = 256


class CMA(eqx.Module):
    """CMA-ES, for black-box models and generators and for noisy objectives.

    A generation is evaluated as one batch, under the same random numbers. The result is the mean
    of the search distribution, which no lucky draw can move far. Beyond 256 parameters, only the
    covariance's diagonal adapts.

    Args:
        population: Candidate sets in a generation.
        steps: The most generations. By default 300, and 40 when refining.
        spread: The first SD of the candidates. By default 0.3 of a box, and else 0.5.

    Example:
        >>> search = cv.CMA(population=64, steps=100)
    """

    population: int = 31
    steps: int | None = None
    spread: float | None = None

    needs: ClassVar[str] = "values"

    def __check_init__(self) -> None:
        require_count("population", self.population, least=4)
        if self.steps is not None:
            require_count("steps", self.steps)
        if self.spread is not None:
            require_number("spread", self.spread, 1e-12)

    def batch(self, problem: Any) -> int:
        return 1

    def init(self, problem: Any, part: int, start: PyTree | None) -> State:
        first = problem.start(part) if start is None else start
        strategy, settings = _strategy(self.population, searchable_width(first))
        spread = (self.spread or (0.3 if problem.space.evolves else 0.5)) * (
            1 if start is None else 0.1
        )
        own = strategy.init(jax.random.key(0), flatten(stack([first]))[0], settings)
        limit = self.steps or (300 if start is None else 40)
        memory = own.replace(std=np.float32(spread), best_fitness=np.float32(np.inf))
        return State.first(part, first, (memory, np.float32(spread), np.int32(limit)))

    @one_at_a_time
    def step(self, problem: Any, state: State) -> State:
        own, spread, limit = state.memory
        strategy, settings = _strategy(self.population, len(own.mean))
        key = key_from(problem.rng(state))
        asked, own = strategy.ask(key, own, settings)
        # The mean goes last. Candidates are judged once valid, but told as they were asked.
        tried = unflatten(np.vstack([asked, own.mean]), state.parameters)
        valid, values, figures = problem.values(tried, state)
        told, _ = strategy.tell(
            key, asked, -np.nan_to_num(values[:-1], nan=-1e30, neginf=-1e30), own, settings
        )
        # The mean moves on from its valid form, or it would drift where nothing changes.
        told = told.replace(mean=np.asarray(told.mean) + flatten(valid)[-1] - np.asarray(own.mean))
        if np.isfinite(values[-1]):
            mean = jax.tree.map(lambda leaf: leaf[-1], valid)
            state = state._replace(parameters=mean, value=values[-1])
        done = state.step + 1 >= limit or not np.max(told.D) * told.std > 1e-4 * spread
        return state._replace(
            step=state.step + 1, figures=figures[-1:], done=done, memory=(told, spread, limit)
        )


@functools.cache
def _strategy(population: int, width: int) -> tuple[Any, Any]:
    from evosax.algorithms import CMA_ES, Sep_CMA_ES

    kind = CMA_ES if width <= _MOST_PARAMETERS_TO_CORRELATE else Sep_CMA_ES
    strategy = kind(population, np.zeros(width, np.float32))
    return strategy, strategy.default_params
