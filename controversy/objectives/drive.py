"""Stimuli that one model expects to drive a neuron, and another to silence it (review, 4.4)."""

import itertools
from collections.abc import Iterable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from controversy.errors import InputError, require_count, require_number
from controversy.objectives.objective import Context, Objective, Scalar
from controversy.roster import Predictions, Roster
from controversy.statistic import Statistic, Sum


class Drive(Objective):
    """One model puts a neuron far above its usual response, while another puts it far below.

        score = Phi(min(zA, -zB))

    z is a model's prediction in SDs from its own mean over the reference; for counts, of the log
    rate. Each neuron gets two stimuli for each pair of models, one each way round.

    Args:
        neurons: Channels, by index.
        accept: The score to reach. The default asks for about 1 SD on each side.

    Example:
        >>> ramp = np.linspace(-1, 1, 9)
        >>> ensemble = cv.Ensemble({"up": ramp, "down": -ramp}, cv.Gaussian(1.0))
        >>> cv.design(ensemble, objective=cv.Drive([0])).indices.tolist()
        [8, 0]
    """

    neurons: tuple[int, ...] = eqx.field(static=True)
    accept: float

    label: ClassVar[str] = "controversiality"
    needs: ClassVar[tuple[str, ...]] = ("parameters",)
    simulates: ClassVar[bool] = False

    def __init__(self, neurons: int | Iterable[int], accept: float = 0.85):
        self.neurons = tuple(neurons) if isinstance(neurons, Iterable) else (neurons,)
        require_count("The number of neurons", len(self.neurons))
        require_number("accept", accept, 0, 1)
        self.accept = float(accept)

    def split(self, context: Context) -> list[Objective]:
        for neuron in self.neurons:
            require_count("A neuron's index", neuron, 0, context.width - 1)
        usual = context.natural(np.array(self.neurons)).astype(np.float64)
        means, spreads = usual.mean(axis=0), usual.std(axis=0)
        roster = context.roster
        for member, column in np.argwhere(spreads <= 1e-6 * np.abs(means)):
            raise InputError(
                f"{roster.names[roster.hypothesis[member]]} predicts the same for neuron "
                f"{self.neurons[column]} on the whole reference, so pick another neuron."
            )
        scales = np.stack([means, spreads]).astype(np.float32)
        return [
            DriveTarget(models, np.array(neuron), scales[:, :, column], self.accept)
            for (column, neuron), models in itertools.product(
                enumerate(self.neurons), np.argwhere(roster.rivals)
            )
        ]

    def value(self, stats: Array, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        raise InputError("Drive is measured against a reference, so it runs only in cv.design.")


class DriveTarget(Objective):
    """One stimulus's part of a `Drive`. Its value is the soft minimum of the two z-scores."""

    models: Int[np.ndarray | Array, "2"]
    neuron: Int[np.ndarray | Array, ""]
    scales: Float[np.ndarray | Array, "2 member"]
    accept: float

    label: ClassVar[str] = Drive.label
    needs: ClassVar[tuple[str, ...]] = Drive.needs
    simulates: ClassVar[bool] = False

    @property
    def target(self) -> float:
        return self.accept

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        return Sum(eqx.Partial(self._scores, response, roster))

    def value(self, stats: Array, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        # The hard minimum, with a gradient that moves both models at once.
        soft = -jax.nn.logsumexp(-2 * stats) / 2
        return jax.lax.stop_gradient(stats.min()) + (soft - jax.lax.stop_gradient(soft))

    def figure(self, stats: Array, value: Scalar) -> Scalar:
        return jax.scipy.special.ndtr(value)

    @property
    def hypotheses(self) -> tuple[int, ...]:
        return tuple(sorted(self.models.tolist()))

    def aim(self, roster: Roster) -> dict[str, Any]:
        drives, silences = (roster.names[index] for index in self.models.tolist())
        return {"neuron": int(self.neuron), "driven_in": drives, "silenced_in": silences}

    def _scores(self, response: Any, roster: Roster, predictions: Predictions) -> Array:
        own = response.parameters(predictions, roster)[:, :, self.neuron]
        shares = jnp.asarray(roster.generating)[:, self.models] * np.array([1, -1])
        return jnp.matmul((own - self.scales[0]) / self.scales[1], shares, precision="highest")
