"""Making stimuli in a continuous space."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from controversy.models.ensemble import Ensemble
from controversy.objectives.objective import Goal
from controversy.problem.landscape import Landscape
from controversy.search.protocol import CONFIRMATIONS, State, clearly_positive, stack
from controversy.seeds import Stream, key_from, rng_for

_RECENT = 3
"""Steps whose figures must be comfortable before a part is put to the test."""

_STALL = 10


@dataclasses.dataclass(frozen=True, eq=False)
class Synthesis:
    """The problem of making `size` trials for each goal."""

    goals: Sequence[Goal]
    ensemble: Ensemble
    space: Any
    size: int
    seed: int

    @property
    def parts(self) -> int:
        return len(self.goals)

    @property
    def label(self) -> str:
        return self.goals[0].objective.label

    @property
    def noisy(self) -> bool:
        return self.goals[0].objective.simulates or self.space.varies

    @property
    def batch(self) -> int:
        """Parts to step at once. On a CPU, a wide batch's idle places cost more than it saves."""
        room = self.landscape.batch // (8 if jax.default_backend() == "cpu" else 1)
        return max(1, room // self.landscape.size)

    @functools.cached_property
    def surrogate(self) -> Self | None:
        goals = [surrogate for goal in self.goals if (surrogate := goal.surrogate)]
        # A rough surrogate only makes swaps cheaper, and there are none here.
        helps = goals and not getattr(goals[0].objective, "rough", False)
        return dataclasses.replace(self, goals=goals) if helps else None

    @functools.cached_property
    def landscape(self) -> Landscape:
        key = key_from(rng_for(self.seed, Stream.SEARCH))
        shape = jax.eval_shape(lambda: self.space.sample(key, 1)).shape[1:]
        return Landscape(
            models=tuple(self.ensemble.runnable.values()),
            space=self.space,
            goal=self.goals[0],
            targets=stack([eqx.filter(goal.objective, eqx.is_array) for goal in self.goals]),
            key=key,
            size=self.size * self.goals[0].response.slots,
            batch=self.ensemble.batch(shape),
        )

    def rng(self, state: State) -> np.random.Generator:
        return rng_for(self.seed, Stream.SEARCH, state.part, state.step)

    def start(self, part: int, attempt: int = 0) -> PyTree:
        key = key_from(rng_for(self.seed, Stream.START, part, attempt))
        return _init(self.space, key, self.landscape.size)

    def values(self, population: PyTree, state: State) -> tuple[PyTree, np.ndarray, np.ndarray]:
        """Make candidates valid, and give them with their values and figures under one key."""
        population = _project(self.space, population)
        same = np.ones(len(jax.tree.leaves(population)[0]), np.int32)
        measured = self.landscape(population, same * state.part, same * state.step)
        return jax.device_get((population, *measured))

    def render(self, parameters: PyTree) -> np.ndarray:
        """Give the stimuli as they are saved."""
        return np.asarray(_render(self.space, parameters))

    def accepts(self, states: State, slot: int, history: Sequence[float]) -> bool:
        """Say whether a part has passed its target, or stalled with recovery all but certain."""
        if (target := self.landscape.target) is not None:
            # The bar is halfway from the target to 1, because a few presentations can miss the
            # rare shifts at which a score collapses.
            return self._passes(states, slot, history, (1 + target) / 2)
        if not self.space.varies or len(history) < 2 * _STALL:
            return False
        before, after = np.reshape(history[-2 * _STALL :], (2, -1)).mean(axis=1)
        certain = self.goals[0].objective.saturated(float(np.asarray(states.value)[slot]))
        return certain and abs(after - before) < 0.01 * abs(before)

    def _passes(self, states: State, slot: int, history: Sequence[float], bar: float) -> bool:
        if len(history) < _RECENT or min(history[-_RECENT:]) < bar:
            return False
        state = jax.tree.map(lambda leaf: np.asarray(leaf)[slot], states._replace(memory=None))
        count = int(np.clip(self.landscape.batch, CONFIRMATIONS, 64))
        return clearly_positive(self._afresh(state.parameters, state, count)[1] - bar)

    def saturated(self, state: State) -> bool:
        return self.goals[0].objective.saturated(float(state.value))

    def improves(self, new: State, old: State) -> bool:
        after, before = (
            self._afresh(each.parameters, new, CONFIRMATIONS)[0] for each in (new, old)
        )
        return clearly_positive(after - before)

    def _afresh(self, parameters: PyTree, state: State, count: int) -> np.ndarray:
        """Give values and figures under `count` keys that the search has not seen."""
        key = key_from(rng_for(self.seed, Stream.CONFIRM, state.part, state.step))
        landscape = dataclasses.replace(self.landscape, key=key)
        width = math.gcd(count, landscape.batch if landscape.size == 1 else 1)
        copies, parts = stack([parameters] * width), np.full(width, state.part)
        steps = np.arange(count, dtype=np.int32).reshape(-1, width)
        return np.hstack([landscape(copies, parts, some) for some in steps])


@eqx.filter_jit
def _init(space: Any, key: PRNGKeyArray, count: int) -> PyTree:
    return space.init(key, count)


@eqx.filter_jit
def _project(space: Any, population: PyTree) -> PyTree:
    return jax.vmap(space.project)(population)


@eqx.filter_jit
def _render(space: Any, parameters: PyTree) -> jax.Array:
    return space.finish(space.render(parameters))
