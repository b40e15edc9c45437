"""MAD competition, checked on the saved files by scikit-image."""

import csv
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import controversy as cv
from controversy.cli.main import main

PHOTO = np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((56, 40)))
GREY = PHOTO[..., 1]
QUICK = cv.LevelSet(30)


def distances(reference, image):
    skimage = pytest.importorskip("skimage.metrics", reason="needs the `dev` extra")
    a, b = np.atleast_3d(reference) / 255, np.atleast_3d(image) / 255
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    ssim = skimage.structural_similarity(a, b, data_range=1, channel_axis=2, **options)
    return {"mse": np.mean((a - b) ** 2), "ssim": 1 - ssim}


@pytest.mark.parametrize("sd", [0.5, 8, 80])
def test_ssim_agrees_with_scikit_image(sd):
    noisy = np.clip(PHOTO + sd * np.random.default_rng(0).normal(size=PHOTO.shape), 0, 255)
    ours = cv.metrics.ssim_distance(PHOTO / 255, noisy / 255)
    assert ours == pytest.approx(distances(PHOTO, noisy)["ssim"], rel=2e-4)


def test_ssim_gradient_agrees_with_finite_differences():
    noise, direction = np.random.default_rng(0).normal(size=(2, *PHOTO.shape))
    noisy = PHOTO + 10 * noise
    slope = jax.grad(cv.metrics.ssim_distance, 1)(PHOTO / 255, jnp.asarray(noisy / 255))
    up, down = (distances(PHOTO, noisy + s * 0.01 * direction)["ssim"] for s in (1, -1))
    assert np.sum(slope * direction) / 255 == pytest.approx((up - down) / 0.02, rel=2e-3)


@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16"])
def test_the_saved_files_hold_their_metric(tmp_path, mode):
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "I;16" else None
    (image or Image.fromarray(PHOTO).convert(mode)).save(tmp_path / "photo.png")
    out = tmp_path / "out"
    command = ["mad", str(tmp_path / "photo.png"), "--metrics", "mse", "ssim", "--steps", "30"]
    assert main([*command, "--noise", "2", "25", "--out", str(out)]) == 0
    reference = np.asarray(Image.open(out / "reference.png"))
    assert reference.shape[:2] == (40, 56)
    assert mode != "I;16" or (reference == GREY).all()
    starts = {
        s["level"]: s["file"] for s in json.loads((out / "result.json").read_text())["starts"]
    }
    assert starts[2] == "start.png"
    rows = list(csv.DictReader((out / "design.csv").open()))
    assert len(rows) == 8
    for row in rows:
        files = (row["file"], starts[float(row["level"])])
        own, start = (distances(reference, np.asarray(Image.open(out / name))) for name in files)
        assert own[row["held"]] == pytest.approx(start[row["held"]], rel=0.005)
        ratio = own[row["varied"]] / start[row["varied"]]
        assert ratio > 1.2 if row["goal"] == "max" else ratio < 0.8


def test_two_quadratic_metrics_reach_their_known_extremes():
    weights = jnp.where(jnp.arange(56)[:, None] < 28, 4.0, 1.0)

    def weighted(reference, image):
        return jnp.mean(weights * (image - reference) ** 2)

    result = cv.mad(np.full((40, 56), 0.5), ["mse", weighted], levels=10)
    ratios = np.divide(result.scores["metric_weighted"], result.scores["metric_mse"])
    assert ratios == pytest.approx([1, 4, 4, 1], rel=0.01)


def test_an_inequality_never_moves_the_held_metric_with_the_other():
    def left(reference, image):
        return jnp.mean((image - reference)[:, :28] ** 2)

    def tilted(reference, image):
        return 0.1 - jnp.mean((image - reference)[:, 28:] ** 2) + 0.5 * left(reference, image)

    for row in cv.mad(GREY, [left, tilted], inequality=True, search=QUICK).table():
        assert row["status"] == "accepted"
        assert row["held_ratio"] <= 1.005 if row["goal"] == "max" else row["held_ratio"] >= 0.995
    assert row["held_ratio"] < 0.9 or row["varied_ratio"] > 2


def test_an_inequality_is_no_worse_than_the_equality():
    equal, relaxed = (cv.mad(GREY, inequality=own, search=QUICK) for own in (False, True))
    gains = np.subtract(relaxed.scores["varied_ratio"], equal.scores["varied_ratio"]) * [
        -1,
        1,
        -1,
        1,
    ]
    assert relaxed.status == "complete"
    assert min(gains / np.maximum(equal.scores["varied_ratio"], 1)) > -0.02


def test_three_metrics_compete_pair_by_pair_and_torch_joins():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3), torch.nn.Tanh())
    metrics = {
        "mse": "mse",
        "quartic": cv.metrics.torch(lambda a, b: ((a - b) ** 4).mean((1, 2, 3))),
        "deep": cv.models.encoder(network, "1", pool="none"),
    }
    result = cv.mad(GREY, metrics, search=QUICK)
    assert len(result.images) == 12
    assert result.status == "complete"

    def features(image):
        return network(torch.tensor(image / 255).float().permute(2, 0, 1)).detach().numpy()

    own, start = (
        np.mean((features(image) - features(result.reference)) ** 2)
        for image in (result.images[-1], result.starts[0])
    )
    assert own == pytest.approx(start, rel=0.005)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda a, b: np.abs(np.asarray(a) - np.asarray(b)).mean(), "mine: It has no gradient"),
        (lambda a, b: jnp.mean(jnp.round(255 * (a - b)) ** 2), "mine: It has no gradient"),
        (lambda a, b: jnp.sqrt(1e-9 + jnp.mean((a - b) ** 2)), "never disagree"),
        (lambda a, b: jnp.log(jnp.mean((a - b) ** 2)), "not finite at the reference"),
        (lambda a, b: (a - b) ** 2, "numbers for one image"),
        ("sim", "Did you mean 'ssim'"),
    ],
)
def test_a_bad_metric_is_named(metric, message):
    with pytest.raises(cv.InputError, match=message):
        cv.mad(GREY, {"mse": "mse", "mine": metric})


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (GREY * 1.0, "0 to 1"),
        (GREY[:8], "at least 11"),
        (PHOTO.T, "height, width"),
        ("no", "no im"),
    ],
)
def test_a_bad_image_is_named(image, message):
    with pytest.raises(cv.InputError, match=message):
        cv.mad(image)
