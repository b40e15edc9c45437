"""Choosing trials from a bank."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from controversy.objectives.objective import Goal
from controversy.search.protocol import State
from controversy.seeds import Stream, key_from, rng_for
from controversy.spaces.bank import random_trials
from controversy.statistic import Trials, Weights, all_rows, size_of, swap

_NUMBERS_AT_ONCE = 2**22


class Scorer(eqx.Module):
    """Rates sets that are drawn from some rows. It can be passed to compiled code."""

    goal: Goal
    rows: PyTree
    allowed: Bool[np.ndarray | Array, " row"]
    key: PRNGKeyArray
    replace: bool
    batch: int

    def measure(self, trials: Trials, weights: Weights) -> tuple[Array, Array]:
        """Give a set's value and figure."""
        stats = self.goal.statistic.summarise(self.rows, trials, weights)
        return self.goal.measure(stats, self.key)

    def swaps(self, trials: Trials, weights: Weights, place: Any, rows: Array) -> Array:
        """Give the set's value with each of `rows` at `place`."""

        def value(row: Array) -> Array:
            stats = swap(self.goal.statistic, self.rows, trials, weights, place, row)
            return self.goal.measure(stats, self.key)[0]

        # Equal batches, so that no remainder is compiled on its own.
        batches = -(-len(rows) // self.batch)
        padded = jnp.resize(rows, (batches, -(-len(rows) // batches)))
        return jax.lax.map(jax.vmap(value), padded).ravel()[: len(rows)]

    def scan(self, trials: Trials, weights: Weights, place: Any) -> Float[Array, " row"]:
        """Try every row at `place`. A row that may not go there gets minus infinity."""
        values = self.swaps(trials, weights, place, jnp.arange(len(self.allowed)))
        values = jnp.nan_to_num(values, nan=-1e37, neginf=-1e37)
        allowed = jnp.asarray(self.allowed)
        if not self.replace:
            others = jnp.broadcast_to(weights[:, None] > 0, trials.shape).at[place].set(False)
            allowed = allowed.at[jnp.where(others, trials, len(allowed))].set(False, mode="drop")
        return jnp.where(allowed, values, -jnp.inf)


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """The problem of choosing `size` trials from the rows of `tables`, one array for each source.

    Attributes:
        taken: Rows that may not be chosen.
    """

    goal: Goal
    tables: Sequence[np.ndarray]
    size: int
    replace: bool
    seed: int
    taken: tuple[int, ...] = ()

    parts = 1

    @property
    def label(self) -> str:
        return self.goal.objective.label

    @property
    def noisy(self) -> bool:
        return self.goal.objective.simulates

    @functools.cached_property
    def surrogate(self) -> Self | None:
        goal = self.goal.surrogate
        return None if goal is None else dataclasses.replace(self, goal=goal)

    @property
    def sweep_work(self) -> float:
        """Numbers touched in scoring the whole bank for every place."""
        return float(len(self._allowed)) * self.size * self.goal.response.slots * self.value_work

    @functools.cached_property
    def value_work(self) -> int:
        """Numbers touched in rating one set."""
        numbers = size_of(self.goal.statistic, self.tables, self.size, self.goal.response.slots)
        return self.goal.objective.work(numbers, self.goal.roster)

    @functools.cached_property
    def scorer(self) -> Scorer:
        """The scorer for the whole bank."""
        rows = all_rows(self.goal.statistic, self.tables)
        return self._scorer(rows, self._allowed, rng_for(self.seed, Stream.SEARCH))

    def rng(self, state: State) -> np.random.Generator:
        return rng_for(self.seed, Stream.SEARCH, state.step)

    def start(self, attempt: int) -> Int[np.ndarray, "trial slot"]:
        """Give a random set."""
        rows, shape = np.flatnonzero(self._allowed), (self.size, self.goal.response.slots)
        rng = rng_for(self.seed, Stream.START, attempt)
        return rows[random_trials(rng, len(rows), shape, self.replace)].astype(np.int32)

    def shortlist(
        self, trials: np.ndarray, place: tuple[int, ...], count: int, rng: np.random.Generator
    ) -> Int[np.ndarray, " candidate"]:
        """List the row now at `place`, the best others by the surrogate, and random others."""
        free = self._allowed.copy()
        free[trials[place] if self.replace else trials] = False
        rows = np.flatnonzero(free)
        if len(rows) >= count:
            rank = rng.random(len(rows))
            if self.surrogate is not None:
                values = np.asarray(_scan(self.surrogate.scorer, trials, np.array(place)))[rows]
                rank[np.argpartition(-values, count // 2)[: count // 2]] = -1
            rows = rows[np.argpartition(rank, count - 2)[: count - 1]]
        return np.append(trials[place], rows)

    def try_rows(
        self, trials: np.ndarray, place: tuple[int, ...], rows: np.ndarray, rng: np.random.Generator
    ) -> Float[np.ndarray, " candidate"]:
        """Rate the set with each of a few rows at `place`, all under one fresh key."""
        pool = np.append(trials, rows)
        scorer = self._scorer([table[pool] for table in self.tables], self._allowed[pool], rng)
        return np.asarray(_try_last_rows(scorer, trials.shape, np.array(place)))

    def accepts(self, states: State, slot: int, history: Sequence[float]) -> bool:
        return (
            False  # A bank is searched to the end: the best stimulus costs no more than a good one.
        )

    def saturated(self, state: State) -> bool:
        return self.goal.objective.saturated(float(state.value))

    def improves(self, new: State, old: State) -> bool:
        return True  # Exchange has confirmed each swap.

    @functools.cached_property
    def _allowed(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.tables[0])), self.taken)

    def _scorer(self, rows: PyTree, allowed: np.ndarray, rng: np.random.Generator) -> Scorer:
        batch = max(1, _NUMBERS_AT_ONCE // self.value_work)
        return Scorer(self.goal, rows, allowed, key_from(rng), self.replace, batch)


@eqx.filter_jit
def _scan(scorer: Scorer, trials: np.ndarray, place: np.ndarray) -> Array:
    return scorer.scan(jnp.asarray(trials), jnp.ones(len(trials)), (place[0], place[1]))


@eqx.filter_jit
def _try_last_rows(scorer: Scorer, shape: tuple[int, ...], place: np.ndarray) -> Array:
    """Rate swaps within a pool of predictions that holds the set first and the candidates last."""
    scorer = dataclasses.replace(scorer, rows=scorer.goal.statistic.rows(scorer.rows))
    trials, candidates = jnp.split(jnp.arange(len(scorer.allowed)), [shape[0] * shape[1]])
    return scorer.swaps(trials.reshape(shape), jnp.ones(shape[0]), (place[0], place[1]), candidates)
