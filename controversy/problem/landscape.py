"""The objective as a function of a continuous space's parameters."""

import functools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from controversy.models.model import Model, run_together
from controversy.objectives.objective import Goal
from controversy.seeds import fold

Values = Float[Array, " candidate"]
Indices = Int[Array | np.ndarray, " candidate"]

_BATCHES_KEPT = 4
"""Beyond this many batches, the backward pass recomputes activations and keeps none."""


class Landscape(eqx.Module):
    """Renders, presents, predicts and rates a batch of candidate sets.

    With JAX models alone this is one compiled function. Otherwise it is Python around compiled
    pieces, because the PyTorch bridge and black boxes run outside `jit`.

    Attributes:
        goal: The first part's.
        targets: The arrays of every part's objective, stacked.
        batch: Stimuli that a model is given at once.
    """

    models: tuple[Model, ...]
    space: Any
    goal: Goal
    targets: PyTree
    key: PRNGKeyArray
    size: int
    batch: int

    @property
    def target(self) -> float | None:
        return self.goal.objective.target

    def __call__(self, parameters: PyTree, parts: Indices, steps: Indices) -> tuple[Values, Values]:
        """Give each candidate's value and figure. Its part and step fix its random numbers."""
        return (_compiled_values if self._compiles(parts) else _values)(
            self, parameters, parts, steps
        )

    def gradient(
        self, parameters: PyTree, parts: Indices, steps: Indices
    ) -> tuple[Values, Values, PyTree]:
        """Give each candidate's value, figure and gradient."""
        function = _compiled_gradient if self._compiles(parts) else _gradient
        return function(self, parameters, parts, steps)

    def _compiles(self, parts: Indices) -> bool:
        fits = len(parts) * self.size <= self.batch * _BATCHES_KEPT
        return fits and all(model.runs == "jax" for model in self.models)


def _values(
    landscape: Landscape, parameters: PyTree, parts: Indices, steps: Indices
) -> tuple[Values, Values]:
    stimuli = _show(landscape.space, parameters, landscape.key, parts, steps)
    kept = len(stimuli) <= landscape.batch * _BATCHES_KEPT
    predictions = (_predict if kept else _predict_and_forget)(
        landscape.models, landscape.batch, stimuli
    )
    return _rate(landscape.goal, landscape.targets, predictions, landscape.key, parts, steps)


def _gradient(
    landscape: Landscape, parameters: PyTree, parts: Indices, steps: Indices
) -> tuple[Values, Values, PyTree]:
    values, pull_back, figures = jax.vjp(
        lambda parameters: _values(landscape, parameters, parts, steps), parameters, has_aux=True
    )
    return values, figures, pull_back(jnp.ones_like(values))[0]


_compiled_values = eqx.filter_jit(_values)
_compiled_gradient = eqx.filter_jit(_gradient)


@eqx.filter_jit
def _show(
    space: Any, parameters: PyTree, key: PRNGKeyArray, parts: Indices, steps: Indices
) -> Array:
    def show(own: PyTree, part: ArrayLike, step: ArrayLike) -> Array:
        return space.present(space.render(own), fold(key, part, step, 0))

    return jax.lax.collapse(jax.vmap(show)(parameters, parts, steps), 0, 2)


@eqx.filter_jit
def _rate(
    goal: Goal,
    targets: PyTree,
    predictions: list[Array],
    key: PRNGKeyArray,
    parts: Indices,
    steps: Indices,
) -> tuple[Values, Values]:
    def rate(own: list[Array], part: ArrayLike, step: ArrayLike) -> tuple[Array, Array]:
        objective = eqx.combine(jax.tree.map(lambda leaf: leaf[part], targets), goal.objective)
        aimed = Goal(objective, goal.response, goal.roster)
        return aimed.measure(aimed.summarise(own), fold(key, part, step, 1))

    each = [array.reshape(len(parts), -1, *array.shape[1:]) for array in predictions]
    if goal.objective.simulates:  # One at a time, since each simulation fills its own memory.
        return jax.lax.map(lambda task: rate(*task), (each, parts, steps))
    return jax.vmap(rate)(each, parts, steps)


def _batches(array: Array, batch: int) -> list[Array]:
    return jnp.split(array, list(range(batch, len(array), batch)))


def _predict(models: Sequence[Model], batch: int, stimuli: Array) -> list[Array]:
    if len(stimuli) <= batch:
        return list(run_together(models, stimuli))
    each = [run_together(models, some) for some in _batches(stimuli, batch)]
    return [jnp.concatenate(parts) for parts in zip(*map(list, each), strict=True)]


def _predict_and_forget(models: Sequence[Model], batch: int, stimuli: Array) -> list[Array]:
    """Predict as `_predict` does, with a gradient whose memory does not grow with the set."""
    predict = functools.partial(_predict, models, batch)

    def backward(stimuli: Array, cotangents: list[Array]) -> tuple[Array]:
        pieces = zip(*(_batches(array, batch) for array in (stimuli, *cotangents)), strict=True)
        return (jnp.concatenate([jax.vjp(predict, some)[1](back)[0] for some, *back in pieces]),)

    forgetful = jax.custom_vjp(lambda stimuli: predict(stimuli))
    forgetful.defvjp(lambda stimuli: (predict(stimuli), stimuli), backward)
    return forgetful(stimuli)
