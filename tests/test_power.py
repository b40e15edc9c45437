"""Sample sizes, against plain simulations of whole experiments."""

import json

import numpy as np
import pytest
from scipy import special, stats

import controversy as cv
from controversy.cli.main import main
from controversy.inference.testing import holm

RNG = np.random.default_rng(0)
TABLES = RNG.normal(size=(60, 3)) + RNG.gamma(2, 0.1, size=(60, 1)) * RNG.normal(size=(3, 60, 3))
FAMILIES = {
    "gaussian": (cv.Gaussian(2.0), TABLES),
    "poisson": (cv.Poisson(), np.exp(TABLES) / 8),
    "categorical": (cv.Categorical(), special.softmax(TABLES, axis=2)),
}


def plainly(family, means, subjects, repeats=1, variation=0.1, subject_sd=0.0, draws=6000):
    """Give recovery, and how often Holm's paired t-tests put the truth above both rivals."""
    rng = np.random.default_rng(1)
    truth = np.arange(draws) % 3
    shape = draws, subjects
    own = means[(truth[:, None] + (rng.random(shape) < variation) * rng.integers(1, 3, shape)) % 3]
    if family == "gaussian":
        data = own + 2 * (
            repeats**-0.5 * rng.normal(size=own.shape) + subject_sd * rng.normal(size=own.shape)
        )
        scores = np.array([-np.sum((data - model) ** 2, axis=(2, 3)) for model in means])
    else:
        data = rng.poisson(repeats * own) if family == "poisson" else rng.multinomial(repeats, own)
        scores = np.array([np.sum(data * np.log(m) - repeats * m, axis=(2, 3)) for m in means])
    recovery = np.mean(scores.sum(axis=2).argmax(axis=0) == truth)
    ordered = [scores[(truth + step) % 3, np.arange(draws)] for step in range(3)]
    tests = [stats.ttest_rel(ordered[a], ordered[b], axis=1) for a, b in ((0, 1), (0, 2), (1, 2))]
    passed = holm(np.nan_to_num([own.pvalue for own in tests], nan=1).T).T < 0.05
    return recovery, np.mean(
        passed[0] & passed[1] & (tests[0].statistic > 0) & (tests[1].statistic > 0)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_the_named_number_of_subjects_keeps_its_promise(family):
    response, tables = FAMILIES[family]
    plan = cv.power(cv.Ensemble(dict(zip("abc", tables, strict=True)), response), size=6)
    means = tables[:, plan.settings["indices"]]
    assert 3 < plan.needed < (plan.needs("random") or 200)
    assert plainly(family, means, plan.needed)[0] > 0.885
    assert plainly(family, means, plan.needed * 3 // 4)[0] < 0.9
    assert plainly(family, means, plan.needs(measure="separated"))[1] == pytest.approx(
        0.905, abs=0.03
    )


@pytest.mark.parametrize("vary", ["repeats", "stimuli"])
def test_other_axes(vary):
    ensemble = cv.Ensemble(dict(zip("abc", TABLES, strict=True)), cv.Gaussian(2.0, subjects=12))
    plan = cv.power(
        ensemble,
        vary=vary,
        size=3 if vary == "repeats" else 20,
        subject_sd=0.2,
        most=32,
        variation=0.1,
    )
    rows = np.array(plan.settings["indices"])
    rows, repeats = (
        (rows, plan.needed)
        if vary == "repeats"
        else (rows[plan.settings["order"][: plan.needed]], 1)
    )
    plain = plainly("gaussian", TABLES[:, rows], 12, repeats, subject_sd=0.2)[0]
    assert plain == pytest.approx(plan.curves["design"][plan.needed].recovery, abs=0.015)
    assert plain > 0.885


def test_wrong_assumptions():
    ensemble = cv.Ensemble({"a": [0.0, 0], "b": [1.0, 0], "far": [9.0, 0]}, cv.Gaussian(1.0))
    plan = cv.power(ensemble, [0], variation=0)
    size, found = plan.scenarios["size"], plan.scenarios
    assert found["noisier"]["recovery"] == pytest.approx(
        (1 + 2 * stats.norm.cdf(size**0.5 / 4)) / 3, abs=0.01
    )
    assert found["absent"]["stand_ins"] == {"a": "b", "b": "a", "far": "b"}
    two = cv.power(cv.Ensemble({"a": [0.0, 0], "b": [1.0, 0]}, cv.Gaussian(1.0)), [0])
    assert two.scenarios["mixture"]["declared"] == pytest.approx(0.05, abs=0.015)


def test_a_geometry_agrees_with_compare():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12, 4)) + 0.6 * rng.normal(size=(2, 12, 4))
    features -= features.mean(axis=1, keepdims=True)
    features /= np.sqrt(np.sum(features**2, axis=(1, 2), keepdims=True) / 12)
    ensemble = cv.Ensemble(dict(zip("ab", features, strict=True)), cv.Geometry(5.0, 20))
    size = cv.power(ensemble, np.arange(12), variation=0, target=0.8).needed
    wins = []
    for truth in np.arange(300) % 2:
        data = features[truth] @ rng.normal(size=(size, 1, 4, 20)) + 5 * rng.normal(
            size=(size, 2, 12, 20)
        )
        wins.append(cv.compare(ensemble, data, over="subjects").best == "ab"[truth])
    assert np.mean(wins) == pytest.approx(0.81, abs=0.06)


def test_each_way_to_state_the_noise(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("m.npz", a=TABLES[0], b=TABLES[1])
    signal = np.sqrt(TABLES[:2].var(axis=1).mean())
    np.save("pilot.npy", TABLES[0] + 3 * signal * RNG.normal(size=(40, 60, 3)))
    models = ["m.npz:a", "m.npz:b", "--response", "gaussian"]
    assert main(["select", *models, "--size", "4", "--out", "design"]) == 0
    assert main(["power", "--design", "design"]) == 2
    assert "needs the real noise" in capsys.readouterr().err
    needed = []
    for flags in (
        f"--noise {3 * signal}",
        "--pilot pilot.npy",
        "--ceiling 0.5 --ceiling-repeats 3",
        "--ceiling-r2 0.1 --ceiling-repeats 1",
    ):
        assert (
            main(["power", "--design", "design", *flags.split(), "--out", "out", "--overwrite"])
            == 0
        )
        needed.append(json.loads((tmp_path / "out/result.json").read_text())["needed"])
    assert np.ptp(needed) <= 0.1 * needed[0] + 1
