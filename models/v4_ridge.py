"""Six encoding models of 89 macaque V4 neurons, and the photos that they were not fitted on.

Each is a ridge regression from one of stages 1 to 3 of ResNet-18 or ResNet-50, pooled to 2 x 2,
fitted on a random third of 1,200 photos. Predictions are in units of each neuron's SD.

The data are from Cowley et al. (2023): `data_V4_responses/` in the GitHub repository
cowleygroup/V4_compact_models. Put `images_201025.zip` and `responses_201025.npy` in
`$CONTROVERSY_DATA/v4/`.
"""

import functools
import os
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import controversy as cv

FITTED, HELD_OUT = map(np.sort, np.split(np.random.default_rng(0).permutation(1200), [400]))


def _folder() -> Path:
    if "CONTROVERSY_DATA" not in os.environ:
        raise cv.InputError("Set CONTROVERSY_DATA to the folder that holds v4/. See v4_ridge.py.")
    return Path(os.environ["CONTROVERSY_DATA"], "v4")


def _all_photos() -> np.ndarray:
    return cv.read_images(_folder() / "images_201025.zip")[:]


def _stages(name: str, photos: np.ndarray) -> list[np.ndarray]:
    network = timm.create_model(name, pretrained=True, features_only=True, out_indices=(1, 2, 3))
    config = network.pretrained_cfg
    mean, std = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))
    batches = []
    with torch.no_grad():
        for batch in torch.from_numpy(photos).permute(0, 3, 1, 2).split(32):
            maps = network.eval()((batch / 255 - mean) / std)
            batches.append([torch.nn.functional.adaptive_avg_pool2d(m, 2).flatten(1) for m in maps])
    return [torch.cat(stage).numpy() for stage in zip(*batches, strict=True)]


@functools.cache
def predictions() -> dict[str, np.ndarray]:
    """Give each model's `[photo, neuron]` predictions for the 800 held-out photos."""
    responses = np.load(_folder() / "responses_201025.npy").T[FITTED]
    responses = StandardScaler().fit_transform(responses)
    photos, predicted = _all_photos(), {}
    for name in ("resnet18", "resnet50"):
        for stage, features in enumerate(_stages(f"{name}.a1_in1k", photos), start=1):
            ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 6, 25)))
            ridge.fit(features[FITTED], responses)
            predicted[f"{name} stage {stage}"] = ridge.predict(features[HELD_OUT])
    return predicted


def ensemble() -> cv.Ensemble:
    return cv.Ensemble(predictions(), cv.Gaussian())


def photos() -> np.ndarray:
    """Give the held-out photos, in the order of the predictions."""
    return _all_photos()[HELD_OUT]
