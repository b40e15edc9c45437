"""From a space's parameters to stimuli: near the user's own if they start there, and at a cost."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from controversy.errors import InputError, require_choice, require_number
from controversy.models.ensemble import blame
from controversy.problem.setup import Setup, as_stimuli
from controversy.seeds import Stream, key_from, rng_for
from controversy.spaces.image_space import ImageSpace
from controversy.spaces.presentation import to_8_bits
from controversy.spaces.protocol import compiled, runs

Numbers = Int[Array | np.ndarray, " stimulus"]
"""Each stimulus's place in the whole design."""

_FITTING_STEPS = 100


class Starts(NamedTuple):
    """The user's images, the parameters that come closest to each, and what those leave out."""

    images: Array
    parameters: PyTree
    residuals: Array


class Canvas(eqx.Module):
    """A space, with a design's starting images, its bound on leaving them, and its penalties."""

    space: Any
    starts: Starts | None = None
    within: float | None = None
    penalties: tuple[tuple[Callable[[Array, Array | None], Array], float], ...] = ()

    def initial(self, key: PRNGKeyArray, numbers: Numbers) -> PyTree:
        fresh = self.space.init(key, len(numbers))
        if self.starts is None:
            return fresh
        own = numbers % len(self.starts.images)
        return jax.tree.map(lambda at, by: at[own] + 0.02 * by, self.starts.parameters, fresh)

    def stimuli(self, parameters: PyTree, numbers: Numbers) -> Array:
        """Give the stimuli as they are saved."""
        return compiled(self.space, _saved)(self, parameters, numbers)

    def cost(self, stimuli: np.ndarray, numbers: Numbers) -> float:
        """Give the mean penalty of finished stimuli."""
        starts = (
            None if self.starts is None else self.starts.images[numbers % len(self.starts.images)]
        )
        return float(
            sum(weight * own(jnp.asarray(stimuli), starts).mean() for own, weight in self.penalties)
        )

    def show(
        self, parameters: PyTree, numbers: Numbers, keys: PRNGKeyArray
    ) -> tuple[Array, Float[Array, " stimulus"]]:
        """Give the stimuli as they reach the eye, and each one's penalty."""
        return compiled(self.space, _show)(self, parameters, numbers, keys)


def canvas_for(
    setup: Setup, start: Any, within: float | None, penalties: Mapping[Any, float] | None
) -> Canvas:
    space = setup.space
    if start is None and (within is not None or "distance" in (penalties or ())):
        raise InputError(
            "A distance from the start needs images to start from: start=, or --start."
        )
    if not isinstance(space, ImageSpace) and (
        start is not None or "variation" in (penalties or ())
    ):
        raise InputError("Starting images and total variation need a space of images.")
    if within is not None:
        require_number("within", within, 1 / 255, 1)
        if space.presentation.contrast:
            raise InputError("Images cannot keep both `contrast` and `within`. Drop one.")
    if not isinstance(penalties or {}, Mapping):
        raise InputError('Give each penalty a weight, as in penalties={"variation": 20}.')
    weighted = tuple(_penalty(setup, *item) for item in (penalties or {}).items())
    return Canvas(space, None if start is None else _starts(setup, start), within, weighted)


def _saved(canvas: Canvas, parameters: PyTree, numbers: Numbers) -> Array:
    stimuli, _ = _anchored(canvas, canvas.space.render(parameters), numbers)
    return (to_8_bits if isinstance(canvas.space, ImageSpace) else canvas.space.finish)(stimuli)


def _show(canvas: Canvas, parameters: PyTree, numbers: Numbers, keys: PRNGKeyArray) -> Any:
    return _present(canvas, canvas.space.render(parameters), numbers, keys)


@eqx.filter_jit
def _present(canvas: Canvas, rendered: Array, numbers: Numbers, keys: PRNGKeyArray) -> Any:
    stimuli, starts = _anchored(canvas, rendered, numbers)
    costs = [weight * penalty(stimuli, starts) for penalty, weight in canvas.penalties]
    shown = jax.vmap(canvas.space.present)(stimuli[:, None], keys)[:, 0]
    return shown, sum(costs, jnp.zeros(len(stimuli)))


def _anchored(canvas: Canvas, rendered: Array, numbers: Numbers) -> tuple[Array, Array | None]:
    """Frame images, with what the space could not render of each start, and within its bound."""
    if canvas.starts is None:
        frames = isinstance(canvas.space, ImageSpace)
        return canvas.space.presentation.frame(rendered) if frames else rendered, None
    own = numbers % len(canvas.starts.images)
    starts = canvas.starts.images[own]
    images = jnp.clip(rendered + canvas.starts.residuals[own], 0, 1)
    change = canvas.space.presentation.frame(images) - starts
    if canvas.within is not None:  # Rounding may add half a grey level.
        distance = jnp.sqrt(jnp.mean(change**2, axis=(1, 2, 3), keepdims=True) + 1e-12)
        change *= jnp.minimum(1, (canvas.within - 0.5 / 255) / distance)
    return starts + change, starts


def _variation(images: Array, _: Any) -> Array:
    down, across = (jnp.abs(jnp.diff(images, axis=axis)).mean(axis=(1, 2, 3)) for axis in (1, 2))
    return down + across


def _distance(images: Array, starts: Any) -> Array:
    return jnp.sqrt(jnp.mean((images - starts) ** 2, axis=(1, 2, 3)) + 1e-8)


def _penalty(setup: Setup, which: Any, weight: float) -> tuple[Any, float]:
    name = getattr(which, "__name__", str(which))
    require_number(f"The weight of the penalty {name}", weight, 0)
    if not callable(which):
        require_choice("penalty", which, ("variation", "distance"))
        return {"variation": _variation, "distance": _distance}[which], float(weight)
    assert setup.stimuli is not None
    with blame(name, "Penalty", "It must be a JAX function of a batch of stimuli."):
        costs = jax.jit(which)(setup.stimuli[np.array([0, 0, -1])])
        if np.shape(costs) != (3,) or not np.isfinite(costs).all():
            raise InputError("It must give one finite number for each stimulus.")
    return (lambda stimuli, _: which(stimuli)), float(weight)


def _starts(setup: Setup, given: Any) -> Starts:
    space, images = setup.space, as_stimuli(setup.space, given)
    pieces = []
    for first in range(0, len(images), setup.batch):
        some = jnp.asarray(images[first : first + setup.batch])
        if getattr(space, "encode", None) is not None:
            parameters = space.project(space.encode(some))
        else:
            parameters = _fit(space, some, key_from(rng_for(setup.seed, Stream.START)))
        pieces.append(Starts(some, parameters, some - space.render(parameters)))
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *pieces)


def _fit(space: Any, images: Array, key: PRNGKeyArray) -> PyTree:
    if runs(space) == "numpy":
        raise InputError("A black-box generator needs `encode` for a search to start from images.")
    optimiser = optax.adam(optax.cosine_decay_schedule(space.rate, _FITTING_STEPS))

    def step(
        space: Any, images: Array, parameters: PyTree, memory: PyTree
    ) -> tuple[PyTree, PyTree]:
        slope = jax.grad(lambda own: jnp.sum((space.render(own) - images) ** 2))(parameters)
        changes, memory = optimiser.update(slope, memory)
        return space.project(optax.apply_updates(parameters, changes)), memory

    parameters, advance = space.init(key, len(images)), compiled(space, step)
    memory = optimiser.init(parameters)
    for _ in range(_FITTING_STEPS):
        parameters, memory = advance(space, images, parameters, memory)
    return parameters
