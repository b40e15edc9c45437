"""Greedy selection and exchange."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from controversy.errors import require_count, require_number
from controversy.search.protocol import CONFIRMATIONS, State, clearly_positive, one_at_a_time

Trials = Int[np.ndarray, "trial slot"]

# Work is counted in numbers touched, and not in seconds, so that a seed fixes the result.
_RESTART_WORK = 2e8
_SIMULATION_WORK = 4e9
_MOST_RESTARTS = 32


class _Memory(NamedTuple):
    trials: Any
    attempts: Any
    """Starts that are still to come."""
    sweeps: Any
    """Sweeps that this start has had."""
    work: Any
    """What may still be spent on simulations."""


class Exchange(eqx.Module):
    """Builds a set greedily, then gives each place in turn the best stimulus for it.

    A closed-form objective scores the whole bank for every place. A simulated one chooses from a
    shortlist, half of it the best by the closed-form surrogate and half random, and a swap
    stands only if fresh simulations confirm it.

    Args:
        restarts: Further attempts from random sets. By default up to 32, fewer for large banks.
        steps: The most sweeps over the set in one attempt.
        effort: Scales the work that is spent on simulations, by default a few seconds' worth.

    Example:
        >>> search = cv.Exchange(restarts=100)
    """

    restarts: int | None = None
    steps: int = 20
    effort: float = 1.0

    needs: ClassVar[str] = "scorer"

    def __check_init__(self) -> None:
        if self.restarts is not None:
            require_count("restarts", self.restarts, least=0)
        require_count("steps", self.steps)
        require_number("effort", self.effort, 0)

    def batch(self, problem: Any) -> int:
        return 1

    def init(self, problem: Any, part: int, start: Trials | None) -> State:
        restarts = self.restarts
        if problem.noisy and start is not None:
            restarts = 0  # The surrogate has had them.
        elif restarts is None:
            affordable = _MOST_RESTARTS if problem.noisy else _RESTART_WORK / problem.sweep_work
            restarts = min(_MOST_RESTARTS, int(affordable))
        trials = problem.start(0) if start is None else start
        # A sweep numbered -1 fills an empty set, and so is the greedy pass.
        sweeps = np.int32(-1 if start is None and not problem.noisy else 0)
        work = np.float64(self.effort * _SIMULATION_WORK)
        return State.first(part, trials, _Memory(trials, np.int32(restarts), sweeps, work))

    @one_at_a_time
    def step(self, problem: Any, state: State) -> State:
        trials, attempts, sweeps, work = state.memory
        rng = problem.rng(state)
        if problem.noisy:
            per_place = self.effort * _SIMULATION_WORK / problem.value_work / trials.size
            count = int(np.clip(per_place / 4, 8, 64))
            swept, figures, work = _simulated_sweep(problem, trials, count, work, rng)
            value = state.value
        else:
            filled = np.full(len(trials), sweeps >= 0, np.float32)
            swept, value, figures = jax.device_get(_sweep(problem.scorer, trials, filled))
        # The history follows the best set: through every place, until another attempt begins.
        if (trials == state.parameters).all():
            state = state._replace(parameters=swept, value=value, figures=figures)
        elif (
            _beats(problem, swept, state.parameters, rng) if problem.noisy else value > state.value
        ):
            state = state._replace(parameters=swept, value=value, figures=figures[-1:])
        else:
            state = state._replace(figures=state.figures[-1:])
        if sweeps < 0 or (sweeps + 1 < self.steps and (swept != trials).any()):
            return state._replace(
                step=state.step + 1, memory=_Memory(swept, attempts, sweeps + 1, work)
            )
        fresh = _Memory(problem.start(attempts), attempts - 1, np.int32(0), work)
        spent = problem.noisy and len(figures) < trials.size
        return state._replace(step=state.step + 1, memory=fresh, done=attempts == 0 or spent)


def _simulated_sweep(
    problem: Any, trials: Trials, count: int, work: float, rng: np.random.Generator
) -> tuple[Trials, np.ndarray, float]:
    """Visit places in random order, for as long as the work lasts."""
    trials, figures = trials.copy(), []
    for place in map(tuple, rng.permutation(list(np.ndindex(trials.shape)))):
        if work < (count + 2 * CONFIRMATIONS) * problem.value_work:
            break
        rows = problem.shortlist(trials, place, count, rng)
        values = problem.try_rows(trials, place, rows, rng)
        work -= len(rows) * problem.value_work
        best, figure = np.nanargmax(values), values[0]
        if best != 0:
            pair = rows[[0, best]]
            again = np.array(
                [problem.try_rows(trials, place, pair, rng) for _ in range(CONFIRMATIONS)]
            )
            work -= again.size * problem.value_work
            kept = int(clearly_positive(again[:, 1] - again[:, 0]))
            trials[place], figure = pair[kept], again[:, kept].mean()
        figures.append(figure)
    return trials, np.array(figures), work


def _beats(problem: Any, new: Trials, old: Trials, rng: np.random.Generator) -> bool:
    def rate(trials: Trials, seed: int) -> float:
        # A swap of a row for itself, in the shape that is compiled already.
        return problem.try_rows(trials, (0, 0), trials[0, [0, 0]], np.random.default_rng(seed))[0]

    seeds = rng.integers(2**63, size=CONFIRMATIONS)
    return clearly_positive(np.array([rate(new, seed) - rate(old, seed) for seed in seeds]))


@eqx.filter_jit
def _sweep(scorer: Any, start: Trials, filled: np.ndarray) -> tuple[Array, Array, Array]:
    def visit(carry: Any, place: Array) -> tuple[Any, tuple[Array, Array]]:
        trials, weights = carry
        at = (place[0], place[1])
        weights = weights.at[place[0]].set(1)
        values = scorer.scan(trials, weights, at)
        best, current = jnp.argmax(values), trials[at]
        gains = values[best] - 1e-6 * jnp.abs(values[best]) > values[current]
        trials = trials.at[at].set(jnp.where(gains, best, current))
        return (trials, weights), scorer.measure(trials, weights)

    places = jnp.array(list(np.ndindex(start.shape)))
    carry = (jnp.asarray(start), jnp.asarray(filled))
    (trials, _), (values, figures) = jax.lax.scan(visit, carry, places)
    return trials, values[-1], figures
