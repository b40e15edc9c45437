"""The demos and the studies in `experiments/`, run as a user runs them."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from controversy.cli.main import main
from controversy.demos import tuning

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


def run(out, *arguments):
    assert main([*map(str, arguments), "--out", str(out)]) == 0
    return json.loads((out / "result.json").read_text())


def test_the_digits_demo(tmp_path):
    record = run(tmp_path, "demo")
    assert record["recovery"]["accuracy"] > 0.99
    assert record["baseline"]["accuracy"] < 0.65
    assert np.mean([row["score"] for row in record["stimuli"]]) > 0.85
    assert len(list(tmp_path.glob("stimuli/*.png"))) == 15


def test_the_tuning_demo_agrees_with_a_plain_simulation(tmp_path):
    record = run(tmp_path, "demo", "tuning")
    rng = np.random.default_rng(0)

    def accuracy(orientations):
        rates = np.stack([model(orientations) for model in tuning.MODELS.values()])
        scores = np.einsum("trk,mrk->trm", rng.poisson(rates), np.log(rates)) - rates.sum(axis=2).T
        return np.mean(scores.argmax(axis=2) == np.arange(3)[:, None])

    chosen = np.tile([row["orientation"] for row in record["stimuli"]], (50_000, 1))
    assert record["recovery"]["accuracy"] == pytest.approx(accuracy(chosen), abs=0.003)
    assert record["baseline"]["accuracy"] == pytest.approx(
        accuracy(rng.uniform(0, 180, chosen.shape)), abs=0.008
    )
    assert (tmp_path / "figure.png").exists()


def test_the_cat_or_dog_image_holds_under_fresh_jitter(resnets, tmp_path):
    record = run(tmp_path, "run", EXPERIMENTS / "cat_or_dog.toml")
    score = runpy.run_path(str(EXPERIMENTS / "check_class_pairs.py"))["score"]
    image = np.asarray(Image.open(tmp_path / record["stimuli"][0]["file"]))
    assert score(image, resnets, 283, 178, shifts=32) >= 0.85


def test_v4_selection_is_confirmed_and_errs_a_third_as_often(resnets, v4_data, tmp_path):
    run(tmp_path, "run", EXPERIMENTS / "v4_selection.toml")
    errors = runpy.run_path(str(EXPERIMENTS / "check_v4_selection.py"))["check"](tmp_path)
    for simulated, reported in errors.values():
        assert simulated == pytest.approx(reported, abs=0.006)
    assert errors["random sets"][0] == pytest.approx(0.2, abs=0.02)
    assert errors["design"][0] <= errors["random sets"][0] / 3
