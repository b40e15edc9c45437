"""The objective as a function of a continuous space's parameters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from controversy.models.model import Model, run_together
from controversy.objectives.objective import Goal
from controversy.problem.canvas import Canvas
from controversy.search.protocol import not_finite, where_rows
from controversy.seeds import fold
from controversy.spaces.protocol import runs

Values = Float[Array, " candidate"]
Indices = Int[Array | np.ndarray, " candidate"]


class Seen(NamedTuple):
    """For each stimulus of each candidate in turn: the models' predictions, and its penalty."""

    predictions: list[Array]
    costs: Float[Array, " stimulus"]


class Landscape(eqx.Module):
    """Renders, presents, predicts and rates a batch of candidate sets.

    With JAX alone and one batch of stimuli, this is one compiled function. Otherwise it is Python
    around compiled pieces, because the PyTorch bridge and black boxes run outside `jit`.

    Attributes:
        models: One for each source. A model that no part depends on is replaced by a silent row.
        goal: The first part's.
        targets: The arrays of every part's objective, stacked.
        places: Each part's place in the whole design.
        size: Stimuli in a set.
        batch: Stimuli that are rendered and predicted at once.
    """

    models: tuple[Model | Array, ...]
    canvas: Canvas
    goal: Goal
    targets: PyTree
    places: Int[Array, " part"]
    key: PRNGKeyArray
    size: int
    batch: int

    @property
    def space(self) -> Any:
        return self.canvas.space

    @property
    def target(self) -> float | None:
        return self.goal.objective.target

    def __call__(self, parameters: PyTree, parts: Indices, steps: Indices) -> tuple[Values, Values]:
        """Give each candidate's value and figure. Its part and step fix its random numbers.

        A candidate with a stimulus whose predictions are not finite gets minus infinity and 0.
        """
        function = _compiled_values if self._compiles(parts) else _values
        return function(self, parameters, parts, steps)

    def remembered(self, parameters: PyTree, parts: Indices, steps: Indices) -> Seen | None:
        """Give what `gradient` needs of an earlier step, if a set is larger than a batch."""
        return _see_all(self, parameters, parts, steps) if self.size > self.batch else None

    def gradient(
        self, parameters: PyTree, parts: Indices, steps: Indices, earlier: Seen | None = None
    ) -> tuple[Values, Values, PyTree, Seen | None]:
        """Give each candidate's value, figure and gradient, and what to remember.

        A large set is taken a batch at a time, with the rest as they were last seen. So each
        stimulus passes through the networks once, and only one batch's activations are held.
        A stimulus whose predictions are not finite counts as silent, and its gradient is NaN.
        """
        function = _compiled_gradient if self._compiles(parts) else _gradient
        return function(self, parameters, parts, steps, earlier)

    def numbers(self, part: Any) -> Int[Array, " stimulus"]:
        """Give the place of each of a part's stimuli in the whole design."""
        return self.places[part] * self.size + jnp.arange(self.size)

    def initial(self, key: PRNGKeyArray, part: ArrayLike) -> PyTree:
        return self.canvas.initial(key, self.numbers(part))

    def _compiles(self, parts: Indices) -> bool:
        kinds = {runs(self.space), *map(runs, self.models)}
        return len(parts) * self.size <= self.batch and kinds == {"jax"}


def _batches(
    landscape: Landscape, parameters: PyTree, parts: Indices, steps: Indices
) -> Iterator[tuple[int, Any]]:
    """Give each batch's first place, and its parameters, numbers and keys."""
    for first in range(0, count := len(parts) * landscape.size, landscape.batch):
        length = min(landscape.batch, count - first)
        yield (
            first,
            _batch(
                parameters, landscape.key, landscape.places, parts, steps, np.array(first), length
            ),
        )


@eqx.filter_jit
def _batch(
    parameters: PyTree,
    key: PRNGKeyArray,
    origins: Array,
    parts: Indices,
    steps: Indices,
    first: ArrayLike,
    length: int,
) -> Any:
    size = jax.tree.leaves(parameters)[0].shape[1]
    candidates, places = jnp.divmod(first + jnp.arange(length), size)
    keys = jax.vmap(fold, (None, 0, 0, None, 0))(
        key, parts[candidates], steps[candidates], 0, places
    )
    own = jax.tree.map(
        lambda leaf: jax.lax.dynamic_slice_in_dim(jax.lax.collapse(leaf, 0, 2), first, length),
        parameters,
    )
    return own, origins[parts[candidates]] * size + places, keys


def _see(landscape: Landscape, parameters: PyTree, numbers: Array, keys: PRNGKeyArray) -> Seen:
    stimuli, costs = landscape.canvas.show(parameters, numbers, keys)
    running = run_together([own for own in landscape.models if isinstance(own, Model)], stimuli)
    each = (
        next(running) if isinstance(own, Model) else own.repeat(len(stimuli), 0)
        for own in landscape.models
    )
    return Seen(list(each), costs)


def _see_all(landscape: Landscape, parameters: PyTree, parts: Indices, steps: Indices) -> Seen:
    each = [_see(landscape, *batch) for _, batch in _batches(landscape, parameters, parts, steps)]
    return each[0] if len(each) == 1 else jax.tree.map(lambda *own: jnp.concatenate(own), *each)


def _values(
    landscape: Landscape, parameters: PyTree, parts: Indices, steps: Indices
) -> tuple[Values, Values]:
    seen = _see_all(landscape, parameters, parts, steps)
    return _rate_strictly(landscape.goal, landscape.targets, landscape.key, seen, parts, steps)


def _gradient(
    landscape: Landscape, parameters: PyTree, parts: Indices, steps: Indices, earlier: Seen | None
) -> tuple[Values, Values, PyTree, Seen | None]:
    rating, pieces = (landscape.goal, landscape.targets, landscape.key), []
    for first, (own, *rest) in _batches(landscape, parameters, parts, steps):
        seen, pull_back = jax.vjp(lambda own, rest=rest: _see(landscape, own, *rest), own)
        values, figures, back, faulty, earlier = _rate_batch(
            *rating, seen, earlier, np.array(first), parts, steps
        )
        pieces.append((pull_back(back)[0], faulty))
        del seen, pull_back
    return values, figures, _joined(pieces, len(parts)), earlier


_compiled_values = eqx.filter_jit(_values)
_compiled_gradient = eqx.filter_jit(_gradient)


@eqx.filter_jit
def _joined(pieces: list[tuple[PyTree, Array]], candidates: int) -> PyTree:
    slopes, faulty = jax.tree.map(lambda *own: jnp.concatenate(own), *pieces)
    marked = where_rows(faulty, jnp.nan, slopes)
    return jax.tree.map(lambda leaf: leaf.reshape(candidates, -1, *leaf.shape[1:]), marked)


@eqx.filter_jit
def _rate_batch(
    goal: Goal,
    targets: PyTree,
    key: PRNGKeyArray,
    seen: Seen,
    earlier: Seen | None,
    first: ArrayLike,
    parts: Indices,
    steps: Indices,
) -> Any:
    def total(seen: Seen) -> tuple[Array, Any]:
        whole = seen
        if earlier is not None:
            whole = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, first, 0),
                earlier,
                seen,
            )
        values, figures = _rate(goal, targets, key, whole, parts, steps)
        return values.sum(), (values, figures, None if earlier is None else whole)

    back, (values, figures, whole) = jax.grad(total, has_aux=True, allow_int=True)(seen)
    return values, figures, back, not_finite(seen), whole


@eqx.filter_jit
def _rate_strictly(
    goal: Goal, targets: PyTree, key: PRNGKeyArray, seen: Seen, parts: Indices, steps: Indices
) -> tuple[Values, Values]:
    values, figures = _rate(goal, targets, key, seen, parts, steps)
    faulty = not_finite(seen).reshape(len(parts), -1).any(axis=1)
    return jnp.where(faulty, -jnp.inf, values), jnp.where(faulty, 0, figures)


def _rate(
    goal: Goal, targets: PyTree, key: PRNGKeyArray, seen: Seen, parts: Indices, steps: Indices
) -> tuple[Values, Values]:
    def rate(own: Seen, part: ArrayLike, step: ArrayLike) -> tuple[Array, Array]:
        objective = eqx.combine(jax.tree.map(lambda leaf: leaf[part], targets), goal.objective)
        aimed = Goal(objective, goal.response, goal.roster)
        value, figure = aimed.measure(aimed.summarise(own.predictions), fold(key, part, step, 1))
        return value - own.costs.mean(), figure

    sound = where_rows(not_finite(seen), 0, seen)
    each = jax.tree.map(lambda leaf: leaf.reshape(len(parts), -1, *leaf.shape[1:]), sound)
    if goal.objective.simulates:  # One at a time, since each simulation fills its own memory.
        return jax.lax.map(lambda task: rate(*task), (each, parts, steps))
    return jax.vmap(rate)(each, parts, steps)
