"""Choices among the stimuli of a trial: the better of two, or the odd one of three."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from controversy.encoding.embedding import Embedding, embed_features, embed_rdm
from controversy.encoding.products import OverPatterns, Patterns
from controversy.errors import InputError, require_count, require_number
from controversy.responses.categorical import Categorical
from controversy.responses.protocol import Reference, Simulation
from controversy.roster import Predictions, Roster
from controversy.statistic import Statistic, Trials, Weights

Logits = Float[Array, "trial member option"]
LOWEST_SCORE = -1e6
"""Stands for the log probability of what a model holds impossible."""


class Choice(eqx.Module):
    """The subject picks one stimulus of each trial or, on a lapse, any.

        pairs:     p(i) = softmax(score(i) / temperature)
        triplets:  p(i is the odd one) = softmax(-distance(j, k)^2 / temperature)

    A score is a model's one number for a stimulus, such as a sentence's log probability. Distances
    are between features that are scaled to mean squared norm 1 over the reference, as in
    `Geometry`. An RDM is scaled likewise, to a mean of 2. Source: the review's section 4.1.

    Args:
        options: 2 for pairs or 3 for triplets. By default 2 if the models give one number for each
            stimulus, and otherwise 3.
        temperature: The difference that makes one answer e times as likely as another.
        lapse: The share of answers that ignore the stimuli.
        repeats: Answers to each trial from each subject.
        subjects: Subjects, who all follow the same model.

    Example:
        >>> ensemble = cv.Ensemble({"a": [0.0, 9.0], "b": [9.0, 0.0]}, cv.Choice(lapse=0.2))
        >>> round(cv.recover(ensemble, [0, 1]).accuracy, 2)
        0.9
    """

    options: int | None = None
    temperature: float = 1.0
    lapse: float = 0.05
    _: dataclasses.KW_ONLY
    repeats: int = 1
    subjects: int = 1

    takes_impossible: ClassVar[bool] = True

    def __check_init__(self) -> None:
        if self.options is not None:
            require_count("options", self.options, 2, 3)
        require_number("temperature", self.temperature, 1e-6)
        self.answers  # noqa: B018

    @property
    def slots(self) -> int:
        return self.options or 2

    @property
    def reads_features(self) -> bool:
        return self.options != 2

    takes_rdms = reads_features

    @property
    def answers(self) -> Categorical:
        """The response to one trial, given its logits."""
        return Categorical(self.lapse, repeats=self.repeats, subjects=self.subjects)

    def bind(self, reference: Reference) -> tuple[Self, list[Any]]:
        each = list(reference.each())
        widths = {name: table[0].size for name, _, table in each}
        narrow, wide = (end(widths, key=widths.__getitem__) for end in (min, max))
        options = self.options or (2 if widths[narrow] == 1 else 3)
        if options == 2 and widths[wide] > 1:
            raise InputError(
                f"A choice between two needs one score for each stimulus, but {wide} gives "
                f"{widths[wide]} numbers. For the odd one of three, set options=3, or --options 3."
            )
        for name, _, table in each:
            if options == 3 and np.min(table) == -np.inf:
                raise InputError(f"{name} has a feature of minus infinity. Drop that stimulus.")
        views = [
            Embedding(jnp.asarray(np.median(np.maximum(t, LOWEST_SCORE)), float), jnp.ones(()))
            if options == 2
            else (embed_rdm if output == "rdm" else embed_features)(name, t)
            for name, output, t in each
        ]
        return dataclasses.replace(self, options=options), views

    def over_trials(
        self, roster: Roster, term: Callable[[Logits], Array], total: bool
    ) -> Statistic:
        """Give the statistic of a function of each trial's logits: summed, or for each trial."""
        if self.options is None:
            raise InputError("Say how many stimuli a trial has: cv.Choice(2) or cv.Choice(3).")
        source = _Scores(roster) if self.options == 2 else _Distances(roster)
        kind = (_Summed if self.options == 2 else _SummedPooled) if total else _Each
        return kind(source, self.temperature, term)

    def natural(self, logits: Logits) -> Logits:
        return self.answers.natural(logits, "logits")

    def statistic(self, roster: Roster) -> Statistic:
        return self.over_trials(roster, self.natural, total=False)

    def simulate(self, stats: Logits, roster: Roster, key: PRNGKeyArray, draws: int) -> Simulation:
        return self.answers.simulate(stats, roster, key, draws)

    def distances(self, roster: Roster, logits: Logits) -> Float[Array, "trial pair"]:
        """Give each trial's Bhattacharyya distances between rivals."""
        # Option by option: on a CPU, XLA is several times slower over so short an axis.
        options = jnp.unstack(logits, axis=2)
        top = functools.reduce(jnp.maximum, options)
        odds = [jnp.exp(own - top) for own in options]
        scale, (first, second) = (1 - self.lapse) / sum(odds), roster.rival_members
        roots = [jnp.sqrt(own * scale + (self.lapse / len(odds) + 1e-30)) for own in odds]
        overlap = sum(own[:, first] * own[:, second] for own in roots)
        return self.answers.measurements * jnp.maximum(-jnp.log(overlap), 0)

    def joint_bhattacharyya(self, roster: Roster) -> Statistic:
        return self.over_trials(roster, eqx.Partial(self.distances, roster), total=True)

    def joint_divergences(self, roster: Roster, free_truth: bool, free_rival: bool) -> Statistic:
        return self.over_trials(roster, self._divergences, total=True)

    def _divergences(self, logits: Logits) -> Float[Array, "trial member member"]:
        natural = self.natural(logits)
        return self.answers.divergence(natural[:, :, None], natural[:, None])


class _Scores(eqx.Module):
    roster: Roster

    def rows(self, predictions: Predictions) -> Float[Array, "stimulus member"]:
        each = []
        for source, prediction in zip(self.roster.sources, predictions, strict=True):
            own = jnp.maximum(source.expand(prediction)[:, :, 0].astype(float), LOWEST_SCORE)
            each.append(own if source.view is None else source.view(own))
        return jnp.hstack(each)

    def utilities(self, rows: Array, trials: Int[Array, "trial 2"]) -> Logits:
        return jnp.swapaxes(rows[trials], 1, 2)


class _Distances(OverPatterns):
    def utilities(self, rows: Patterns, trials: Int[Array, "trial 3"]) -> Logits:
        others = trials[:, np.array([1, 0, 0])], trials[:, np.array([2, 2, 1])]
        squared = rows.norms[others[0]] + rows.norms[others[1]] - 2 * rows.paired(*others)
        return -jnp.swapaxes(squared, 1, 2)


class _Each(eqx.Module):
    """A term for each trial. An empty place has equal logits, which say nothing."""

    source: Any
    temperature: float
    term: Callable[[Logits], Array]

    def rows(self, predictions: Predictions) -> PyTree:
        return self.source.rows(predictions)

    def summarise(self, rows: PyTree, trials: Trials, weights: Weights) -> Array:
        logits = self.source.utilities(rows, trials) / self.temperature
        return self.term(logits * weights[:, None, None])


class _Summed(_Each):
    """The total over trials, so that a swap costs one trial and no list of trials is made."""

    def summarise(self, rows: PyTree, trials: Trials, weights: Weights) -> Array:
        each = super().summarise(rows, trials, jnp.ones(len(trials)))
        return jnp.tensordot(weights, each, 1, precision="highest")

    def swap(self, rows: PyTree, trials: Trials, weights: Weights, place: Any, row: Array) -> Array:
        others = self.summarise(rows, trials, weights.at[place[0]].set(0))
        new = jnp.where(jnp.arange(trials.shape[1]) == place[1], row, trials[place[0]])
        return others + self.summarise(rows, new[None], weights[place[0], None])

    def work(self, stimuli: int) -> float:
        return 30 * len(self.source.roster.hypothesis) ** 2


class _SummedPooled(_Summed):
    def pooled(self, rows: Patterns) -> Patterns:
        return rows.tabulated()
