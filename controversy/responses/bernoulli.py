"""A yes or no on each channel."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import gammaln

from controversy.errors import InputError, require_number
from controversy.responses import sampling
from controversy.responses.categorical import (
    DECLARE_LOGITS,
    LOWEST_PROBABILITY,
    choice_distance,
    choice_divergence,
    with_lapse,
)
from controversy.responses.independent import (
    MOST_OUTCOMES,
    Independent,
    Parameters,
    every_combination,
    first_row,
)
from controversy.roster import Output


class Bernoulli(Independent):
    """Each channel is a separate yes or no, with the predicted probability or, on a lapse, 1/2.

        p(yes) = (1 - lapse) * prediction + lapse / 2

    Args:
        lapse: The share of answers that ignore the stimulus.
        repeats: Answers to each trial from each subject.
        subjects: Subjects, who all follow the same model.

    Example:
        >>> round(float(cv.Recovery()(cv.Bernoulli(), {"a": [[0.8]], "b": [[0.2]]})), 3)
        0.8
    """

    lapse: float = 0.0

    def __check_init__(self) -> None:
        require_number("lapse", self.lapse, 0, 0.999)

    def check(self, prediction: np.ndarray, output: Output | None, name: str, start: int) -> None:
        if (
            output != "logits"
            and (row := first_row((prediction < 0) | (prediction > 1))) is not None
        ):
            raise InputError(
                f"Row {start + row} of {name} runs from {prediction[row].min():.4g} to "
                f"{prediction[row].max():.4g}, but probabilities lie between 0 and 1. "
                f"{DECLARE_LOGITS}"
            )

    def log_odds(self, prediction: Array, output: Output | None, classes: ArrayLike) -> Array:
        """Give the model's own log odds of a yes to some classes, without lapses."""
        return _log_odds(prediction[..., classes], output)

    def natural(self, prediction: Float[Array, "... channel"], output: Output | None) -> Parameters:
        both = with_lapse(_yes_no(_log_odds(prediction, output)), self.lapse, 2)
        return both[..., 0] - both[..., 1]

    def mean(self, parameters: Parameters) -> Float[Array, "... channel"]:
        return jax.nn.sigmoid(parameters)

    def divergence(self, truth: Parameters, rival: Parameters) -> Float[Array, "..."]:
        return self.measurements * choice_divergence(_yes_no(truth), _yes_no(rival)).sum(axis=-1)

    def bhattacharyya(self, first: Parameters, second: Parameters) -> Float[Array, "..."]:
        return self.measurements * choice_distance(_yes_no(first), _yes_no(second)).sum(axis=-1)

    def sample(self, parameters: Parameters, uniforms: Float[Array, "draw trial _"]) -> Array:
        yeses, log_ways = self._ways()
        yes, no = (jax.nn.log_sigmoid(sign * parameters)[..., None] for sign in (1, -1))
        cdf = jnp.cumsum(jax.nn.softmax(log_ways + yeses * yes + yeses[::-1] * no), axis=-1)
        return sampling.invert(cdf[..., :-1], uniforms)

    def outcomes(self, trials: int, channels: int) -> tuple[np.ndarray, np.ndarray] | None:
        answers = self.measurements
        if answers > 100 or trials * channels * math.log(answers + 1) > math.log(MOST_OUTCOMES):
            return None
        yeses, log_ways = self._ways()
        counts, log_probabilities = every_combination(
            yeses, log_ways - answers * math.log(2), trials * channels
        )
        return counts.reshape(-1, trials, channels), log_probabilities

    def _ways(self) -> tuple[np.ndarray, np.ndarray]:
        yeses = np.arange(self.measurements + 1)
        return yeses, gammaln(len(yeses)) - gammaln(yeses + 1) - gammaln(yeses[::-1] + 1)


def _log_odds(prediction: Array, output: Output | None) -> Array:
    if output == "logits":
        return prediction
    yes, no = (jnp.maximum(p, LOWEST_PROBABILITY) for p in (prediction, 1 - prediction))
    return jnp.log(yes) - jnp.log(no)


def _yes_no(log_odds: Array) -> Array:
    return jax.nn.log_sigmoid(jnp.stack([log_odds, -log_odds], axis=-1))
