"""Estimators and comparators against rsatoolbox, SciPy and definitions."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import pdist

import controversy as cv
from controversy.rsa.weights import non_negative

RNG = np.random.default_rng(0)
RUNS = RNG.normal(size=(9, 12)) + 0.7 * RNG.normal(size=(3, 9, 12)) + 5
COVARIANCE = np.cov(RNG.normal(size=(12, 40)))


@pytest.fixture
def toolbox():
    return pytest.importorskip("rsatoolbox", reason="needs the `dev` extra")


@pytest.mark.parametrize(
    ("distance", "method", "noise"),
    [
        ("euclidean", "euclidean", None),
        ("correlation", "correlation", None),
        ("mahalanobis", "mahalanobis", COVARIANCE),
        ("crossvalidated", "crossnobis", None),
        ("crossnobis", "crossnobis", COVARIANCE),
        ("crossvalidated", "crossnobis", np.linspace(0.5, 2, 12)),
    ],
)
def test_estimators_agree_with_rsatoolbox(toolbox, distance, method, noise):
    runs, stimuli = np.indices(RUNS.shape[:2]).reshape(2, -1)
    data = toolbox.data.Dataset(RUNS.reshape(-1, 12), obs_descriptors={"s": stimuli, "run": runs})
    options = {"cv_descriptor": "run"} if method == "crossnobis" else {}
    if noise is not None:
        options["noise"] = np.linalg.inv(noise if noise.ndim == 2 else np.diag(noise**2))
    expected = toolbox.rdm.calc_rdm(data, method, "s", **options).dissimilarities[0]
    np.testing.assert_allclose(cv.rsa.rdm(RUNS, distance, noise), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "name", ["cosine", "corr", "cosine_cov", "corr_cov", "spearman", "rho-a", "tau-a"]
)
def test_comparators_agree_with_rsatoolbox(toolbox, name, tied):
    rng = np.random.default_rng(1)
    first, second = (np.array([pdist(x) for x in rng.normal(size=(n, 11, 3))]) for n in (4, 3))
    if tied:
        first, second = first.round(1), second.round()
    expected = toolbox.rdm.compare(toolbox.rdm.RDMs(first), toolbox.rdm.RDMs(second), name)
    np.testing.assert_allclose(cv.rsa.compare(first, second, name), expected, atol=3e-5)


def test_cka_is_the_cosine_of_centred_gram_matrices():
    x, y = (RUNS[0, :, :width] - RUNS[0, :, :width].mean(axis=0) for width in (3, 12))
    expected = np.sum((x.T @ y) ** 2) / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
    assert cv.rsa.compare(cv.rsa.rdm(x), cv.rsa.rdm(y), "cka") == pytest.approx(expected, abs=1e-5)


def test_tau_a_on_a_large_rdm_agrees_with_scipy():
    first = np.random.default_rng(2).permutation(4950).astype(float)
    second = stats.rankdata(first + 2000 * np.random.default_rng(3).normal(size=4950))
    expected = stats.kendalltau(first, second).statistic
    assert cv.rsa.compare(first, second, "tau-a") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["pearson", "whitened-pearson", "spearman", "rho-a", "tau-a"])
def test_a_flat_rdm_correlates_with_nothing(name):
    assert cv.rsa.compare(np.full(6, 0.3), np.arange(6.0), name) == 0


@pytest.mark.parametrize("seed", range(4))
def test_non_negative_weights_agree_with_scipy(seed):
    x, y = np.split(np.random.default_rng(seed).normal(size=(20, 6)), [5], axis=1)
    expected = optimize.nnls(x, y[:, 0])[0]
    np.testing.assert_allclose(non_negative(x.T @ x, y.T @ x)[0], expected, atol=1e-4)
