"""A choice of one class among several."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import gammaln

from controversy.errors import InputError, require_number
from controversy.responses import sampling
from controversy.responses.independent import (
    MOST_OUTCOMES,
    Independent,
    Parameters,
    every_combination,
    first_row,
)
from controversy.roster import Output

LOWEST_PROBABILITY = 1e-30
DECLARE_LOGITS = 'If these are logits, say so: output="logits", or --output logits.'


class Categorical(Independent):
    """The subject picks one class, with the predicted probabilities or, on a lapse, at random.

        p(class) = (1 - lapse) * prediction + lapse / classes

    Args:
        lapse: The share of answers that ignore the stimulus.
        repeats: Answers to each trial from each subject.
        subjects: Subjects, who all follow the same model.

    Example:
        >>> opposed = {"a": [[0.9, 0.1]], "b": [[0.1, 0.9]]}
        >>> round(float(cv.Recovery()(cv.Categorical(lapse=0.5), opposed)), 3)
        0.7
    """

    lapse: float = 0.0

    def __check_init__(self) -> None:
        require_number("lapse", self.lapse, 0, 0.999)

    def check(self, prediction: np.ndarray, output: Output | None, name: str, start: int) -> None:
        if prediction.shape[-1] < 2:
            raise InputError(
                f"{name} gives one number for each stimulus, but a categorical response needs one "
                "for each class. For yes-or-no answers use the bernoulli response."
            )
        if output == "logits":
            return
        totals = prediction.sum(axis=-1, keepdims=True, dtype=np.float64)
        if (row := first_row((prediction < 0) | (np.abs(totals - 1) > 5e-3))) is not None:
            raise InputError(
                f"Row {start + row} of {name} is not a set of probabilities: it sums to "
                f"{totals[row].flat[0]:.4g} and its lowest value is {prediction[row].min():.4g}. "
                f"Each row must be non-negative and sum to 1. {DECLARE_LOGITS}"
            )

    def log_odds(self, prediction: Array, output: Output | None, classes: ArrayLike) -> Array:
        """Give the model's own log odds of some classes against the rest, without lapses."""
        own = _log_probabilities(prediction, output)
        others = jnp.arange(own.shape[-1]) != jnp.asarray(classes)[:, None]
        return own[..., classes] - jax.nn.logsumexp(own[..., None, :], axis=-1, where=others)

    def natural(self, prediction: Float[Array, "... channel"], output: Output | None) -> Parameters:
        return with_lapse(_log_probabilities(prediction, output), self.lapse, prediction.shape[-1])

    def mean(self, parameters: Parameters) -> Float[Array, "... channel"]:
        return jax.nn.softmax(parameters)

    def divergence(self, truth: Parameters, rival: Parameters) -> Float[Array, "..."]:
        return self.measurements * choice_divergence(truth, rival)

    def bhattacharyya(self, first: Parameters, second: Parameters) -> Float[Array, "..."]:
        return self.measurements * choice_distance(first, second)

    def randomness(self, channels: int) -> int:
        return self.measurements

    def sample(self, parameters: Parameters, uniforms: Float[Array, "draw trial _"]) -> Array:
        """Give the class of each answer: with many classes, counts would be mostly zeros."""
        cdf = jnp.cumsum(self.mean(parameters), axis=-1)
        return sampling.invert((cdf[:, :-1] / cdf[:, -1:])[:, None], uniforms)

    def outcomes(self, trials: int, channels: int) -> tuple[np.ndarray, np.ndarray] | None:
        answers = self.measurements
        log_count = gammaln(channels + answers) - gammaln(channels) - gammaln(answers + 1)
        if answers > 100 or trials * log_count > math.log(MOST_OUTCOMES):
            return None
        options = np.array(list(itertools.combinations_with_replacement(range(channels), answers)))
        ties = [gammaln(np.bincount(option) + 1).sum() for option in options]
        log_probabilities = gammaln(answers + 1) - np.array(ties) - answers * math.log(channels)
        return every_combination(options, log_probabilities, trials)

    def data(self, outcomes: Array, truth: Parameters) -> Float[Array, "draw trial channel"]:
        return jax.nn.one_hot(outcomes, truth.shape[-1]).mean(axis=2)

    def log_ratios(
        self, outcomes: Array, truth: Parameters, members: Float[Array, "trial member channel"]
    ) -> Float[Array, "draw member"]:
        ratios = jnp.swapaxes(members - jax.nn.log_softmax(truth)[:, None], 1, 2)
        return ratios[jnp.arange(len(truth))[:, None], outcomes].sum(axis=(1, 2))


def _log_probabilities(prediction: Array, output: Output | None) -> Array:
    if output != "logits":
        prediction = jnp.log(jnp.maximum(prediction, LOWEST_PROBABILITY))
    return jax.nn.log_softmax(prediction)


def with_lapse(log_probability: Array, lapse: float, options: int) -> Array:
    if lapse == 0:
        return log_probability
    return jnp.logaddexp(log_probability + math.log1p(-lapse), math.log(lapse / options))


def choice_divergence(truth: Array, rival: Array) -> Array:
    """Give the KL divergence between log probabilities along the last axis."""
    return jnp.maximum(jnp.sum(jnp.exp(truth) * (truth - rival), axis=-1), 0)


def choice_distance(first: Array, second: Array) -> Array:
    """Give the Bhattacharyya distance between log probabilities along the last axis."""
    first, second = jnp.exp(first / 2), jnp.exp(second / 2)
    # Each form is accurate in float32 where the other is not.
    apart = jnp.sum((first - second) ** 2, axis=-1) / 2
    overlap = jnp.sum(first * second, axis=-1)
    near = -jnp.log1p(-jnp.minimum(apart, 0.6))
    return jnp.where(apart < 0.5, near, -jnp.log(jnp.maximum(overlap, LOWEST_PROBABILITY)))
