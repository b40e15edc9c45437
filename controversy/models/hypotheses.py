"""Hypotheses that are more than one fixed model."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from controversy.errors import InputError, require_count
from controversy.models.model import require_output
from controversy.roster import Output, Readout


class Instances:
    """One hypothesis with several equally likely instances, such as training seeds.

    The last few are held out: no search sees them, and the reported recovery generates its data
    from them alone. So it says how a design fares when the truth is a new instance.

    Args:
        held_out: How many. By default a third, and at least one of two or more.

    Example:
        >>> cv.Instances(*np.zeros((6, 5, 2))).held_out
        2
    """

    def __init__(self, *models: Any, held_out: int | None = None):
        if not models:
            raise InputError("Instances needs at least one model.")
        self.models = models
        self.held_out = (len(models) + 1) // 3 if held_out is None else held_out
        require_count("held_out", self.held_out, 0, len(models) - 1)


class Layers:
    """One hypothesis with several layers, of which the one that fits the data best counts.

    Each is equally likely to be the true one. Give them by name, or in order.

    Example:
        >>> list(cv.Layers(early=np.zeros((5, 2)), late=np.ones((5, 3))).models)
        ['early', 'late']
    """

    def __init__(self, /, *models: Any, **named: Any):
        self.models = {str(index): model for index, model in enumerate(models)} | named
        if not self.models:
            raise InputError("Layers needs at least one model.")


def members(hypotheses: Iterable[Any]) -> Iterator[Any]:
    """Give every model inside any instances and layers."""
    for own in hypotheses:
        if isinstance(own, Layers | Instances):
            yield from members(own.models.values() if isinstance(own, Layers) else own.models)
        else:
            yield own


def each_model(change: Callable[[Any], Any], hypothesis: Any) -> Any:
    """Apply a function to every model inside any instances and layers."""
    if isinstance(hypothesis, Layers):
        return Layers(**{name: each_model(change, own) for name, own in hypothesis.models.items()})
    if isinstance(hypothesis, Instances):
        changed = (each_model(change, own) for own in hypothesis.models)
        return Instances(*changed, held_out=hypothesis.held_out)
    return change(hypothesis)


@dataclasses.dataclass(frozen=True, eq=False)
class Parametric:
    """A hypothesis whose parameters are not known.

    `InformationGain` and `Recovery` average over the prior. `Divergence` can also fit the
    parameters, within the bounds, to make the models as alike as they can be.

    Args:
        function: In JAX, from a vector of parameters and a batch of stimuli to predictions.
        prior: A frozen `scipy.stats` distribution, a list with one for each parameter, or an array
            `[draw, parameter]` of equally likely values. By default, uniform within the bounds.
        bounds: A (low, high) pair for each parameter. By default, the support of a list of
            distributions, and otherwise none.
        features: A model or array whose output `function` takes in place of the stimuli.
        output: What the predictions are.
        draws: How many values stand for the prior during a search.

    Example:
        >>> line = cv.Parametric(lambda p, x: p[0] + p[1] * x, bounds=[(-1, 1), (0, 2)])
        >>> line.readout(seed=0).draws.shape
        (32, 2)
    """

    function: Callable[[Array, Array], Array]
    prior: Any = None
    _: dataclasses.KW_ONLY
    bounds: Sequence[tuple[float, float]] | ArrayLike | None = None
    features: Any = None
    output: Output | None = None
    draws: int = 32

    def __post_init__(self) -> None:
        require_output(self.output)
        require_count("draws", self.draws, most=4096)
        self.readout(seed=0)

    def readout(self, seed: int, at_least: int = 0) -> Readout:
        """Draw afresh from the prior."""
        from scipy import stats

        rng = np.random.default_rng(seed)
        limits = None if self.bounds is None else _limits(self.bounds)
        prior = [self.prior] if hasattr(self.prior, "ppf") else self.prior
        if prior is None:
            if limits is None or not np.isfinite(limits).all():
                raise InputError("A Parametric model needs a prior, or finite bounds.")
            prior = [stats.uniform(low, high - low) for low, high in limits]
        count = max(self.draws, at_least)
        if hasattr(prior, "rvs"):
            draws = np.reshape(prior.rvs(size=count, random_state=rng), (count, -1))
        elif hasattr(prior[0], "ppf"):
            cube = stats.qmc.Halton(len(prior), seed=rng).random(count)
            draws = np.stack([each.ppf(u) for each, u in zip(prior, cube.T, strict=True)], axis=1)
            limits = np.array([each.support() for each in prior]) if limits is None else limits
        else:
            draws = np.reshape(np.asarray(prior, float), (len(prior), -1))
        if limits is None:
            limits = np.tile([-np.inf, np.inf], (draws.shape[1], 1))
        if len(limits) != draws.shape[1] or not np.isfinite(draws).all():
            raise InputError(
                f"The prior gives {draws.shape[1]} parameters and there are {len(limits)} bounds. "
                "The two must agree, and every draw must be finite."
            )
        arrays = (jnp.asarray(values, float) for values in (np.clip(draws, *limits.T), *limits.T))
        return Readout(self.function, *arrays)


def _limits(bounds: Any) -> np.ndarray:
    limits = np.atleast_2d(np.asarray(bounds, float))
    if limits.shape != (len(limits), 2) or not np.all(limits[:, 0] < limits[:, 1]):
        raise InputError(f"bounds must list (low, high) pairs with low below high, not {bounds!r}.")
    return limits
