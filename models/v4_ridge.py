"""Six encoding models of 89 macaque V4 neurons, and the photos that they were not fitted on.

Each is a ridge regression from one of the ResNet stages in `v4_layers.py`, fitted on a random
third of 1,200 photos. Predictions are in units of each neuron's SD.
"""

import functools
from typing import Any

import numpy as np
import v4_layers
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import controversy as cv

FITTED, HELD_OUT = map(np.sort, np.split(np.random.default_rng(0).permutation(1200), [400]))


@functools.cache
def predictions() -> dict[str, np.ndarray]:
    """Give each model's `[photo, neuron]` predictions for the 800 held-out photos."""
    responses = StandardScaler().fit_transform(v4_layers.responses()[FITTED])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 6, 25)))
    return {
        name: ridge.fit(features[FITTED], responses).predict(features[HELD_OUT])
        for name, features in v4_layers.resnet_stages().items()
    }


def ensemble() -> cv.Ensemble:
    return cv.Ensemble(predictions(), cv.Gaussian())


def photos() -> Any:
    """Give the held-out photos, in the order of the predictions."""
    return v4_layers.photos().subset(HELD_OUT)
