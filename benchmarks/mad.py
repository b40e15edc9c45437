"""MAD competition beside plenoptic, and the held metric on saved images.

Plenoptic gets, for each of the four images, the weight and rate whose result after 1,000 steps is
best among those that hold within 1%. Tuning is not timed. Its time is that of the first step at
which it holds and is within 1% of that result. Ours is a whole `cv.mad` with the fewest steps at
which all four saved 8-bit images are as good.
"""

import itertools
import time
import warnings

import numpy as np
import plenoptic as po
import skimage
import torch
from common import describe_machine, seconds
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

import controversy as cv

PHOTOS = {
    "coffee": skimage.data.coffee(),
    "cat": skimage.data.chelsea(),
    "rocket": skimage.data.rocket(),
    "temple": load_sample_image("china.jpg"),
    "flower": load_sample_image("flower.jpg"),
}
THEIRS = {"mse": po.metric.mse, "ssim": lambda a, b: 1 - po.metric.ssim(a, b)}
SIDE, STEPS = 128, 1000


def distance(name: str, reference: np.ndarray, image: np.ndarray) -> float:
    a, b = reference / 255, image / 255
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    ssim = skimage.metrics.structural_similarity(a, b, data_range=1, channel_axis=2, **window)
    return np.mean((a - b) ** 2) if name == "mse" else 1 - ssim


def drifts() -> None:
    print("photo    size       worst drift at SD 2, 8, 25   seconds")
    for name, photo in PHOTOS.items():
        small = np.asarray(ImageOps.contain(Image.fromarray(photo), (256, 256)))
        start, worst = time.perf_counter(), dict.fromkeys((2, 8, 25), 0.0)
        result = cv.mad(small, levels=list(worst))
        spent, starts = time.perf_counter() - start, dict(zip(worst, result.starts, strict=True))
        for row, image in zip(result.table(), result.images, strict=True):
            own, level = (distance(row["held"], small, i) for i in (image, starts[row["level"]]))
            worst[row["level"]] = max(worst[row["level"]], abs(own / level - 1))
        print(
            f"{name:8} {small.shape[:2]}", *(f"{d:8.3%}" for d in worst.values()), f"{spent:9.1f}"
        )


def plenoptic(result: cv.Mad, row: dict, weight: float, rate: float) -> tuple[float, float]:
    """Give the ratio that it ends at, and the time that it took to get there."""
    image, start = (
        torch.tensor(i[..., 0] / 255).float()[None, None]
        for i in (result.reference, result.starts[0])
    )
    varied, held = (THEIRS[row[key]](image, start).item() for key in ("varied", "held"))
    metrics = THEIRS[row["varied"]], THEIRS[row["held"]]
    mad = po.MADCompetition(
        image, *metrics, row["goal"], weight * varied / held**2, penalty_lambda=1
    )
    mad.setup(optimizer_kwargs={"lr": rate})
    mad.mad_image.data.copy_(start)
    mad._reference_metric_target = held
    spent = seconds(lambda: mad.synthesize(STEPS, stop_criterion=0))
    ratios = np.ravel(mad.optimized_metric_loss) / varied
    holds = np.abs(np.ravel(mad.reference_metric_loss) / held - 1) <= 0.01
    sign = 1 if row["goal"] == "max" else -1
    best = np.where(holds, sign * ratios, -np.inf).max()
    first = np.argmax(holds & (sign * ratios >= best - 0.01 * max(abs(best), 1)))
    return sign * best, spent * (first + 1) / STEPS


def race(photo: np.ndarray) -> None:
    grey = np.asarray(ImageOps.fit(Image.fromarray(photo).convert("L"), (SIDE, SIDE)))
    cold = time.perf_counter()
    usual = cv.mad(grey)
    cold = time.perf_counter() - cold
    signs = np.where(np.array(usual.scores["goal"]) == "max", 1, -1)
    theirs = []
    for row, sign in zip(usual.table(), signs, strict=True):
        grid = itertools.product((30, 300) if sign < 0 else (100, 1000), (0.002, 0.01))
        theirs.append(max((plenoptic(usual, row, *own) for own in grid), key=lambda r: sign * r[0]))
    ratios, spent = np.transpose(theirs)
    for steps in (10, 15, 20, 30, 50, 100, 200, 400):
        reached = cv.mad(grey, search=cv.LevelSet(steps)).scores["varied_ratio"]
        if all(signs * (reached - ratios) >= -0.01 * np.maximum(ratios, 1)):
            break
    else:
        print("We never reach it.")
    ours = np.median([seconds(lambda: cv.mad(grey, search=cv.LevelSet(steps))) for _ in range(3)])
    print(f"plenoptic {ratios.round(3)} in {spent.sum():.1f} s")
    print(
        f"ours      {np.round(reached, 3)}, {ours:.2f} s, {steps} steps: {spent.sum() / ours:.0f}x"
    )
    default = np.round(usual.scores["varied_ratio"], 3)
    print(f"default   {default} in {cold:.1f} s with compilation: {spent.sum() / cold:.1f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine("torch", "plenoptic")
    np.set_printoptions(suppress=True)
    race(PHOTOS["coffee"])
    drifts()
