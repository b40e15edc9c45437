"""Gradient ascent."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from controversy.errors import InputError, require_count, require_number
from controversy.search.protocol import State, not_finite, stack, where_rows
from controversy.seeds import fold


class Gradient(eqx.Module):
    """Follows the gradient, under a fresh presentation and fresh simulations at every step.

    A stimulus whose predictions or gradient are not finite starts again, and the others go on.
    After the first fifth of the steps it goes back by one instead, since the rate is falling.

    Args:
        optimiser: Any optax optimiser. By default Adam with short memories, which suits a
            gradient that jitter keeps changing, and a rate that falls to zero along a cosine.
        steps: The most steps in each stage. By default 200 for a part that stops at a target,
            and otherwise 150.
        rate: The default optimiser's first step size. By default the space's own.

    Example:
        >>> search = cv.Gradient(optax.sgd(0.1, momentum=0.9), steps=50)
    """

    optimiser: optax.GradientTransformation | None = None
    steps: int | None = None
    rate: float | None = None

    needs: ClassVar[str] = "gradient"

    def __check_init__(self) -> None:
        if self.steps is not None:
            require_count("steps", self.steps)
        if self.rate is not None:
            require_number("rate", self.rate, 1e-12)
        if self.optimiser is not None and (self.rate or not hasattr(self.optimiser, "update")):
            raise InputError(
                "Give either an optax optimiser, such as optax.adam(0.05), or a rate for the "
                "default one."
            )

    def batch(self, problem: Any) -> int:
        return problem.batch

    def init(self, problem: Any, part: int, start: PyTree | None) -> State:
        parameters = problem.start(part) if start is None else start
        first = stack([(parameters, np.int32(part), np.int32(0))])
        memory = (
            (_begin(self, problem.landscape, parameters), parameters),
            problem.landscape.remembered(*first),
        )
        return State.first(part, parameters, memory)

    def step(self, problem: Any, states: State) -> State:
        landscape, (memory, earlier) = problem.landscape, states.memory
        # Only a set that is larger than a batch has such a memory, and it is stepped alone.
        earlier = jax.tree.map(lambda leaf: leaf[0], earlier)
        *measured, earlier = landscape.gradient(
            states.parameters, states.part, states.step, earlier
        )
        states = _update((self, landscape), states._replace(memory=memory), *measured)
        return states._replace(
            memory=(states.memory, jax.tree.map(lambda leaf: leaf[None], earlier))
        )

    def limit(self, landscape: Any) -> int:
        return self.steps or (150 if landscape.target is None else 200)

    def transformation(self, landscape: Any) -> optax.GradientTransformationExtraArgs:
        rate = optax.cosine_decay_schedule(self.rate or landscape.space.rate, self.limit(landscape))
        default = optax.adam(rate, b1=0.6, b2=0.9, eps=1e-15)
        return optax.with_extra_args_support(self.optimiser or default)


@eqx.filter_jit
def _begin(search: Gradient, landscape: Any, parameters: PyTree) -> PyTree:
    return search.transformation(landscape).init(parameters)


@eqx.filter_jit(donate="all-except-first")
def _update(
    fixed: tuple[Gradient, Any], states: State, values: Array, figures: Array, slopes: PyTree
) -> State:
    search, landscape = fixed

    def update(state: State, value: Array, figure: Array, slope: PyTree, faulty: Array) -> State:
        def loss(parameters: PyTree) -> Array:
            batch = jax.tree.map(lambda leaf: leaf[None], (parameters, state.part, state.step))
            return -landscape(*batch)[0][0]

        descent = where_rows(faulty, 0, jax.tree.map(jnp.negative, slope))
        # The last three arguments serve optimisers with a line search, such as L-BFGS.
        changes, memory = search.transformation(landscape).update(
            descent, state.memory[0], state.parameters, value=-value, grad=descent, value_fn=loss
        )
        parameters = landscape.space.project(optax.apply_updates(state.parameters, changes))
        done = state.step + 1 >= search.limit(landscape)
        # The last step stays where it was measured.
        parameters = optax.tree.where(done, state.parameters, parameters)
        sound = where_rows(faulty, state.memory[1], state.parameters)
        parameters = where_rows(faulty, sound, parameters)
        return State(
            state.part, state.step + 1, parameters, value, figure[None], done, (memory, sound)
        )

    def restart(state: State, faulty: Array) -> PyTree:
        fresh = landscape.initial(fold(landscape.key, state.part, state.step, 2), state.part)
        return where_rows(faulty, fresh, state.parameters)

    faulty = jax.vmap(not_finite)(slopes)
    states = jax.vmap(update)(states, values, figures, slopes, faulty)
    faulty &= (5 * states.step <= search.limit(landscape))[:, None]
    parameters = jax.lax.cond(
        faulty.any(), lambda: jax.vmap(restart)(states, faulty), lambda: states.parameters
    )
    return states._replace(parameters=parameters)
