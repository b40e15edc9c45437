"""`compare`, against rsatoolbox, SciPy, published values and simulated nulls."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import io, special, stats
from scipy.spatial.distance import pdist, squareform

import controversy as cv
from controversy.cli.main import main
from controversy.inference.resampled import compare_weighted
from controversy.inference.testing import holm

RNG = np.random.default_rng(0)
A, B, C = RNG.normal(size=(3, 24, 5)) + RNG.normal(size=(24, 5))
MODELS = {"a": A, "b": B, "c": C}
RDMS = np.array([pdist(A + 0.8 * RNG.normal(size=A.shape), "sqeuclidean") for _ in range(7)])
NAMES = {
    "cosine": "cosine",
    "pearson": "corr",
    "spearman": "spearman",
    "rho_a": "rho-a",
    "tau_a": "tau-a",
}
NAMES |= {"whitened_cosine": "cosine_cov", "whitened_pearson": "corr_cov"}


@pytest.fixture
def peer():
    return pytest.importorskip("rsatoolbox", reason="needs the `dev` extra")


@pytest.mark.parametrize("name", NAMES)
def test_weights_equal_a_rebuilt_resample(peer, name):
    rdms = np.array([RDMS[0], pdist(B).round(), pdist(C).round(1)])
    picks = np.random.default_rng(1).integers(24, size=24)
    counts, couples = np.bincount(picks, minlength=24)[None], np.array([[0, 1], [1, 2]])
    ours = compare_weighted(name, rdms, couples, 1.0 * counts, np.array(np.triu_indices(24, 1)))
    rebuilt = peer.rdm.RDMs(rdms).subsample_pattern("index", picks)
    theirs = peer.rdm.compare(rebuilt, rebuilt, NAMES[name])[*couples]
    assert ours[0] == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("over", ["subjects", "stimuli", "both"])
def test_tests_agree_with_rsatoolbox(peer, over):
    np.random.seed(0)
    fixed = [peer.model.ModelFixed(k, pdist(v, "sqeuclidean")) for k, v in MODELS.items()]
    inference, data = peer.inference, peer.rdm.RDMs(RDMS)
    run = {"stimuli": inference.eval_bootstrap_pattern, "both": inference.eval_dual_bootstrap}
    theirs = (
        run[over](fixed, data, method="corr", N=250)
        if over in run
        else inference.eval_fixed(fixed, data, method="corr")
    )
    ours = cv.compare(
        cv.Ensemble(MODELS, cv.Geometry(comparator="corr")), RDMS, rdms=True, over=over
    )
    pair = next(own for own in ours.pairs if {own.better, own.worse} == {"a", "b"})
    error = np.ptp(pair.interval) / 2 / stats.t.ppf(0.975, theirs.dof)
    assert error == pytest.approx(theirs.diff_var[0] ** 0.5, rel=0.15 if over in run else 1e-6)
    if over == "subjects":
        last = next(own for own in ours.pairs if "a" not in (own.better, own.worse))
        assert last.p == pytest.approx(theirs.test_pairwise()[1, 2], rel=1e-6)
        assert ours.ceiling == pytest.approx(theirs.noise_ceiling, abs=1e-6)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_the_it92_table(shared, tmp_path):
    folder = shared("it92")
    files = [str(folder / "92_modelRDMs.mat"), "--data", str(folder / "92_brainRDMs.mat")]
    flags = ["--rdms", "--comparator", "tau-a", "--resamples", "50", "--out", str(tmp_path)]
    assert main(["compare", *files, *flags]) == 0
    record = json.loads((tmp_path / "result.json").read_text())
    table = {"animacy": 0.223, "monkeyIT": 0.201, "EVA": 0.166, "FaceBodyManmadeNatobj": 0.137}
    table |= {"HMAX": 0.107, "Silhouette": 0.065, "RADON": 0.026, "V1": 0.018}
    assert {k: v["score"] for k, v in record["models"].items()} == pytest.approx(table, abs=6e-4)
    assert record["ceiling"] == pytest.approx([0.254, 0.477], abs=6e-4)


@pytest.mark.parametrize(
    ("model", "accuracy", "ceiling"),
    [("bert", 0.821, 0.863), ("electra", 0.906, 0.906), ("roberta", 0.804, 0.833)],
)
def test_the_sentence_accuracies(shared, model, accuracy, ceiling):
    rows = pd.read_csv(shared("sentences/judgments.csv"))
    rows = rows[rows.sentence1_model.str.startswith(model)].assign(
        answer=lambda r: 1 + (r.rating > 3)
    )
    scores = {
        name: pd.concat(rows.set_index(f"sentence{n}")[f"sentence{n}_{name}_prob"] for n in (1, 2))
        .groupby(level=0)
        .first()
        for name in (model, f"{model}_has_a_mouth")
    }
    columns = {"stimulus_1": "sentence1", "stimulus_2": "sentence2"}
    found = cv.compare(cv.Ensemble(scores, cv.Choice()), rows, columns=columns, score="accuracy")
    assert (found.models[model].score, found.ceiling[0]) == pytest.approx(
        (accuracy, ceiling), abs=6e-4
    )


def test_gaussian_scores_and_posterior():
    data = A + 6 * np.random.default_rng(1).normal(size=(3, 2, 24, 5))
    data[0, 1, 3] = np.nan
    found = cv.compare(
        cv.Ensemble(MODELS, cv.Gaussian(6.0), [1, 2, 3]), data, groups={"x": ["a", "b"]}
    )
    each = np.array([stats.norm.logpdf(data, own, 6) for own in MODELS.values()])
    posterior = special.softmax(np.nansum(each, axis=(1, 2, 3, 4)) + np.log([1, 2, 3]))
    assert [own.posterior for own in found.models.values()] == pytest.approx(posterior, rel=1e-3)
    assert found.subject_scores == pytest.approx(np.nanmean(each, axis=(2, 3, 4)).T)
    assert found.groups["x"].score == pytest.approx(found.subject_scores[:, :2].mean())
    assert found.left_out == {"unanswered": 1}
    whole = [
        stats.pearsonr(own.reshape(48, 5), np.tile(A, (2, 1))).statistic.mean() for own in data[1:]
    ]
    other = cv.compare(cv.Ensemble(MODELS, cv.Gaussian()), data[1:], score="correlation")
    assert other.subject_scores[:, 0] == pytest.approx(whole)


def test_poisson_scores():
    rates = {name: np.exp(own / 2) for name, own in MODELS.items()}
    data = np.random.default_rng(1).poisson(rates["b"], size=(4, 24, 5))
    found = cv.compare(cv.Ensemble(rates, cv.Poisson()), data)
    assert found.models["a"].score == pytest.approx(stats.poisson.logpmf(data, rates["a"]).mean())
    assert found.best == "b"


def test_temperature_and_lapse_are_recovered():
    rng = np.random.default_rng(1)
    logits = dict(zip("ab", 30 * rng.normal(size=(2, 150, 3)), strict=True))
    truth = 0.8 * special.softmax(logits["a"] / 8, axis=1) + 0.2 / 3
    answers = np.array([rng.multinomial(1, truth).argmax(axis=1) for _ in range(12)])
    models = {name: cv.models.stored(own, output="logits") for name, own in logits.items()}
    found = cv.compare(cv.Ensemble(models, cv.Categorical()), answers)
    assert found.models["a"].fitted.endswith("lapse 0.2")
    assert found.models["a"].score == pytest.approx(
        np.log(truth[np.arange(150), answers]).mean(), abs=0.01
    )
    assert not found.all_short


def test_every_model_may_fall_short():
    data = C + 0.3 * np.random.default_rng(1).normal(size=(8, 24, 5))
    assert cv.compare(cv.Ensemble({"a": A, "b": B}, cv.Gaussian()), data).all_short


@pytest.mark.parametrize("over", ["subjects", "stimuli", "both"])
def test_a_null_has_nominal_errors(over):
    """The truth is halfway between two models, whose expected log likelihood is then known."""
    rng, rejected, covered = np.random.default_rng(2), [], []
    for _ in range(150):
        a = rng.normal(size=(40, 1)) if over != "subjects" else np.resize([1.0, -1.0], (40, 1))
        ensemble = cv.Ensemble({"a": a, "b": -a}, cv.Gaussian(1.0))
        found = cv.compare(ensemble, rng.normal(size=(10, 40, 1)), over=over, resamples=100)
        low, high = found.models["a"].interval
        rejected.append(found.pairs[0].significant)
        covered.append(low < -1 - np.log(2 * np.pi) / 2 < high)
    assert np.mean(rejected) < 0.09
    assert 0.9 < np.mean(covered) < 0.995


def test_near_tied_layers_keep_the_tests_nominal():
    from scipy.linalg import hadamard

    rng, axes = np.random.default_rng(0), hadamard(8)[:, :, None]
    rows = {"a": (2, 4, 5), "b": (3, 6, 7)}
    models = {
        name: cv.Layers(*(axes[1] + 0.3 * axes[i] for i in own)) for name, own in rows.items()
    }
    ensemble = cv.Ensemble(models, cv.Gaussian(1.0))
    found = [cv.compare(ensemble, axes[1] + rng.normal(size=(20, 8, 1))) for _ in range(250)]
    assert np.mean([own.pairs[0].significant for own in found]) < 0.09


def test_a_readout_of_noise_scores_zero():
    rng = np.random.default_rng(0)
    ensemble = cv.Ensemble(dict(zip("ab", rng.normal(size=(2, 40, 5)), strict=True)), cv.Linear())
    assert abs(cv.compare(ensemble, rng.normal(size=(3, 40, 30))).models["a"].score) < 0.07


def test_stimuli_that_count_from_one_are_refused():
    rows = pd.DataFrame({"stimulus": np.arange(1, 25), "answer": A[:, 0]})
    with pytest.raises(cv.InputError, match="Subtract 1"):
        cv.compare(cv.Ensemble({"a": A[:, 0], "b": B[:, 0]}, cv.Gaussian()), rows)


def test_patterns_of_differing_widths_with_a_missing_measurement(peer):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"stimulus": np.tile(np.arange(24), 3), "run": np.repeat([1, 2, 3], 24)}
    ).sample(frac=1, random_state=0)
    patterns = [
        A[table.stimulus] @ rng.normal(size=(5, n)) + rng.normal(size=(72, n)) for n in (30, 45)
    ]
    ensemble = cv.Ensemble(MODELS, cv.Geometry())
    found = cv.compare(ensemble, patterns, table=table)
    data = peer.data.Dataset(
        patterns[1], obs_descriptors={k: v.to_numpy() for k, v in table.items()}
    )
    theirs = peer.rdm.calc_rdm(data, "crossnobis", "stimulus", cv_descriptor="run")
    model = peer.rdm.RDMs(pdist(A, "sqeuclidean"))
    assert found.subject_scores[1, 0] == pytest.approx(
        peer.rdm.compare(theirs, model, "cosine_cov").item()
    )
    patterns[0][5] = np.nan
    gapped = cv.compare(ensemble, patterns, table=table)
    assert gapped.left_out == {"unanswered": 1}
    assert gapped.subject_scores == pytest.approx(found.subject_scores, abs=0.01)


@pytest.mark.parametrize("response", [cv.Geometry(), cv.Geometry(weighted=True), cv.Linear()])
def test_fitted_layers_find_the_truth_and_gain_nothing_from_noise(response):
    rng = np.random.default_rng(1)
    truth, *noise = rng.normal(size=(9, 48, 4))
    models = {"real": cv.Layers(early=noise[0], late=truth), "fake": cv.Layers(*noise[1:])}
    data = [truth @ rng.normal(size=(4, n)) + rng.normal(size=(2, 48, n)) for n in (20, 25, 30)]
    found = cv.compare(cv.Ensemble(models, response), data, resamples=100)
    assert found.models["real"].score > 0.75
    assert found.models["fake"].score < 0.3
    assert found.models["real"].fitted in ("layer late", "weighted layers", "layer late, ridge")


def test_the_pareto_set():
    rng = np.random.default_rng(1)
    sets = {"early": 0.7 * A + 0.3 * B, "late": 0.7 * B + 0.3 * A}
    data = {name: own + 0.3 * rng.normal(size=(6, 24, 5)) for name, own in sets.items()}
    front = cv.compare(cv.Ensemble(MODELS, cv.Gaussian()), data).pareto
    assert [own["member"] for own in front.values()] == [True, True, False]
    assert front["a"]["probability"] > 0.95 > 0.05 > front["c"]["probability"]


def test_a_design_is_analysed_over_subjects_and_one_subject_is_not_many():
    ensemble = cv.Ensemble(MODELS, cv.Gaussian(1.0))
    design = cv.design(ensemble, size=12, precision=0.1)
    data = A[design.indices] + np.random.default_rng(1).normal(size=(4, 12, 5))
    found = cv.compare(ensemble, data, design)
    assert (found.best, found.over) == ("a", "subjects")
    assert "holds for these stimuli" in found.notes[0]
    alone = cv.compare(ensemble, data[None], design)
    assert (alone.over, alone.models["a"].interval, alone.pairs[0].p) == (None, None, None)
    with pytest.raises(cv.InputError, match="one subject"):
        cv.compare(ensemble, data[None], design, over="subjects")
    with pytest.raises(cv.InputError, match="at least 10"):
        cv.compare(cv.Ensemble({"a": A[:5], "b": B[:5]}, cv.Gaussian()), data[:, :5], over="both")


def test_rows_are_matched_by_id_and_all_are_accounted_for(tmp_path):
    names = [f"img{n}.png" for n in range(24)]
    models = {"a": pd.Series(A[:, 0], names), "b": pd.Series(B[:, 0], names)[::-1]}
    data = A[:, 0] + np.random.default_rng(1).normal(size=(3, 24)).round(2)
    lines = [
        f"p{s};pics/{names[n]};{data[s, n]}".replace(".", ",").replace(",png", ".png")
        for s, n in np.ndindex(3, 24)
    ]
    extra = ["p0;other.png;1", "p1;img0.png;", ";;", "p2;;3"]
    (tmp_path / "long.csv").write_text(
        "\n".join(["My study", "Participant;Stimulus;Rating", *lines[::-1], *extra])
    )
    found = cv.compare(cv.Ensemble(models, cv.Gaussian(1.0)), tmp_path / "long.csv")
    plain = cv.compare(cv.Ensemble({"a": A[:, 0], "b": B[:, 0]}, cv.Gaussian(1.0)), data)
    assert found.subject_scores[::-1] == pytest.approx(plain.subject_scores)
    assert found.left_out == {
        "without a stimulus": 1,
        "with an unknown stimulus": 1,
        "unanswered": 1,
    }


def test_square_rdms_with_scans_and_a_struct_of_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = np.array(
        [(squareform(pdist(v, "sqeuclidean")), k) for k, v in MODELS.items()],
        [("RDM", "O"), ("name", "O")],
    )
    io.savemat("models.mat", {"Models": models})
    np.save("data.npy", np.reshape(list(map(squareform, RDMS[:6])), (3, 2, 24, 24)))
    assert main(["compare", "models.mat", "--data", "data.npy", "--rdms", "--out", "out"]) == 0
    record = json.loads((tmp_path / "out/result.json").read_text())
    means = RDMS[:6].reshape(3, 2, -1).mean(axis=1)
    assert record["models"]["b"]["score"] == pytest.approx(
        float(cv.rsa.compare(means, pdist(B, "sqeuclidean")).mean()), abs=1e-5
    )
