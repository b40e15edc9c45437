"""Each subject's RDM from measured patterns, where some may be missing."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from controversy.errors import InputError
from controversy.inference.data import Data, Subject
from controversy.inference.scores import totals
from controversy.noise import whitener
from controversy.rsa.distances import WHITENED


def as_dissimilarities(data: Data, distance: str, noise: Any) -> Data:
    """Turn measurements of single stimuli into those of every pair."""
    first, second = np.triu_indices(len(data.trials), 1)
    subjects, notes = [], list(data.notes)
    for own in data.subjects:
        if (gaps := np.isnan(own.values).any(axis=0)).any():
            notes.append(f"Subject {own.name}: {gaps.sum()} channels with gaps were left out.")
        if gaps.all():
            raise InputError(f"Every channel of subject {own.name} has gaps. Drop those rows.")
        rdm = _estimate(own, ~gaps, len(data.trials), distance, noise)
        known = np.flatnonzero(np.isfinite(rdm))
        subjects.append(Subject(own.name, known, rdm[known, None]))
    trials = np.hstack([data.trials[first], data.trials[second]])
    return dataclasses.replace(data, trials=trials, subjects=subjects, pairs=True, notes=notes)


def _estimate(
    subject: Subject, channels: np.ndarray, count: int, distance: str, noise: Any
) -> np.ndarray:
    values, seen = (
        subject.values[:, channels].astype(float),
        np.bincount(subject.trial, minlength=count),
    )
    if distance in WHITENED and np.ndim(noise):
        whitener(noise, len(channels))
        by = whitener(np.asarray(noise)[np.ix_(*[channels] * np.ndim(noise))])
        values = values @ by if by.ndim == 2 else values * by
    elif distance == "mahalanobis":
        values = values @ _from_residuals(subject, values, seen)
    if distance == "crossvalidated":
        return _across_runs(subject, values - values.mean(axis=0), count) / values.shape[1]
    means = totals(subject.trial, values, count) / np.where(seen, seen, np.nan)[:, None]
    if distance == "correlation":
        return pdist(means, "correlation")
    return pdist(means, "sqeuclidean") / values.shape[1]


def _from_residuals(subject: Subject, values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    from sklearn.covariance import ledoit_wolf

    if seen.max() < 2:
        raise InputError("The Mahalanobis distance needs repeats, or a given noise covariance.")
    means = totals(subject.trial, values, len(seen))[subject.trial] / seen[subject.trial, None]
    return whitener(ledoit_wolf((values - means)[seen[subject.trial] > 1], assume_centered=True)[0])


def _across_runs(subject: Subject, values: np.ndarray, count: int) -> np.ndarray:
    """Average products of differences, over the pairs of runs that have both stimuli."""
    run = subject.run
    if run is None:  # The nth measurement of each stimulus.
        order = np.argsort(subject.trial, kind="stable")
        run = np.empty_like(order)
        run[order] = np.arange(len(order)) - np.searchsorted(
            subject.trial[order], subject.trial[order]
        )
    runs = []
    for rows in run == np.unique(run)[:, None]:
        seen = np.bincount(subject.trial[rows], minlength=count)
        runs.append(
            (
                totals(subject.trial[rows], values[rows], count) / np.maximum(seen, 1)[:, None],
                seen > 0,
            )
        )
    total, weight = np.zeros((2, count, count))
    for (a, in_a), (b, in_b) in itertools.combinations(runs, 2):
        gram, both = a @ b.T, np.outer(in_a & in_b, in_a & in_b)
        total += both * (np.diag(gram) + np.diag(gram)[:, None] - gram - gram.T)
        weight += both
    if not weight.any():
        raise InputError(
            f"Subject {subject.name} has no stimulus in two runs, which a cross-validated distance "
            "needs. Give the runs, or use the euclidean or the correlation distance."
        )
    return squareform(total / np.where(weight, weight, np.nan), checks=False)
