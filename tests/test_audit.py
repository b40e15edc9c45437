"""The audits tell the cases apart."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import io
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsRegressor

import controversy as cv
from controversy.audits.identification import permutation_p
from controversy.cli.main import main
from controversy.reconstruction import Inversion, Pipeline, Retrieval


def world(seed=0, noise=1.0, clusters=10, width=40, train=500, test=100):
    rng = np.random.default_rng(seed)
    labels = np.arange(train + test) % clusters
    centres = rng.normal(size=(clusters, width))
    features = 3 + centres[labels] + 0.6 * rng.normal(size=(len(labels), width))
    brain = features @ rng.normal(size=(width, 80)) / width**0.5 + noise * rng.normal(
        size=(len(labels), 80)
    )
    return (
        [cv.Split(brain[rows], features[rows]) for rows in (slice(train), slice(train, None))],
        labels,
        centres,
    )


def audit(train, test, *more, **options):
    return cv.audit(train, test, *more, map="pca", **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_faithful_decoder_passes_and_a_noisy_one_is_not_accused(seed):
    clean = audit(*world(seed, 0.5)[0])
    assert (clean.status, clean.checks["diversity"].numbers["clusters"]) == ("pass", 10)
    assert audit(*world(seed, 3.0)[0]).status != "fail"
    assert audit(*world(seed, 8.0)[0]).status != "fail"


@pytest.mark.parametrize("kind", ["retrieves", "names the cluster"])
def test_a_classifier_with_high_pairwise_accuracy_fails(kind):
    (train, test), labels, centres = world()
    rng = np.random.default_rng(1)
    predicted = 3 + centres[labels[500:]] + 0.3 * rng.normal(size=(100, 40))
    predicted = (
        train.features[labels[500:] + 10 * rng.integers(50, size=100)]
        if kind == "retrieves"
        else predicted
    )
    found = audit(
        cv.Split(features=train.features), cv.Split(features=test.features, predicted=predicted)
    )
    own = found.checks["identification"]
    assert (found.status, own.tested) == ("fail", "the given predictions")
    assert own.numbers["pairwise"] == pytest.approx(own.numbers["category_only"], abs=0.01)
    assert own.numbers["pairwise"] > 0.93
    assert "brain data" in found.missing["hold_out"]


def test_a_nearest_neighbour_regressor_is_retrieval():
    assert (
        "retrieval"
        in audit(*world()[0], translator=KNeighborsRegressor(1)).checks["identification"].verdict
    )


def test_noise_is_at_chance_with_nominal_false_positives():
    rng = np.random.default_rng(0)
    (train, test), _, _ = world()
    found = audit(train, cv.Split(rng.normal(size=test.brain.shape), test.features))
    assert found.status == "cannot tell"
    assert found.checks["identification"].numbers["pairwise"] == pytest.approx(0.5, abs=0.08)
    each = [
        permutation_p(rng.normal(size=(20, 40)) @ test.features[:20].T, np.arange(20), rng)
        for _ in range(400)
    ]
    assert np.mean(np.array(each) <= 0.05) == pytest.approx(0.05, abs=0.03)


@pytest.mark.parametrize("width", [40, 900])
def test_identification_agrees_with_bdpy_and_a_plain_loop(width):
    metrics = pytest.importorskip("bdpy.evals.metrics", reason="needs the `dev` extra")
    (train, test), _, _ = world(width=width, noise=0.7, train=200, test=40)
    found = audit(train, test)
    own, mean = found.checks["identification"].numbers, train.features.mean(axis=0)
    assert own["pairwise"] == pytest.approx(
        metrics.pairwise_identification(found.predicted - mean, test.features - mean).mean(),
        abs=1e-3,
    )
    near = np.corrcoef(found.predicted - mean, np.vstack([test.features, train.features]) - mean)[
        :40, 40:
    ]
    assert own["zero_shot"] == pytest.approx(np.mean(np.diag(near) > near[:, 40:].max(axis=1)))
    a, b = (
        x - x.mean(axis=1, keepdims=True) for x in (train.features - mean, test.features - mean)
    )
    left = b - (a.T @ np.linalg.lstsq(a.T, b.T, rcond=1e-8)[0]).T
    assert found.checks["collapse"].numbers["outside_span"] == pytest.approx(
        np.mean(np.sum(left**2, 1) / np.sum(b**2, 1)), abs=1e-4
    )


def test_few_clusters_do_not_carry_over_and_many_do():
    few, many = (
        audit(*world(noise=0.8, clusters=c, width=w)[0]).checks["hold_out"]
        for c, w in ((5, 200), (40, 12))
    )
    assert (few.status, many.status) == ("fail", "pass")


def test_repeats_are_no_lures_and_a_second_set_is_judged():
    (train, test), _, _ = world(noise=0.2)
    rng, rows = np.random.default_rng(0), np.arange(60) % 20
    second = cv.Split(features=rng.normal(size=(40, 40)), predicted=rng.normal(size=(40, 40)))
    found = audit(
        train,
        cv.Split(test.brain[rows] + 3 * rng.normal(size=(60, 80)), test.features[rows]),
        second,
    )
    own = found.checks["identification"].numbers
    assert (own["stimuli"], own["ties"]) == (20, 0)
    assert own["averaged"]["pairwise"] > own["pairwise"] > 0.7
    assert found.checks["out_of_distribution"].status == "fail"
    assert found.checks["shuffled"].numbers["best_shuffled"] > 0.7


def test_too_little_data_never_passes():
    (train, test), _, _ = world(noise=0.01)
    for count in (1, 9):
        assert (
            audit(train, cv.Split(test.brain[:count], test.features[:count])).status
            == "cannot tell"
        )
    alone = cv.Split(train.brain[:30], train.features[:30], labels=np.arange(30))
    with pytest.raises(cv.InputError, match="label of its own"):
        audit(alone, cv.Split(test.brain, test.features, labels=30 + np.arange(100)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x.T, y), "may need transposing"),
        (lambda x, y: (x[:, 1:], y), "79 voxels"),
        (lambda x, y: (np.where(np.arange(80) == 3, np.nan, x), y), "Row 0 of the test brain"),
        (
            lambda x, y: (x, np.where(np.arange(100)[:, None] == 7, np.nan, y)),
            "Row 7 of the test features",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    (train, test), _, _ = world()
    with pytest.raises(cv.InputError, match=message):
        audit(train, cv.Split(*change(test.brain, test.features)))


def test_the_published_leak(shared, tmp_path):
    file = shared("miyawaki/miyawaki_structured_28x28.mat")
    keys = {
        "brain-train": "fmriTrn",
        "brain-test": "fmriTest",
        "features-train": "stimTrn",
        "features-test": "stimTest",
    }
    assert (
        main(["audit", *(f"--{k}={file}:{v}" for k, v in keys.items()), "--out", str(tmp_path)])
        == 0
    )
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["overlap"]["duplicates"], record["status"]) == (12, "fail")
    assert np.load(tmp_path / "predicted.npy").shape == (12, 784)


def test_the_repeats_in_v1(shared):
    loaded = io.loadmat(shared("miyawaki/V1_mean_figure.mat"))
    brain, patterns = loaded["R2"].T, loaded["I2"].T
    rows = cv.reconstruction.split(np.unique(patterns, axis=0, return_inverse=True)[1], 0.3)
    found = audit(*(cv.Split(brain[own], patterns[own]) for own in rows))
    assert found.checks["overlap"].numbers["duplicates"] == 0
    assert (found.checks["identification"].numbers["stimuli"], found.status) == (3, "cannot tell")


DIGITS = (load_digits().images[:320, ..., None] / 16).astype(np.float32)


@pytest.mark.parametrize("faithful", [True, False])
def test_whole_pipelines(faithful, tmp_path):
    rng = np.random.default_rng(0)
    brain = DIGITS.reshape(320, -1) @ rng.normal(size=(64, 150)) + rng.normal(size=(320, 150))
    halves = {"top": lambda x: x[:, :4], "bottom": lambda x: x[:, 4:]}
    generator = Inversion(halves, cv.Pixels(8, 1), 0, 60) if faithful else Retrieval(halves)
    sets = [cv.Split(brain[rows], images=DIGITS[rows]) for rows in (slice(300), slice(300, None))]
    found = audit(*sets, pipeline=Pipeline(generator), embedding="pixels", best_of=2)
    for key in ("image_identification", "recovery"):
        assert found.checks[key].status == ("pass" if faithful else "fail")
    shuffled = found.checks["shuffled_images"].numbers
    assert shuffled["real"]["first"] > 0.85 > shuffled["all shuffled"]["first"]
    assert found.save(tmp_path).exists()


def test_a_reviewer_with_only_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = load_digits().target[:320]
    alike = [np.flatnonzero(target[:300] == own)[row] for row, own in enumerate(target[300:])]
    for name, rows in {"train": range(300), "test": range(300, 320), "made": alike}.items():
        (tmp_path / name).mkdir()
        for place, row in enumerate(rows):
            Image.fromarray((255 * DIGITS[row, ..., 0]).astype(np.uint8)).save(
                f"{name}/{place}.png"
            )
    flags = (
        "--images-train train --images-test test --reconstructions made --embedding pixels "
        "--map pca"
    )
    assert main(["audit", *flags.split(), "--out", "out"]) == 0
    record = json.loads((tmp_path / "out/result.json").read_text())
    assert record["image_identification"]["status"] == "fail"


@pytest.mark.parametrize("name", ["collapse", "diversity", "identification"])
def test_the_simulations_run(name, tmp_path):
    assert (
        main(["simulate", name, "--dimension", "32", "--preset", "text", "--out", str(tmp_path)])
        == 0
    )
    tables = json.loads((tmp_path / "result.json").read_text())["tables"]
    assert name != "diversity" or tables["clusters"][-1]["new"] > 0.9


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("categories", "each", "new"), [(60, 10, True), (150, 2, False), (150, 4, False)]
)
def test_knowing_only_the_category_never_passes(categories, each, new, labelled):
    rng = np.random.default_rng(categories + each)
    centres = 3 * rng.normal(size=(categories + 12, 40))
    known, tested = np.arange(categories * each) // each, np.arange(96) // 8 + categories * new
    train, test = (centres[own] + rng.normal(size=(len(own), 40)) for own in (known, tested))
    known, names = (known, tested) if labelled else (None, None)
    guesses = centres[tested] + 0.01 * rng.normal(size=test.shape)
    sets = (
        cv.Split(features=train, labels=known),
        cv.Split(features=test, predicted=guesses, labels=names),
    )
    assert cv.audit(*sets, map="pca").status != "pass"


def test_close_neighbours_in_few_dimensions_are_no_leak():
    rng = np.random.default_rng(0)
    train, test = np.split(rng.normal(size=(1100, 3)) @ rng.normal(size=(3, 40)), [1000])
    found = cv.audit(cv.Split(features=train), cv.Split(features=test), map="pca").checks["overlap"]
    assert found.numbers["near_duplicates"] > 5
    assert found.status != "fail"


def test_repeats_cannot_straddle_held_out_clusters():
    features = np.tile(np.random.default_rng(0).normal(size=(20, 4)), (2, 1))
    with pytest.raises(cv.InputError, match="Row 20 repeats"):
        cv.reconstruction.hold_out(features, features, np.arange(40) // 10)


@pytest.mark.parametrize("form", ["{1}", "s{0},{1}", "s{0}\t{1}"])
@pytest.mark.parametrize("header", [False, True])
def test_labels_as_people_save_them(tmp_path, monkeypatch, form, header):
    monkeypatch.chdir(tmp_path)
    rng, command = np.random.default_rng(0), ["audit", "--map", "pca", "--out", "run"]
    for name in ("train", "test"):
        np.save(name, rng.normal(size=(30, 5)))
        rows = [("", "kind")] * header + [(n, ("cat", "dog", "owl")[n % 3]) for n in range(30)]
        path = tmp_path / f"{name}.{'txt' if chr(9) in form else 'csv'}"
        path.write_text("\n".join(form.format(*row) for row in rows))
        command += [f"--features-{name}", f"{name}.npy", f"--labels-{name}", path.name]
    assert main(command) == 0
    assert "3 groups (from labels)" in (tmp_path / "run/report.html").read_text()


def test_flat_images_and_misnamed_reconstructions_are_refused(tmp_path):
    with pytest.raises(cv.InputError, match="flat rows"):
        cv.audit(cv.Split(images=np.eye(9)), cv.Split(images=np.eye(9)))
    for folder, numbers in (("test", (0, 1, 2)), ("made", (1, 2, 9))):
        (tmp_path / folder).mkdir()
        for number in numbers:
            Image.new("L", (4, 4), number).save(tmp_path / folder / f"s{number}.png")
    with pytest.raises(cv.InputError, match="share some names"):
        cv.audit(cv.Split(), cv.Split(images=tmp_path / "test", reconstructions=tmp_path / "made"))
