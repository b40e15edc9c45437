"""Encoding models, with a ridge readout that is cross-validated in each subject."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from controversy.errors import InputError
from controversy.inference import scores
from controversy.inference.data import Data, Evidence, Member, Subject, models_in, variants

_FOLDS = 5
_FEWEST = 10
_PENALTIES = np.geomspace(1e-3, 1e4, 15)
"""For features of mean squared norm 1."""


def encoding(data: Data, members: Sequence[Member], rng: np.random.Generator) -> Evidence:
    """Predict each stimulus from the other folds. Penalty and layer are chosen inside those."""
    fold = rng.permutation(len(data.trials)) % _FOLDS
    reduced = [member._replace(table=_coordinates(member.table)) for member in members]
    predicted: list[Any] = []
    bounds: list[Any] = []
    chosen: list[list[str]] = [[] for _ in models_in(members)]
    for subject in data.subjects:
        _require_whole(subject)
        count = np.bincount(subject.trial, minlength=len(fold))
        means = (
            scores.totals(subject.trial, subject.values, len(fold)) / np.maximum(count, 1)[:, None]
        )
        own = np.zeros((len(chosen), *means.shape))
        spread = np.zeros((len(chosen), _FOLDS, means.shape[1]))
        for model, index in np.ndindex(len(chosen), _FOLDS):
            train, test = (count > 0) & (fold != index), fold == index
            fits = {
                name: [_ridge(m.table, means, train) for m in instances]
                for name, instances in variants(reduced, model).items()
            }
            name = max(fits, key=lambda name: np.mean([fit[0] for fit in fits[name]]))
            every = np.mean([fit[1] for fit in fits[name]], axis=0) - means[train].mean(axis=0)
            spread[model, index] = every.std(axis=0)
            own[model, test] = every[test] / np.where(
                spread[model, index] > 0, spread[model, index], np.inf
            )
            chosen[model].append(name)
        # All folds share a mean and a scale. A fold's own would run against its held-out responses.
        own = own * spread.mean(axis=1, keepdims=True) + means[count > 0].mean(axis=0)
        predicted.append(own[:, subject.trial])
        bounds.append(
            scores.ceilings(subject.trial, np.arange(len(subject.trial)), subject.values, None)
        )
    if repeated := all(own is not None for own in bounds):
        predicted = [np.concatenate(both) for both in zip(predicted, bounds, strict=True)]
    layers = [collections.Counter(own).most_common(1)[0][0] for own in chosen]
    fitted = [f"{layer}{', ' * bool(layer)}ridge" for layer in layers]
    scorers = scores.continuous(data, predicted)
    return Evidence(scorers, len(fold), "repeats" if repeated else None, None, fitted)


def _require_whole(subject: Subject) -> None:
    if (count := len(np.unique(subject.trial))) < _FEWEST:
        raise InputError(
            f"Subject {subject.name} has responses to {count} stimuli, but cross-validating a "
            f"readout takes at least {_FEWEST}."
        )
    if (gaps := np.isnan(subject.values).any(axis=0)).any():
        raise InputError(
            f"Channel {gaps.argmax()} of subject {subject.name} has gaps. A readout needs every "
            "channel in each measurement, so drop that channel or those measurements."
        )


def _coordinates(features: np.ndarray) -> np.ndarray:
    """Give no more columns than rows, with the same inner products up to one factor."""
    centred = features - features.mean(axis=0, dtype=float)
    centred /= np.sqrt(np.sum(centred**2) / len(centred)) or 1
    if centred.shape[1] <= len(centred):
        return centred
    values, axes = np.linalg.eigh(centred @ centred.T)
    return axes * np.sqrt(np.maximum(values, 0))


def _ridge(
    features: np.ndarray, responses: np.ndarray, train: np.ndarray
) -> tuple[float, np.ndarray]:
    """Give the leave-one-out score on the training rows, and predictions for all rows."""
    from sklearn.linear_model import RidgeCV

    fit = RidgeCV(_PENALTIES, alpha_per_target=True).fit(features[train], responses[train])
    inner = np.sum(fit.best_score_ / np.maximum(responses[train].var(axis=0), 1e-30))
    return float(inner), fit.predict(features).reshape(len(features), -1)
