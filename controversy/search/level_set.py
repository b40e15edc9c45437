"""Gradient ascent on one function while another keeps its value."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from controversy.errors import require_count, require_number
from controversy.search.protocol import State

_CORRECTIONS = 3
_MOMENTUM = 0.7
_COARSE = 4.0
"""Extra stride for smooth changes, which perceptual metrics barely notice."""

_DRIFT = 0.3
"""How far the held function may stray at first, as a share of its level."""


class LevelSet(eqx.Module):
    """Climbs along a level set, within 0 to 1, with no penalty and so no weight to tune.

    Each step follows the part of the gradient that the held function does not explain, with
    Adam's scaling. It is then projected, in the same scaling, onto the held function's linearised
    level set. The projection also undoes the drift that curvature left from the step before.

    Args:
        steps: How many to take. The stride shrinks whenever the held function strays, and its
            limit falls to zero along a cosine.
        rate: The longest stride, in units of the start's distance from the reference.

    Example:
        >>> search = cv.LevelSet(steps=500)
    """

    steps: int = 100
    rate: float = 4.0

    needs: ClassVar[str] = "level"

    def __check_init__(self) -> None:
        require_count("steps", self.steps)
        require_number("rate", self.rate, 1e-12)

    def batch(self, problem: Any) -> int:
        return problem.batch

    def init(self, problem: Any, part: int, start: PyTree | None) -> State:
        point = problem.start(part) if start is None else start
        still = np.zeros_like(point)
        return State.first(
            part,
            point,
            (still, still, np.float32(0), np.float32(self.rate / (8 if start is None else 100))),
        )

    def step(self, problem: Any, states: State) -> State:
        return _update(self, states, problem.slopes(states.parameters, states.part))


@eqx.filter_jit
@eqx.filter_vmap(in_axes=(None, 0, 0))
def _update(search: LevelSet, state: State, at: Any) -> State:
    x, (velocity, power, multiplier, stride) = state.parameters, state.memory
    held = jnp.nan_to_num(at.held_slope, posinf=0, neginf=0)
    slope = jnp.nan_to_num(at.slope, posinf=0, neginf=0)

    def ratio(top: Array, bottom: Array) -> Array:
        return jnp.sum(top) / (jnp.sum(bottom) + 1e-30)

    def allowed(number: Array) -> Array:
        """An inequality only ever pushes one way."""
        return jnp.where(at.one_sided, jnp.maximum(number, 0), number)

    def scaling(power: Array) -> Array:
        return jax.lax.rsqrt(power + 0.1 * power.mean() + 1e-30)

    pushed = slope - multiplier * held
    free = ~(((x <= 0) & (pushed < 0)) | ((x >= 1) & (pushed > 0)))
    weights = free * jnp.where(state.step > 0, scaling(power), 1) * held
    multiplier = allowed(ratio(weights * slope, weights * held))
    rest = slope - multiplier * held
    velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * rest
    power += (rest**2 - power) / jnp.minimum(state.step + 1, 3)
    left = optax.cosine_decay_schedule(1.0, search.steps)(state.step + 1)
    strayed = jnp.abs(allowed(at.excess)) > x.size * (_DRIFT * left + 1e-3)
    strayed |= at.one_sided & (at.value < state.value)
    stride = jnp.minimum(stride * jnp.where(strayed, 0.7, 1.2), search.rate * left)
    rate = at.unit * stride
    scale = scaling(power)
    move = scale * velocity
    move += _COARSE * left * _smoothed(move * free)
    wanted, back = x + rate * move, scale * held

    def correct(_: Any, amount: Array) -> Array:
        moved = wanted - amount * back
        excess = at.excess + jnp.sum(held * (jnp.clip(moved, 0, 1) - x))
        return allowed(amount + ratio(excess, held * back * (moved >= 0) * (moved <= 1)))

    amount = jax.lax.fori_loop(0, _CORRECTIONS, correct, jnp.zeros(()))
    moved = jnp.clip(wanted - amount * back, 0, 1)
    done = state.step + 1 >= search.steps
    memory = (velocity, power, multiplier, stride)
    return State(state.part, state.step + 1, moved, at.value, at.figure[None], done, memory)


def _smoothed(image: Array) -> Array:
    height, width, channels = image.shape
    coarse = jax.image.resize(image, (-(-height // 8), -(-width // 8), channels), "linear")
    return jax.image.resize(coarse, image.shape, "linear")
