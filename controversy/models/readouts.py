"""Readouts that are fitted to pilot data before a design, so that features predict channels."""

import dataclasses
import functools
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from controversy.errors import InputError

Kind = Literal["ridge", "separable", "poisson", "softmax"]
_PENALTIES = 10.0 ** np.arange(4, -4.5, -0.5)
"""For features of mean squared norm 1, so that a penalty of 1 expects a signal of about 1."""

_STEPS = 200


class Fitted(eqx.Module):
    """An affine map of features, before any link function.

    Attributes:
        masks: For a separable readout, each channel's weights over positions.
    """

    kind: Kind
    centre: Float[Array, "position feature"]
    weights: Float[Array, "feature channel"]
    bias: Float[Array, " channel"]
    masks: Float[Array, "position channel"] | None = None

    @property
    def about(self) -> str:
        return f"{self.kind} readout"

    def linear(self, features: ArrayLike) -> Float[Array, "stimulus channel"]:
        centred = jnp.reshape(features, (-1, *self.centre.shape)) - self.centre
        each = jnp.einsum("spf,fc->spc", centred, self.weights, precision="highest")
        return self.bias + (
            each[:, 0] if self.masks is None else jnp.sum(each * self.masks, axis=1)
        )

    def __call__(self, features: Any) -> Float[Array, "stimulus channel"]:
        drive = self.linear(features)
        # Softplus grows no faster than the features do, so a search cannot ask for absurd rates.
        return jax.nn.softplus(drive) if self.kind == "poisson" else drive


def fit(
    kind: Kind,
    features: Float[np.ndarray, "stimulus position feature"],
    responses: Float[np.ndarray, "stimulus channel"],
    count: int,
    rng: np.random.Generator,
) -> list[Fitted]:
    """Fit one readout, or several to Bayesian-bootstrap weightings of the stimuli.

    The penalty is chosen by cross-validation: leave-one-out for ridge, and otherwise over three
    folds. Each channel has its own, but for a softmax.
    """
    centre = features.mean(axis=0)
    scale = np.sqrt(np.mean(np.sum((features - centre) ** 2, axis=2)))
    if not scale > 1e-7 * np.abs(centre).max():
        raise InputError(
            "Its features are the same for every pilot stimulus, so nothing can be fitted."
        )
    inputs, axes = (features - centre) / scale, None
    if inputs.shape[1] == 1:  # The best weights lie in the span of the stimuli.
        axes = np.linalg.svd(inputs[:, 0], full_matrices=False)[2].T
        inputs = inputs @ axes
    weightings = (
        rng.exponential(size=(count, len(inputs))) if count > 1 else np.ones((1, len(inputs)))
    )
    found = (_ridge if kind == "ridge" else _descend)(kind, inputs, responses, weightings, rng)
    return [
        dataclasses.replace(
            own,
            centre=jnp.asarray(centre, float),
            weights=jnp.asarray(
                (own.weights if axes is None else axes @ own.weights) / scale, float
            ),
        )
        for own in found
    ]


def _ridge(
    kind: Kind, inputs: np.ndarray, responses: np.ndarray, weightings: np.ndarray, _: Any
) -> list[Fitted]:
    from sklearn.linear_model import Ridge, RidgeCV

    search = RidgeCV(np.geomspace(1e-4, 1e4, 33), alpha_per_target=True)
    penalty = search.fit(inputs[:, 0], responses).alpha_
    fits = [Ridge(penalty, solver="svd").fit(inputs[:, 0], responses, own) for own in weightings]
    return [
        Fitted(kind, jnp.zeros(()), jnp.atleast_2d(own.coef_).T, jnp.asarray(own.intercept_, float))
        for own in fits
    ]


def _descend(
    kind: Kind,
    inputs: np.ndarray,
    responses: np.ndarray,
    weightings: np.ndarray,
    rng: np.random.Generator,
) -> list[Fitted]:
    # Each channel gets its own unit, so that one list of penalties suits them all.
    units = responses.std(axis=0) if kind == "separable" else np.ones(responses.shape[1])
    units = responses.mean(axis=0) ** 0.5 + 0.1 if kind == "poisson" else units
    data = jax.tree.map(lambda array: jnp.asarray(array, float), (inputs, responses, units))
    solve: Any = functools.partial(_solve, kind, *data)
    folds = rng.permutation(len(inputs)) % 3 == np.arange(3)[:, None]
    errors: list[Any] = []
    for penalty in _PENALTIES:
        each = np.full(len(units), penalty)
        errors.append(sum(fold @ np.asarray(solve(1.0 - fold, each)[1]) for fold in folds))
        if penalty < 1 and np.all(np.argmin(errors, axis=0) < len(errors) - 3):
            break
    best = np.broadcast_to(
        _PENALTIES[np.argmin(np.nan_to_num(errors, nan=np.inf), axis=0)], units.shape
    )
    return [solve(weighting, best)[0] for weighting in weightings]


@eqx.filter_jit
def _solve(
    kind: Kind, inputs: Array, responses: Array, units: Array, weighting: Array, penalty: Array
) -> tuple[Fitted, Array]:
    """Minimise the penalised negative log likelihood, and give each stimulus's own."""
    count, positions, width = inputs.shape
    mean = weighting @ responses / weighting.sum()
    usual = {"poisson": mean + jnp.log(-jnp.expm1(-mean - 1e-6)), "softmax": jnp.log(mean + 1e-6)}
    # The steps are scaled by the curvature that each weight would have by itself.
    power = jnp.sum(inputs**2, axis=(0, 1))[:, None]
    step = jax.lax.rsqrt(power + penalty)

    def readout(free: tuple[Array, ...]) -> Fitted:
        weights, bias, places = free
        masks = places * jax.lax.rsqrt(jnp.sum(places**2, axis=0)) if positions > 1 else None
        bias = usual.get(kind, mean) + units * bias / count**0.5
        return Fitted(kind, jnp.zeros(inputs.shape[1:]), units * step * weights, bias, masks)

    def misfits(free: tuple[Array, ...]) -> Float[Array, "stimulus channel"]:
        drive = readout(free).linear(inputs)
        if kind == "poisson":
            rate = jax.nn.softplus(drive) + 1e-9
            return rate - responses - responses * jnp.log(rate / jnp.maximum(responses, 1e-9))
        if kind == "softmax":
            return optax.softmax_cross_entropy(drive, responses)[:, None]
        return ((drive - responses) / units) ** 2 / 2

    def loss(free: tuple[Array, ...]) -> Array:
        return jnp.sum(weighting @ misfits(free)) + jnp.sum(penalty * (step * free[0]) ** 2) / 2

    optimiser = optax.lbfgs()

    def advance(state: Any) -> Any:
        free, memory, steps, _ = state
        value, slope = optax.value_and_grad_from_state(loss)(free, state=memory)
        changes, memory = optimiser.update(
            slope, memory, free, value=value, grad=slope, value_fn=loss
        )
        gaining = optax.tree.get(memory, "value") < value * (1 - 1e-6)
        return optax.apply_updates(free, changes), memory, steps + 1, gaining

    channels = len(units)
    start = (jnp.zeros((width, channels)), jnp.zeros(channels), jnp.ones((positions, channels)))
    state = (start, optimiser.init(start), 0, True)
    free = jax.lax.while_loop(lambda s: s[3] & (s[2] < _STEPS), advance, state)[0]
    return readout(free), misfits(free)
