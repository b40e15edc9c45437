"""How many odd-one-out trials identify one of six ResNet stages nine times in ten?

Random and chosen triplets of the V4 photos are judged by one plain NumPy simulation.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import softmax

import controversy as cv

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_layers

LAPSE, DRAWS = 0.05, 4000
FEATURES = v4_layers.resnet_stages()
SCALED = [(f - f.mean(axis=0)) / np.sqrt(f.var(axis=0).sum()) for f in FEATURES.values()]
RNG = np.random.default_rng(1)


def recovery(trials: np.ndarray) -> np.ndarray:
    """Give the recovery after each trial."""
    others = trials[:, [1, 0, 0]], trials[:, [2, 2, 1]]
    logits = np.array([-np.square(f[others[0]] - f[others[1]]).sum(axis=2) for f in SCALED])
    each = (1 - LAPSE) * softmax(logits, axis=2) + LAPSE / 3
    wins = []
    for truth, own in enumerate(each):
        answers = (RNG.random((DRAWS, len(trials), 1)) > own.cumsum(axis=1)[:, :2]).sum(axis=2)
        evidence = np.log(each)[:, np.arange(len(trials)), answers].cumsum(axis=2)
        wins.append(np.mean(evidence.argmax(axis=0) == truth, axis=0))
    return np.mean(wins, axis=0)


if __name__ == "__main__":
    sets = (RNG.permutation(1200).reshape(400, 3) for _ in range(15))
    needed = [np.argmax(recovery(trials) >= 0.9) + 1 for trials in sets]
    print(f"random: median {np.median(needed):.0f} trials, from {min(needed)} to {max(needed)}")
    ensemble = cv.Ensemble(FEATURES, cv.Choice(3, 1.0, LAPSE))
    for size in (24, 28, 32, 48):
        start = time.perf_counter()
        design = cv.design(ensemble, size=size)
        spent, plain = time.perf_counter() - start, recovery(design.indices.reshape(-1, 3))[-1]
        print(f"{size} chosen in {spent:.0f} s: {plain:.1%} plainly; {design.recovery}")
