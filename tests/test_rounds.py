"""Rounds of fitting, designing and measuring."""

import json

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import controversy as cv

RNG = np.random.default_rng(0)
TABLES = dict(zip("abc", RNG.normal(size=(3, 80, 3)), strict=True))


def rows_of(folder):
    return pd.read_csv(folder / "design.csv")["index"].to_numpy()


def test_fixed_models_pass_their_posterior_on_and_nothing_counts_twice(tmp_path):
    def reopened():
        return cv.Rounds(tmp_path / "study", TABLES, cv.Gaussian(4.0))

    first = reopened().ask(4, precision=0.1)
    assert reopened().ask(4) == first
    data = TABLES["b"][rows_of(first)] + 4 * RNG.normal(size=(2, 4, 3))
    reopened().tell(data)
    once = reopened().compare()
    reopened().tell(data)
    assert reopened().compare().as_data() == once.as_data()
    with pytest.raises(cv.InputError, match="replace=True"):
        reopened().tell(data + 1)
    second = reopened().ask(4, precision=0.1)
    with pytest.raises(cv.InputError, match="told for round-001"):
        reopened().tell(data)
    assert not set(rows_of(first)) & set(rows_of(second))
    likelihood = np.array(
        [np.exp(-np.sum((data - t[rows_of(first)]) ** 2) / 32) for t in TABLES.values()]
    )
    priors = json.loads((second / "result.json").read_text())["settings"]["priors"]
    assert list(priors.values()) == pytest.approx(
        0.95 * likelihood / likelihood.sum() + 0.05 / 3, abs=1e-4
    )
    with pytest.raises(cv.InputError, match="have the models"):
        cv.Rounds(tmp_path / "study", {"a": TABLES["a"], "z": TABLES["b"]}, cv.Gaussian(4.0))


def test_readouts_learn_from_natural_stimuli(tmp_path):
    rounds = cv.Rounds(tmp_path, TABLES, cv.Linear())
    truth = TABLES["c"] @ RNG.normal(size=(3, 6))
    for _ in range(2):
        rounds.tell(
            truth[:20] + np.random.default_rng(1).normal(size=(20, 6)), stimuli=np.arange(20)
        )
    folder = rounds.ask(5, precision=0.1)
    assert (folder.name, rounds.fitted().response.pilot.shape) == ("round-002", (1, 20, 6))
    rounds.tell(truth[rows_of(folder)] + RNG.normal(size=(5, 6)))
    found = rounds.compare()
    assert (found.best, found.stimuli) == ("c", 25)


def test_natural_data_are_corrected_and_never_doubled(tmp_path):
    rounds, data = cv.Rounds(tmp_path, TABLES, cv.Gaussian(1.0)), RNG.normal(size=(4, 12, 3))
    rounds.tell(data[:3], stimuli=np.arange(12))
    with pytest.raises(cv.InputError, match="round=1, replace=True"):
        rounds.tell(data, stimuli=np.arange(12))
    rounds.tell(data, 1, stimuli=np.arange(12), replace=True)
    plain = cv.compare(cv.Ensemble({k: v[:12] for k, v in TABLES.items()}, cv.Gaussian(1.0)), data)
    assert rounds.compare().models["a"].posterior == pytest.approx(plain.models["a"].posterior)


def test_an_export_says_what_keys_mean(tmp_path):
    logits = dict(zip("ab", 5 * RNG.normal(size=(2, 30, 20)), strict=True))
    models = {name: cv.models.stored(own, output="logits") for name, own in logits.items()}
    rounds = cv.Rounds(tmp_path, models, cv.Categorical(0.1))
    made = cv.export(
        folder := rounds.ask(4, precision=0.1), "psychopy", labels=list("abcdefghijklmnopqrst")
    )
    keys = 1 + logits["a"][rows_of(folder)][:, made.listing.record["classes"]].argmax(axis=1)
    answers = pd.DataFrame({"stimulus": made.listing.column("stimulus"), "key_resp.keys": keys})
    with pytest.raises(cv.InputError, match="export="):
        rounds.tell(answers)
    rounds.tell(answers, export=made)
    assert rounds.compare().models["a"].others["accuracy"] == 1


def test_rounds_of_rdms_are_sets(tmp_path):
    rounds = cv.Rounds(tmp_path, TABLES, cv.Geometry(1.0))
    for rows in np.arange(20).reshape(2, 10):
        rounds.tell(np.asarray(cv.rsa.rdm(TABLES["b"][rows])), stimuli=rows, rdms=True)
    assert [own.best for own in rounds.compare().sets.values()] == ["b", "b"]
    assert rounds.fitted().priors == (1 / 3,) * 3


def test_networks_are_fitted_end_to_end(tmp_path):
    def network(activation):
        rngs = nnx.Rngs(0)
        layers = nnx.Linear(1, 16, rngs=rngs), activation, nnx.Linear(16, 1, rngs=rngs)
        return cv.Trainable(nnx.Sequential(*layers), steps=300)

    models = {"bent": network(nnx.relu), "straight": network(lambda x: x)}
    rounds = cv.Rounds(tmp_path, models, cv.Gaussian(0.1), cv.Box(-2.0, 2.0))
    natural = RNG.uniform(-1, 1, (30, 1))
    rounds.tell(np.abs(natural) + 0.1 * RNG.normal(size=(30, 1)), stimuli=natural)
    bent, straight = rounds.fitted().predict(natural)
    assert (
        np.abs(bent - np.abs(natural)).mean()
        < 0.05
        < 0.15
        < np.abs(straight - np.abs(natural)).mean()
    )
    points = np.load(rounds.ask(3, precision=0.1) / "stimuli.npy")
    assert np.abs(points).min() > 1.5
    rounds.tell(np.abs(points))
    assert rounds.compare().models["bent"].posterior > 0.99


def test_ordering_agrees_with_plain_blends():
    rng = np.random.default_rng(1)
    tables = rng.gamma(2, 0.2, (3, 300, 1)) * rng.normal(size=(3, 300, 4))
    design = cv.design(
        cv.Ensemble(dict(zip("abc", tables, strict=True)), cv.Gaussian(1.0)),
        objective=cv.Ordering(blends=1024),
        size=10,
    )
    truths = np.tensordot(rng.dirichlet(np.ones(3), 2000), tables, 1)

    def orders(data, rows):
        errors = np.array([np.square(data[:, rows] - own[rows]).sum(axis=(1, 2)) for own in tables])
        return errors[[0, 0, 1]] < errors[[1, 2, 2]]

    noisy, whole = truths + rng.normal(size=truths.shape), orders(truths, np.arange(300))
    assert np.mean(orders(noisy, design.indices) == whole) == pytest.approx(design.value, abs=0.02)
    assert np.mean(orders(noisy, np.arange(10)) == whole) < design.value - 0.05
