"""Choosing the analysis that fits a response."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from controversy.encoding.choice import Choice
from controversy.encoding.geometry import Geometry
from controversy.encoding.linear import Linear
from controversy.errors import InputError
from controversy.inference import geometry, likelihood, ridge
from controversy.inference.data import Data, Evidence, Member
from controversy.inference.estimators import as_dissimilarities
from controversy.models.ensemble import Ensemble
from controversy.responses.bernoulli import Bernoulli
from controversy.responses.categorical import Categorical
from controversy.responses.gaussian import Gaussian
from controversy.responses.poisson import Poisson
from controversy.roster import Roster
from controversy.statistic import summarise_all

_PRIOR_DRAWS = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Models:
    """An ensemble's predictions for every stimulus that may have been shown.

    Attributes:
        classes: The only classes that subjects were offered, if not all.
    """

    ensemble: Ensemble
    tables: Sequence[np.ndarray]
    classes: Sequence[int] | None = None

    @property
    def response(self) -> Any:
        return self.ensemble.response

    def evidence(self, data: Data, fit: bool, rng: np.random.Generator) -> Evidence:
        response, roster = self.response, self.ensemble.roster(rng, _PRIOR_DRAWS)
        if isinstance(response, Geometry | Linear) and roster.parametric:
            raise InputError("This response takes fixed features. Give values as cv.Instances.")
        if isinstance(response, Geometry):
            pairs = (
                data if data.pairs else as_dissimilarities(data, response.distance, response.noise)
            )
            return geometry.rsa(pairs, self._members(roster, self.tables), response, rng)
        shown = [table[data.trials.ravel()] for table in self.tables]
        if isinstance(response, Linear):
            flat = [np.reshape(own, (len(own), -1)) for own in shown]
            return ridge.encoding(data, self._members(roster, flat), rng)
        each = np.moveaxis(np.asarray(self._parameters(roster, shown), float), 1, 0)
        members = self._members(
            roster, each[..., slice(None) if self.classes is None else self.classes]
        )
        for own in data.subjects:
            if own.values.shape[1] != members[0].table.shape[1]:
                raise InputError(
                    f"Subject {own.name} has {own.values.shape[1]} channels, but the models "
                    "predict "
                    f"{members[0].table.shape[1]}. If they give features, use the linear or the "
                    "geometry response."
                )
        if isinstance(response, Gaussian):
            return likelihood.levels(data, members, response.whitener)
        if isinstance(response, Poisson):
            return likelihood.counts(data, members)
        lapse = None if fit else response.lapse
        return likelihood.picks(data, members, isinstance(response, Bernoulli), lapse)

    def _parameters(self, roster: Roster, shown: Sequence[np.ndarray]) -> Any:
        """Give `[trial, member, channel]` means or, for picks, logits without lapses."""
        response = self.response
        if isinstance(response, Choice):
            return summarise_all(
                response.over_trials(roster, jnp.asarray, False), shown, response.slots
            )
        if isinstance(response, Categorical | Bernoulli):
            return dataclasses.replace(response, lapse=0.0).parameters(shown, roster)
        if isinstance(response, Gaussian | Poisson):
            return Gaussian(1.0).parameters(shown, roster)
        raise InputError(f"`compare` has no analysis for the response {type(response).__name__}.")

    def _members(self, roster: Roster, tables: Any) -> list[Member]:
        """Name each member's variant: its layer, and any draw of its parameters."""
        named = []
        for entry, source in zip(self.ensemble.entries, roster.sources, strict=True):
            own = entry.name.removeprefix(self.ensemble.names[entry.hypothesis])
            layer = f"layer {own.rpartition('@')[2].partition('[')[0]}" if entry.layer else ""
            draws = [] if source.readout is None else np.asarray(source.readout.draws).tolist()
            abouts = [
                f"{layer} parameters {', '.join(f'{v:.4g}' for v in d)}".strip() for d in draws
            ]
            named += [(entry, about) for about in abouts or [layer]]
        return [
            Member(entry.hypothesis, about, table, entry.output == "rdm")
            for (entry, about), table in zip(named, tables, strict=True)
        ]
