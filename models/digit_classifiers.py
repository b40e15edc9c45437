"""The demo's three digit classifiers, trained afresh. No download."""

import functools

import numpy as np

import controversy as cv
from controversy.demos import digit_models

_digits = functools.cache(lambda: digit_models.digits(seed=0))


def ensemble() -> cv.Ensemble:
    """Give the classifiers, each calibrated on digits that it was not trained on."""
    images, labels, held_out, answers = _digits()
    models = digit_models.train(images, labels, seed=0)
    calibrated = {name: cv.calibrated(own, held_out, answers)[0] for name, own in models.items()}
    return cv.Ensemble(calibrated, cv.Categorical(lapse=0.1))


def held_out() -> np.ndarray:
    return _digits()[2]
