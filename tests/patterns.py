"""Experiments on features, from raw patterns in float64, with no code from the package."""

import itertools

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform


def related_features(seed, rows=60, widths=(6, 9, 4), own=0.7):
    """Give models of unequal width and scale that share part of their geometry."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(rows, 4))
    return {
        name: (index + 1)
        * (shared @ rng.normal(size=(4, width)) / 2 + own * rng.normal(size=(rows, width)))
        + index
        for index, (name, width) in enumerate(zip("abcdefgh", widths, strict=False))
    }


def scaled(features, distance="euclidean"):
    if distance == "correlation":
        rows = features - features.mean(axis=1, keepdims=True)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)
    centred = features - features.mean(axis=0)
    return centred / np.sqrt(np.mean(np.sum(centred**2, axis=1)))


def as_covariance(noise, channels):
    return np.asarray(noise) if np.ndim(noise) == 2 else np.eye(channels) * np.square(noise)


def measure(features, noise, channels, repeats, runs, rng):
    """Give [run, repeat, stimulus, channel] responses of channels that mix the features."""
    signal = features @ rng.normal(size=(runs, 1, features.shape[1], channels))
    root = np.linalg.cholesky(as_covariance(noise, channels))
    return signal + rng.normal(size=(runs, repeats, len(features), channels)) @ root.T


def rdms(data, distance, noise, pairs):
    first, second = pairs
    if distance == "correlation":
        z = stats.zscore(data.mean(axis=1), axis=2)
        return 1 - np.mean(z[:, first] * z[:, second], axis=2)
    if distance != "euclidean":
        data = data @ np.linalg.inv(np.linalg.cholesky(as_covariance(noise, data.shape[3]))).T
    gaps = data[:, :, first] - data[:, :, second]
    if distance != "crossvalidated":
        return np.mean(gaps.mean(axis=1) ** 2, axis=2)
    folds = itertools.combinations(range(data.shape[1]), 2)
    return np.mean([np.mean(gaps[:, a] * gaps[:, b], axis=2) for a, b in folds], axis=0)


def mapped(rdms, comparator):
    if comparator == "spearman":
        rdms = stats.rankdata(rdms, axis=1)
    if not comparator.endswith("cosine"):
        rdms = rdms - rdms.mean(axis=1, keepdims=True)
    if not comparator.startswith("whitened"):
        return rdms
    unit = np.eye(len(squareform(rdms[0])))
    contrasts = np.array([a - b for a, b in itertools.combinations(unit, 2)])
    return rdms @ np.linalg.inv(np.linalg.cholesky((contrasts @ contrasts.T) ** 2)).T


def rsa_scores(
    models,
    rows,
    noise,
    channels,
    runs,
    distance="crossvalidated",
    comparator="whitened_cosine",
    repeats=2,
    subjects=1,
    pairs=False,
):
    """Give [truth, run, model] scores, each times the length of its mapped data RDM."""
    rng, sets = np.random.default_rng(0), [scaled(own, distance)[rows] for own in models]
    listed = np.arange(len(rows)).reshape(-1, 2).T if pairs else np.triu_indices(len(rows), 1)
    predicted = np.array([squareform(pdist(own, "sqeuclidean"))[tuple(listed)] for own in sets])

    def subject(truth):
        return rdms(measure(truth, noise, channels, repeats, runs, rng), distance, noise, listed)

    measured = (np.mean([subject(truth) for _ in range(subjects)], axis=0) for truth in sets)
    directions = mapped(predicted, comparator)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.array([mapped(own, comparator) @ directions.T for own in measured])


def confusion(scores):
    return np.mean(scores.argmax(axis=2)[:, :, None] == np.arange(scores.shape[2]), axis=1)


def leave_one_out_error(features, data, penalty):
    """Refit ridge regression, with an intercept, without each stimulus in turn."""
    total = 0
    for left in range(len(features)):
        x, y = np.delete(features, left, axis=0), np.delete(data, left, axis=1)
        centred = x - x.mean(axis=0)
        solved = np.linalg.solve(centred.T @ centred + penalty * np.eye(x.shape[1]), centred.T)
        smoother = (features[left] - x.mean(axis=0)) @ solved + 1 / len(x)
        total += np.sum((data[:, left] - smoother @ y) ** 2, axis=1)
    return total
