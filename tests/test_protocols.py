"""Toy parts from outside the package, of the kinds that the protocols must have room for."""

import dataclasses
import itertools
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import truth
from scipy import special, stats

import controversy as cv
from controversy.statistic import recompute, swap


class Grams(eqx.Module):
    """Each model's centred Gram matrix: not a sum over stimuli, and blind to a model's width."""

    def rows(self, predictions):
        return [jnp.asarray(features) for features in predictions]

    def summarise(self, rows, trials, weights):
        chosen = [features[trials[:, 0]] for features in rows]
        centred = [weights[:, None] * (f - jnp.average(f, 0, weights)) for f in chosen]
        return jnp.stack([f @ f.T for f in centred])


class Misalignment(cv.Objective):
    """One less the centred kernel alignment of two models."""

    needs: ClassVar = ()
    simulates: ClassVar = False

    def statistic(self, response, roster):
        return Grams()

    def value(self, stats, response, roster, key):
        first, second = stats
        return 1 - jnp.sum(first * second) / jnp.sqrt(
            jnp.sum(first**2) * jnp.sum(second**2) + 1e-12
        )


class Norms(eqx.Module):
    """A response to features of any width: their length, measured with Gaussian noise."""

    slots: ClassVar = 1

    def statistic(self, roster):
        inner = cv.Gaussian(1.0).statistic(roster)
        return dataclasses.replace(inner, term=eqx.Partial(_composed, inner.term, _lengths))

    def simulate(self, stats, roster, key, draws):
        return UNIT_NOISE.simulate(stats, roster, key, draws)


UNIT_NOISE = cv.Gaussian(1.0)


def _lengths(predictions):
    return [jnp.linalg.norm(features, axis=1) for features in predictions]


def _composed(outer, inner, predictions):
    return outer(inner(predictions))


def misalignment(first, second):
    first, second = (f - f.mean(axis=0) for f in (first, second))
    a, b = first @ first.T, second @ second.T
    return 1 - np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_a_statistic_that_is_not_a_sum_over_models_of_unequal_width(tmp_path):
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(size=(11, 2)), rng.normal(size=(11, 7))
    ensemble = cv.Ensemble({"narrow": narrow, "wide": wide}, Norms())
    design = cv.design(ensemble, objective=Misalignment(), size=4)
    sets = map(list, itertools.combinations(range(11), 4))
    assert design.value == pytest.approx(
        max(misalignment(narrow[s], wide[s]) for s in sets), abs=1e-5
    )
    gap = np.linalg.norm(narrow, axis=1) - np.linalg.norm(wide, axis=1)
    expected = stats.norm.cdf(np.linalg.norm(gap[design.indices]) / 2)
    assert design.recovery.accuracy == pytest.approx(expected, abs=0.003)
    assert "Misalignment" in design.save(tmp_path).read_text()


def test_the_same_statistic_drives_synthesis():
    models = {"narrow": lambda x: x[:, :1], "wide": lambda x: jnp.hstack([x, x**2])}
    design = cv.design(
        cv.Ensemble(models, Norms()),
        cv.Box([-1, -1], [1, 1]),
        Misalignment(),
        size=3,
        search=cv.Gradient(),
    )
    assert design.value == pytest.approx(
        misalignment(*(np.asarray(m(design.stimuli)) for m in models.values())), abs=1e-4
    )
    assert design.value > 0.95


class Differences(eqx.Module):
    def rows(self, predictions):
        return jnp.stack(predictions, axis=1)

    def summarise(self, rows, trials, weights):
        return weights[:, None, None] * (rows[trials[:, 0]] - rows[trials[:, 1]])


class Preference(eqx.Module):
    """Of two stimuli, the subject tends to pick the one that the model values more."""

    slots: ClassVar = 2

    def statistic(self, roster):
        return Differences()

    def simulate(self, stats, roster, key, draws):
        return cv.Bernoulli().simulate(stats, roster, key, draws)


def preference_information(values, trials):
    odds = values[:, trials[:, 0]] - values[:, trials[:, 1]]
    return truth.information(truth.bernoulli_table(special.expit(odds)))


def test_pair_trials_by_selection(tmp_path):
    values = np.random.default_rng(1).normal(size=(3, 7, 1))
    design = cv.design(cv.Ensemble(dict(zip("abc", values, strict=True)), Preference()), size=2)
    every = (np.reshape(order, (2, 2)) for order in itertools.permutations(range(7), 4))
    best = max(preference_information(values, trials) for trials in every)
    assert preference_information(values, design.indices.reshape(2, 2)) == pytest.approx(
        best, abs=1e-6
    )
    assert design.recovery.information == pytest.approx(best, abs=1e-4)
    design.save(tmp_path)
    lines = (tmp_path / "trials.csv").read_text().splitlines()
    assert lines == ["trial,stimulus_1,stimulus_2", "t001,s001,s002", "t002,s003,s004"]


def test_pair_trials_by_synthesis():
    ensemble = cv.Ensemble({"more": lambda x: x, "less": lambda x: -x}, Preference())
    design = cv.design(ensemble, cv.Box(0, 1), size=2, search=cv.Gradient())
    np.testing.assert_allclose(np.sort(design.stimuli.reshape(2, 2)), [[0, 1]] * 2, atol=1e-3)


RATES = np.random.default_rng(2).uniform(1, 8, (4, 2, 1))
TWO_EACH = cv.Ensemble(
    {"a": cv.Instances(*RATES[:2], held_out=0), "b": cv.Instances(*RATES[2:], held_out=0)},
    cv.Poisson(),
)


def test_two_instances_are_a_mixture():
    table = truth.poisson_table(RATES).reshape(2, 2, -1).mean(axis=1)
    value = cv.evaluate(TWO_EACH, None, cv.InformationGain(2**14))
    assert value == pytest.approx(truth.information(table), abs=1e-3)
    assert cv.recover(TWO_EACH).accuracy == pytest.approx(truth.recovery(table), abs=3e-3)
    kl = truth.divergences(truth.poisson_table(RATES))
    expected = min(kl[:2, 2:].min(axis=1).mean(), kl[2:, :2].min(axis=1).mean())
    assert cv.evaluate(TWO_EACH, None, cv.Divergence()) == pytest.approx(expected, rel=1e-4)


def test_an_instance_can_be_held_out():
    ensemble = cv.Ensemble(
        {"a": cv.Instances(*RATES[1::-1]), "b": cv.Instances(*RATES[:1:-1])}, cv.Poisson()
    )
    a, scored_a, b, scored_b = truth.poisson_table(RATES)
    expected = (a @ (scored_a > scored_b) + b @ (scored_b > scored_a)) / 2
    assert cv.recover(ensemble, precision=0.003).accuracy == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(
    "objective", [cv.InformationGain(), cv.ErrorBound(), cv.Divergence()], ids=repr
)
def test_a_fast_swap_equals_recomputing(objective):
    tables = np.random.default_rng(3).normal(size=(3, 20, 4))
    tables[0, 5] += 1e4  # Subtracting this row from a running sum would leave only rounding.
    ensemble = cv.Ensemble(dict(zip("abc", tables, strict=True)), cv.Gaussian(1.0))
    statistic = objective.statistic(ensemble.response, ensemble.roster(np.random.default_rng(0)))
    rows = statistic.rows(list(jnp.asarray(tables)))
    state = (statistic, rows, jnp.array([[2], [5], [9], [1]]), jnp.array([1.0, 1, 1, 0]), (1, 0))
    fast, slow = (
        jax.vmap(lambda row, f=f: f(*state, row))(jnp.arange(20)) for f in (swap, recompute)
    )
    np.testing.assert_allclose(fast, slow, rtol=1e-5)
