"""Models with unknown parameters: averaged over a prior, or fitted to the worst case."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import truth
from scipy import optimize, special, stats

import controversy as cv

LINE = cv.Parametric(lambda p, x: p[0] + p[1] * x, [stats.norm(), stats.norm()])
POINTS = np.array([[-0.9], [-0.2], [0.3], [0.8]])


def parabola_against_line():
    return cv.Ensemble({"parabola": lambda x: x**2, "line": LINE}, cv.Gaussian(0.5))


@pytest.mark.parametrize(
    ("space", "search"),
    [
        (cv.Box(-1, 1), None),
        (cv.Box(-1, 1), cv.Gradient()),
        (cv.Bank(np.linspace(-1, 1, 21)[:, None], replace=True), None),
    ],
    ids=["evolution", "gradient", "exchange"],
)
def test_the_t_optimal_design_for_a_parabola_against_a_line(space, search):
    """Weights 1/4, 1/2, 1/4 on -1, 0, 1, where the best line misses by 1/2 (Chebyshev)."""
    objective = cv.Divergence(truth="parabola")
    design = cv.design(
        parabola_against_line(), space, objective, size=4, search=search, precision=0.1
    )
    np.testing.assert_allclose(np.sort(design.stimuli[:, 0]), [-1, 0, 0, 1], atol=0.02)
    assert design.value == pytest.approx(4 * 0.5**2 / (2 * 0.5**2), rel=2e-3)


def check_against(exact, ensemble, objective):
    rated = jax.value_and_grad(lambda x: cv.evaluate(ensemble, x, objective))
    value, gradient = rated(jnp.asarray(POINTS))
    assert value == pytest.approx(exact(POINTS), rel=2e-3)
    expected = truth.finite_differences(exact, POINTS)
    assert np.linalg.norm(gradient - expected) < 0.02 * np.linalg.norm(expected)


def test_t_optimality_is_the_residual_of_least_squares():
    def exact(x):
        return np.linalg.lstsq(np.hstack([x**0, x]), x**2)[1].item() / (2 * 0.5**2)

    check_against(exact, parabola_against_line(), cv.Divergence(truth="parabola"))


def poisson_kl(true, rival):
    return special.kl_div(true, rival).sum()


def bounded_minimum(function, bounds):
    options = {"ftol": 1e-15, "gtol": 1e-12}
    return optimize.minimize(function, np.mean(bounds, axis=1), bounds=bounds, options=options).fun


@pytest.mark.parametrize("parameters", ["mean", "min"])
def test_kl_optimality_with_both_models_parametric_and_a_binding_bound(parameters):
    heights, limits = np.array([4.0, 6.0, 9.0]), [(0.0, 3.0), (0.5, 2.0)]
    bump = cv.Parametric(lambda p, x: 1 + p[0] * jnp.exp(-3 * x**2), heights, bounds=[(3.0, 9.0)])
    ramp = cv.Parametric(lambda p, x: jnp.exp(p[0] + p[1] * x), bounds=limits)

    def exact(x):
        def kl(height, p):
            return poisson_kl(1 + height * np.exp(-3 * x**2), np.exp(p[0] + p[1] * x))

        if parameters == "min":
            return bounded_minimum(lambda p: kl(p[0], p[1:]), [(3.0, 9.0), *limits])
        return np.mean([bounded_minimum(lambda p, h=h: kl(h, p), limits) for h in heights])

    ensemble = cv.Ensemble({"bump": bump, "ramp": ramp}, cv.Poisson())
    check_against(exact, ensemble, cv.Divergence(truth="bump", parameters=parameters))


def test_a_rival_that_can_imitate_the_truth_is_reported_and_never_scored_zero():
    ensemble = cv.Ensemble({"ramp": lambda x: 2 * x + 1, "line": LINE}, cv.Gaussian(0.5))
    with pytest.raises(cv.InputError, match="line can imitate ramp"):
        cv.design(ensemble, cv.Bank(POINTS), cv.Divergence(), size=3)


def null_against_offset(draws):
    offset = cv.Parametric(lambda p, x: p[0] * x, stats.norm(0, 2), draws=draws)
    return cv.Ensemble({"null": lambda x: 0 * x, "offset": offset}, cv.Gaussian(1.0))


def marginal_table(x):
    """Along x the data are N(0, 1) under the null, and N(0, 1 + 4 |x|^2) under the offset."""
    grid = np.linspace(-25, 25, 50_001)
    return stats.norm.pdf(grid, 0, np.sqrt([[1], [1 + 4 * np.sum(x**2)]])) * 1e-3


@pytest.mark.parametrize(
    ("objective", "exact"),
    [(cv.InformationGain(2**17), truth.information), (cv.Recovery(draws=2**17), truth.recovery)],
    ids=["information", "recovery"],
)
def test_objectives_average_over_the_prior(objective, exact):
    rated = jax.value_and_grad(lambda x: cv.evaluate(null_against_offset(256), x, objective))
    value, gradient = rated(jnp.asarray(POINTS))
    assert value == pytest.approx(exact(marginal_table(POINTS)), abs=4e-3)
    expected = truth.finite_differences(lambda x: exact(marginal_table(x)), POINTS)
    np.testing.assert_allclose(gradient, expected, atol=6e-3)


def test_recovery_uses_fresh_parameters_and_not_the_few_that_a_search_saw():
    found = cv.recover(null_against_offset(2), space=cv.Bank(POINTS))
    assert found.accuracy == pytest.approx(truth.recovery(marginal_table(POINTS)), abs=0.007)
    assert found.information == pytest.approx(truth.information(marginal_table(POINTS)), abs=0.01)


def test_a_readout_on_stored_features_of_another_width():
    features = np.random.default_rng(0).normal(size=(6, 3))
    target = np.random.default_rng(1).normal(size=(6, 1))
    readout = cv.Parametric(
        lambda p, f: f @ p, stats.multivariate_normal(np.zeros(3)), features=features
    )
    ensemble = cv.Ensemble({"target": target, "readout": readout}, cv.Gaussian(1.0))
    value = cv.evaluate(ensemble, None, cv.Divergence(truth="target"))
    assert value == pytest.approx(np.linalg.lstsq(features, target)[1].item() / 2, rel=1e-4)
