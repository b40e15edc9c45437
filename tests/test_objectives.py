"""Every objective, under every response, against exact values and their finite differences."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import truth
from scipy import stats

import controversy as cv

rng = np.random.default_rng(0)
COVARIANCE = np.array([[1.0, 0.6], [0.6, 2.0]])
PRIORS = (0.5, 0.3, 0.2)
DRAWS = 2**15


def case(response, table, predictions, **settings):
    return response, functools.partial(table, **settings), predictions


# Predictions are [model, stimulus, channel]. The "sampled" cases have too many outcomes to list.
CASES = {
    "gaussian": case(
        cv.Gaussian(1.5, repeats=2),
        truth.gaussian_table,
        rng.uniform(0, 3, (3, 2, 1)),
        covariance=2.25,
        repeats=2,
    ),
    "gaussian covariance": case(
        cv.Gaussian(COVARIANCE),
        truth.gaussian_table,
        rng.uniform(0, 3, (3, 1, 2)),
        covariance=COVARIANCE,
    ),
    "poisson": case(
        cv.Poisson(repeats=2),
        truth.poisson_table,
        rng.uniform(0.6, 1.4, (3, 2, 1)) * [[2], [9]],
        repeats=2,
    ),
    "categorical": case(
        cv.Categorical(0.1, repeats=2),
        truth.categorical_table,
        rng.dirichlet([3] * 3, (3, 2)),
        lapse=0.1,
        repeats=2,
    ),
    "categorical sampled": case(
        cv.Categorical(0.1, repeats=5),
        truth.categorical_table,
        rng.dirichlet([6] * 3, (3, 3)),
        lapse=0.1,
        repeats=5,
    ),
    "bernoulli": case(
        cv.Bernoulli(0.2, repeats=3),
        truth.bernoulli_table,
        rng.uniform(0.1, 0.9, (3, 2, 2)),
        lapse=0.2,
        repeats=3,
    ),
    "bernoulli sampled": case(
        cv.Bernoulli(0.2, repeats=5, subjects=2),
        truth.bernoulli_table,
        rng.uniform(0.3, 0.7, (3, 2, 2)),
        lapse=0.2,
        repeats=10,
    ),
}


def smallest_divergence(table):
    return truth.divergences(table)[~np.eye(len(table), dtype=bool)].min()


OBJECTIVES = {
    "information": (cv.InformationGain(DRAWS), lambda table: truth.information(table, PRIORS)),
    "recovery": (cv.Recovery(draws=DRAWS), lambda table: truth.recovery(table, PRIORS)),
    "pairwise": (
        cv.Recovery("pairwise", draws=DRAWS),
        lambda table: truth.recovery(table, PRIORS, "pairwise"),
    ),
    "divergence": (cv.Divergence(), smallest_divergence),
    "bound": (cv.ErrorBound(), lambda table: -np.log(truth.bhattacharyya_bound(table, PRIORS))),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("which", OBJECTIVES)
def test_value_and_gradient_are_exact(name, which):
    response, table, predictions = CASES[name]
    objective, exact = OBJECTIVES[which]
    rated = jax.value_and_grad(lambda p: objective(response, p, priors=PRIORS))
    value, gradient = jax.jit(rated)(jnp.asarray(predictions))
    assert value == pytest.approx(exact(table(predictions)), abs=1.5e-3)
    # A grid makes the Gaussian's hard decision jump, which a longer step averages out.
    step = 0.02 if name.startswith("gaussian") else 1e-4
    expected = truth.finite_differences(lambda p: exact(table(p)), predictions, step)
    assert np.linalg.norm(gradient - expected) < 0.03 * np.linalg.norm(expected)


def test_the_sampled_cases_are_sampled_and_the_others_listed():
    for name, (response, _, predictions) in CASES.items():
        listed = response.outcomes(*predictions.shape[1:]) is not None
        assert listed == (name in ("categorical", "bernoulli"))


@pytest.mark.parametrize("distance", [0.05, 1.0, 3.0, 6.0])
def test_two_gaussian_models_are_recovered_with_phi_of_half_the_distance(distance):
    noise = np.array([0.5, 1.0, 2.0])
    gap = np.random.default_rng(1).normal(size=(40, 3))
    gap *= distance / np.linalg.norm(gap / noise) / 2
    value = cv.Recovery(draws=4096)(cv.Gaussian(noise, repeats=4), [100 + 0 * gap, 100 + gap])
    assert value == pytest.approx(stats.norm.cdf(distance / 2), abs=5e-4)


def test_a_distant_model_does_not_blur_two_close_ones():
    means = np.array([[0.0, 0], [1, 0], [3e4, 4e4]])[..., None]
    value = cv.Recovery(draws=4096)(cv.Gaussian(1.0), means)
    assert value == pytest.approx((2 * stats.norm.cdf(0.5) + 1) / 3, abs=1e-3)


@pytest.mark.parametrize("models", [12, 50])  # Simulated by distances, and as raw data.
def test_many_gaussian_models_agree_with_a_plain_simulation(models):
    means = np.random.default_rng(2).normal(size=(models, 3, 2))
    plain = truth.simulated_gaussian_recovery(means, 1.0, np.random.default_rng(3), 8000)
    value = cv.Recovery(draws=512)(cv.Gaussian(1.0), means)
    assert value == pytest.approx(np.diag(plain).mean(), abs=0.006)


@pytest.mark.parametrize("name", CASES)
def test_identical_models_tie_and_a_tie_fails(name):
    response, table, predictions = CASES[name]
    twins = predictions[[0, 0, 1]]
    value = cv.Recovery(draws=DRAWS)(response, twins)
    assert value == pytest.approx(truth.recovery(table(twins)), abs=2e-3)
    assert value < 1 / 3


def test_outcomes_that_tie_by_symmetry_fail():
    value = cv.Recovery()(cv.Bernoulli(repeats=2), [[[0.7]], [[0.3]]])
    assert value == pytest.approx(0.49, abs=1e-5)


@pytest.mark.parametrize(
    "response",
    [
        cv.Gaussian(1e-3),
        cv.Poisson(repeats=500),
        cv.Categorical(repeats=200),
        cv.Bernoulli(repeats=200),
    ],
    ids=repr,
)
def test_information_stays_in_range_at_both_extremes(response):
    rated = jax.jit(jax.value_and_grad(lambda p: cv.InformationGain()(response, p, priors=[9, 1])))
    apart, same = jnp.eye(2)[:, None], jnp.full((2, 1, 2), 0.5)
    for predictions, expected in ((apart, stats.entropy([9, 1])), (same, 0)):
        value, gradient = rated(predictions)
        assert value == pytest.approx(expected, abs=1e-5)
        assert value >= 0
        assert np.isfinite(gradient).all()


def test_the_bound_keeps_its_gradient_near_certainty():
    gradient = jax.grad(lambda d: cv.ErrorBound()(cv.Gaussian(1.0), [0 * d, d]))(
        jnp.array([[60.0]])
    )
    assert gradient == pytest.approx(60 / 4)


def test_any_score_function_and_its_gradient():
    """A score that sees only the first channel recovers with Phi of half that channel's gap."""

    def first_channel(data, prediction):
        return -jnp.sum((data - prediction)[:, 0] ** 2)

    def exact(means):
        return stats.norm.cdf(np.linalg.norm((means[0] - means[1])[:, 0]) / 2 / 0.8)

    means = np.random.default_rng(4).normal(size=(2, 3, 2))
    objective = cv.Recovery(score=first_channel, draws=2**16)
    value, gradient = jax.value_and_grad(lambda m: objective(cv.Gaussian([0.8, 0.1]), m))(means)
    assert value == pytest.approx(exact(means), abs=3e-3)
    np.testing.assert_allclose(gradient, truth.finite_differences(exact, means), atol=6e-3)


@pytest.mark.parametrize("score", ["correlation", "squared_error"])
@pytest.mark.parametrize("family", ["poisson", "categorical", "bernoulli"])
def test_named_scores_agree_with_a_plain_simulation(score, family):
    rng = np.random.default_rng(5)
    means = rng.dirichlet([2] * 4, (3, 5))
    response, draw = {
        "poisson": (cv.Poisson(repeats=3), lambda p: rng.poisson(3 * p)),
        "categorical": (cv.Categorical(repeats=3), lambda p: rng.multinomial(3, p)),
        "bernoulli": (cv.Bernoulli(repeats=3), lambda p: rng.binomial(3, p)),
    }[family]
    flat, hits = means.reshape(3, -1), []
    for model, mean in enumerate(means):
        data = draw(np.broadcast_to(mean, (30_000, 5, 4))).reshape(-1, 20) / 3
        scores = (
            data @ stats.zscore(flat, axis=1).T
            if score == "correlation"
            else 2 * data @ flat.T - (flat**2).sum(1)
        )
        hits.append(np.mean(scores.argmax(axis=1) == model))
    assert cv.Recovery(score=score, draws=2**14)(response, means) == pytest.approx(
        np.mean(hits), abs=0.007
    )


@pytest.mark.parametrize("models", ["mean", "min"])
@pytest.mark.parametrize("rivals", ["mean", "min"])
def test_divergence_mixes_means_and_minima(models, rivals):
    response, table, predictions = CASES["poisson"]
    kl, priors = truth.divergences(table(predictions)), np.array(PRIORS)

    def reduce(how, values, weights):
        return np.min(values) if how == "min" else np.average(values, weights=weights)

    each = [reduce(rivals, np.delete(kl[m], m), np.delete(priors, m)) for m in range(3)]
    value = cv.Divergence(models=models, rivals=rivals)(response, predictions, priors=PRIORS)
    assert value == pytest.approx(reduce(models, each, priors), rel=1e-4)


@pytest.mark.parametrize(
    "response", [cv.Categorical(lapse=0.3), cv.Bernoulli(lapse=0.3)], ids=["softmax", "sigmoid"]
)
def test_class_pair_is_the_smallest_of_four_probabilities(response):
    def exact(p):
        p = p / p.sum(-1, keepdims=True) if isinstance(response, cv.Categorical) else p
        return min(p[0, 0, 3], 1 - p[0, 0, 1], p[1, 0, 1], 1 - p[1, 0, 3])

    rated = jax.jit(jax.value_and_grad(lambda p: cv.ClassPair([(3, 1)])(response, p)))
    rng = np.random.default_rng(6)
    for _ in range(20):
        p = rng.uniform(0.05, 0.95, (2, 1, 5))
        p = p / p.sum(-1, keepdims=True) if isinstance(response, cv.Categorical) else p
        value, gradient = rated(p)
        assert value == pytest.approx(exact(p), abs=1e-5)
        np.testing.assert_allclose(gradient, truth.finite_differences(exact, p, 1e-6), atol=1e-3)
