"""`recover` against closed forms and plain simulations."""

import itertools

import numpy as np
import pytest
import truth
from scipy import stats

import controversy as cv


def test_confusion_accuracy_and_baseline_agree_with_raw_simulation():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(4, 7, 5)) * rng.gamma(2, 0.3, (1, 7, 1))
    found = cv.recover(cv.Ensemble(dict(zip("abcd", means, strict=True)), cv.Gaussian(1.2)), [1, 4])
    plain = truth.simulated_gaussian_recovery(means[:, [1, 4]], 1.2, rng, 100_000)
    np.testing.assert_allclose(found.confusion, plain, atol=0.008)
    assert found.accuracy == pytest.approx(np.diag(found.confusion).mean())
    every = [
        np.diag(truth.simulated_gaussian_recovery(means[:, list(rows)], 1.2, rng, 10_000)).mean()
        for rows in itertools.combinations(range(7), 2)
    ]
    assert found.baseline.accuracy == pytest.approx(np.mean(every), abs=0.007)
    for estimate in (found, found.baseline):
        assert np.abs(np.subtract(estimate.interval, estimate.accuracy)).max() <= 0.005
    assert found.table()[2]["picks a"] == found.confusion[2, 0]


def test_priors_weigh_the_accuracy_and_the_analysis():
    rates, priors = np.array([[[2.0], [7]], [[4], [5]], [[3], [9]]]), [6, 3, 1]
    found = cv.recover(cv.Ensemble(dict(zip("abc", rates, strict=True)), cv.Poisson(), priors))
    table = truth.poisson_table(rates)
    assert found.accuracy == pytest.approx(truth.recovery(table, priors), abs=0.002)
    assert found.pairwise == pytest.approx(truth.recovery(table, priors, "pairwise"), abs=0.002)
    assert found.information == pytest.approx(truth.information(table, priors), abs=0.003)


def test_intervals_cover_the_truth_95_times_in_100():
    gaps = np.random.default_rng(1).gamma(2, 0.5, 9)
    ensemble = cv.Ensemble({"a": 0 * gaps, "b": gaps}, cv.Gaussian(1.0))
    sets = np.array(list(itertools.combinations(gaps, 2)))
    exact = stats.norm.cdf(np.linalg.norm(sets, axis=1) / 2)
    found = [cv.recover(ensemble, [0, 1], seed=seed, precision=0.01) for seed in range(100)]
    for estimates, value in ((found, exact[0]), ([f.baseline for f in found], exact.mean())):
        assert sum(e.interval[0] <= value <= e.interval[1] for e in estimates) >= 88


def test_certainty_is_not_claimed_from_a_finite_simulation():
    found = cv.recover(cv.Ensemble({"a": [0.0], "b": [100.0]}, cv.Gaussian(1.0)))
    assert found.accuracy == pytest.approx(1)
    assert 0.995 < found.interval[0] < 1


def test_data_come_from_jittered_images_that_the_analysis_does_not_see():
    """The models differ only if the dot stays where it is: in 1 presentation of 9."""
    image = np.zeros((1, 5, 5, 1))
    image[0, 2, 2] = 1
    models = {"centre": lambda x: 100 * x[:, 2, 2], "blind": lambda x: 0 * x[:, 2, 2]}
    space = cv.Pixels(5, 1, cv.Presentation(jitter=1))
    found = [
        cv.recover(cv.Ensemble(models, cv.Gaussian(1.0)), image, space, seed=s, precision=0.05)
        for s in range(6)
    ]
    assert np.mean([each.accuracy for each in found]) == pytest.approx((1 + 1 / 9) / 2, abs=0.025)
