"""Exact values by quadrature and enumeration, in float64, with no code from the package."""

import itertools

import numpy as np
from scipy import special, stats


def gaussian_table(means, covariance=1.0, repeats=1):
    """Give p(outcome | model) on a 2-D grid, for means [model, stimulus, channel]."""
    _, stimuli, channels = means.shape
    covariance = np.eye(channels) * covariance if np.ndim(covariance) < 2 else covariance
    noise = stats.multivariate_normal(cov=np.kron(np.eye(stimuli), covariance) / repeats)
    axis = np.linspace(-9, 11, 801)
    grid = np.stack(np.meshgrid(axis, axis + 0.0037), axis=-1).reshape(-1, 2)
    return np.stack([noise.pdf(grid - mean.ravel()) for mean in means]) * (axis[1] - axis[0]) ** 2


def _product(factors):
    """Multiply independent [model, outcome] tables."""
    table = np.ones((len(factors[0]), 1))
    for factor in factors:
        table = (table[:, :, None] * factor[:, None]).reshape(len(table), -1)
    return table


def poisson_table(rates, repeats=1, most=90):
    columns = repeats * rates.reshape(len(rates), -1).T
    return _product([stats.poisson.pmf(np.arange(most), column[:, None]) for column in columns])


def bernoulli_table(probabilities, lapse=0.0, repeats=1):
    columns = ((1 - lapse) * probabilities + lapse / 2).reshape(len(probabilities), -1).T
    return _product([stats.binom.pmf(np.arange(repeats + 1), repeats, p[:, None]) for p in columns])


def categorical_table(probabilities, lapse=0.0, repeats=1):
    classes = probabilities.shape[-1]
    mixed = (1 - lapse) * probabilities / probabilities.sum(-1, keepdims=True) + lapse / classes
    counts = [c for c in itertools.product(range(repeats + 1), repeat=classes) if sum(c) == repeats]
    return _product(
        [
            np.stack([stats.multinomial.pmf(counts, repeats, p) for p in stimulus])
            for stimulus in mixed.transpose(1, 0, 2)
        ]
    )


def _joint(table, priors):
    priors = np.ones(len(table)) if priors is None else np.asarray(priors, float)
    return table * (priors / priors.sum())[:, None]


def information(table, priors=None):
    joint = _joint(table, priors)
    return special.rel_entr(joint, np.outer(joint.sum(1), joint.sum(0)) + 1e-300).sum()


def recovery(table, priors=None, criterion="all"):
    joint = _joint(table, priors)
    reduce = np.all if criterion == "all" else np.mean
    return sum(
        own @ reduce(own > np.delete(joint, truth, axis=0) * (1 + 1e-9), axis=0)
        for truth, own in enumerate(joint)
    )


def divergences(table):
    return np.array([[special.rel_entr(p, q + 1e-300).sum() for q in table] for p in table])


def bhattacharyya_bound(table, priors=None):
    pairs = itertools.combinations(_joint(table, priors), 2)
    return sum(np.sqrt(p * q).sum() for p, q in pairs)


def finite_differences(function, at, step=1e-3):
    at = np.asarray(at, float)
    steps = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(function(at + h) - function(at - h)) / (2 * step) for h in steps], at.shape)


def simulated_gaussian_recovery(means, noise, rng, runs):
    """Add noise to raw data, and pick the nearest model."""
    flat = means.reshape(len(means), -1)
    confusion = np.zeros((len(flat), len(flat)))
    for truth, mean in enumerate(flat):
        data = mean + noise * rng.standard_normal((runs, flat.shape[1]))
        picks = np.argmin((flat**2).sum(axis=1) - 2 * data @ flat.T, axis=1)
        confusion[truth] = np.bincount(picks, minlength=len(flat)) / runs
    return confusion
