"""Pairs and triplets, against enumeration and plain simulation."""

import csv
import itertools
import json

import numpy as np
import pytest
from scipy import optimize, special, stats
from scipy.spatial.distance import pdist

import controversy as cv
from controversy.cli.main import main

RNG = np.random.default_rng(0)
FEATURES = dict(zip("abc", RNG.normal(size=(3, 30, 3)) + RNG.normal(size=(30, 3)), strict=True))
SCORES = {name: own[:, 0] for name, own in FEATURES.items()}


def answers(table, trials, temperature=1.0, lapse=0.05):
    """Give `[trial, option]` probabilities, in plain NumPy."""
    if table.ndim == 1:
        logits = table[trials]
    else:
        table = (table - table.mean(axis=0)) / np.sqrt(table.var(axis=0).sum())
        logits = -np.array([pdist(table[own], "sqeuclidean")[::-1] for own in trials])
    return (1 - lapse) * special.softmax(logits / temperature, axis=1) + lapse / trials.shape[1]


def exact(models, trials, **options):
    """Give recovery and information, from every outcome."""
    each = np.array([answers(table, trials, **options) for table in models.values()])
    outcomes = list(itertools.product(range(trials.shape[1]), repeat=len(trials)))
    joint = each[:, np.arange(len(trials)), outcomes].prod(axis=2) / len(models)
    return joint.max(axis=0).sum(), np.sum(joint * np.log(len(models) * joint / joint.sum(axis=0)))


@pytest.mark.parametrize(("models", "slots"), [(SCORES, 2), (FEATURES, 3)])
def test_recovery_agrees_with_enumeration(models, slots):
    trials = np.arange(5 * slots).reshape(5, slots)
    found = cv.recover(cv.Ensemble(models, cv.Choice(temperature=0.7, lapse=0.1)), trials)
    truth = exact(models, trials, temperature=0.7, lapse=0.1)
    assert (found.accuracy, found.information) == pytest.approx(truth, abs=1e-4)


def test_an_rdm_stands_for_its_features():
    rdms = {name: cv.models.rdm(pdist(own, "sqeuclidean")) for name, own in FEATURES.items()}
    trials = np.arange(12).reshape(4, 3)
    found = cv.recover(cv.Ensemble(rdms, cv.Choice()), trials)
    assert found.accuracy == pytest.approx(exact(FEATURES, trials)[0], abs=1e-4)


@pytest.mark.parametrize("objective", [cv.InformationGain(), cv.Recovery(), cv.Divergence()])
@pytest.mark.parametrize(("models", "slots"), [(SCORES, 2), (FEATURES, 3)])
def test_each_objective_finds_the_best_single_trial(objective, models, slots):
    two = {name: models[name][:12] for name in "ab"}
    design = cv.design(cv.Ensemble(two, cv.Choice()), objective=objective, size=1)

    def rate(trial):
        if isinstance(objective, cv.Divergence):
            a, b = (answers(table, trial)[0] for table in two.values())
            return min(stats.entropy(a, b), stats.entropy(b, a))
        return exact(two, trial)[isinstance(objective, cv.InformationGain)]

    best = max(rate(np.array([own])) for own in itertools.combinations(range(12), slots))
    assert rate(design.indices[None]) > 0.95 * best
    assert design.value == pytest.approx(rate(design.indices[None]), abs=1e-4)


def test_stimuli_may_recur_but_trials_are_distinct():
    few = {name: own[:6] for name, own in FEATURES.items()}
    design = cv.design(cv.Ensemble(few, cv.Choice()), cv.Bank(replace=True), size=12)
    trials = {frozenset(own) for own in design.indices.reshape(12, 3).tolist()}
    assert list(map(len, trials)) == [3] * 12
    assert design.recovery.accuracy > design.baseline.accuracy
    with pytest.raises(cv.InputError, match="only 20 different trials"):
        cv.design(cv.Ensemble(few, cv.Choice()), cv.Bank(replace=True), size=21)


@pytest.mark.parametrize("names", ["abc", "ab"])
def test_each_model_picks_another_odd_one(names):
    models = {name: FEATURES[name] for name in names}
    design = cv.design(cv.Ensemble(models, cv.Choice()), objective=cv.Dissent(), size=4)
    picks = [answers(own, design.indices.reshape(4, 3)).argmax(axis=1) for own in models.values()]
    assert [len(set(trial)) for trial in zip(*picks, strict=True)] == [len(names)] * 4


def test_points_of_a_box_are_synthesised_in_pairs():
    ensemble = cv.Ensemble({"up": lambda x: 4 * x, "down": lambda x: -4 * x}, cv.Choice())
    design = cv.design(ensemble, cv.Box(0.0, 1.0), size=1)
    assert np.sort(design.stimuli.ravel()) == pytest.approx([0, 1], abs=0.02)


def low_ranks(scores, each):
    ranks = stats.rankdata(scores, axis=1) / scores.shape[1]
    roles = list(itertools.permutations(range(len(scores)), 2)) * each
    costs = np.array([np.where(ranks[high] >= 0.5, ranks[low], 1e6) for low, high in roles])
    return costs[optimize.linear_sum_assignment(costs)].sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_assignment_equals_a_dense_solution(seed):
    rng = np.random.default_rng(seed)
    scores = (rng.normal(size=(5, 300)) + 0.5 * rng.normal(size=300) - np.eye(5, 1)).round(1)
    scores[0, :3] = -np.inf
    ensemble = cv.Ensemble(dict(zip("abcde", scores, strict=True)), cv.Choice())
    design = cv.design(ensemble, objective=cv.Opposed(), size=50, precision=0.05)
    assert len(set(design.indices)) == 100
    assert min(design.scores["held_rank"]) >= 0.5
    assert sum(design.scores["low_rank"]) == pytest.approx(low_ranks(scores, 5))


def test_the_published_sentence_scores(shared, tmp_path):
    files = sorted(map(str, shared("sentences").glob("*.npy")))
    flags = ["--response", "choice", "--objective", "opposed", "--size", "360"]
    assert main(["select", *files, *flags, "--out", str(tmp_path)]) == 0
    record = json.loads((tmp_path / "result.json").read_text())
    assert record["low_ranks"] == pytest.approx(25.958, abs=5e-4)


def test_triplets_through_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("m.npz", **FEATURES)
    models = ["m.npz:a", "m.npz:b", "m.npz:c", "--response", "choice"]
    assert main(["select", *models, "--size", "4", "--out", "made"]) == 0
    assert main(["recover", *models, "--design", "made", "--out", "tested"]) == 0
    tables = [(tmp_path / "made" / name).read_text() for name in ("design.csv", "trials.csv")]
    stimuli, listed = (list(csv.reader(text.splitlines()))[1:] for text in tables)
    index = {row[0]: int(row[1]) for row in stimuli}
    trials = [[index[own] for own in row[1:]] for row in listed]
    found = json.loads((tmp_path / "tested/result.json").read_text())["recovery"]["accuracy"]
    assert found == pytest.approx(exact(FEATURES, np.array(trials))[0], abs=1e-4)


@pytest.mark.parametrize(
    ("models", "objective", "message"),
    [
        ({"a": SCORES["a"], "b": SCORES["a"] + 3}, None, "never disagree"),
        ({"a": SCORES["a"], "b": SCORES["a"] ** 3}, cv.Opposed(), "a and b never disagree"),
        ({"a": SCORES["a"], "b": FEATURES["b"]}, None, "b gives 3 numbers"),
        (FEATURES, cv.Opposed(), "use Dissent"),
    ],
)
def test_bad_input_is_named(models, objective, message):
    with pytest.raises(cv.InputError, match=message):
        cv.design(cv.Ensemble(models, cv.Choice()), objective=objective, size=2)
