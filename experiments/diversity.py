"""The audit paper's Fig. 9b over 30 seeds, and what a designed training set saves."""

import numpy as np

import controversy as cv
from controversy.reconstruction import Ridge, simulations

WIDTH, CLUSTERS, BANK = 64, 200, 4000
SIZES = np.array([16, 23, 32, 45, 64, 90, 128, 181, 256, 362])


def sizes_needed(seed: int, evenness: float) -> list[float]:
    """Give the training sizes at which new clusters are named 80% of the time, among all."""
    rng = np.random.default_rng(seed)
    centres, teacher = (
        rng.normal(size=(CLUSTERS + 50, WIDTH)),
        rng.normal(size=(WIDTH, 500)) / WIDTH**0.5,
    )
    shares = np.arange(1, CLUSTERS + 1) ** (evenness - 1.0)
    new = CLUSTERS + np.arange(500) % 50
    labels = np.concatenate([rng.choice(CLUSTERS, BANK, p=shares / shares.sum()), new])
    features = centres[labels] + 0.1**0.5 * rng.normal(size=(len(labels), WIDTH))
    brain = features @ teacher + 2 * rng.normal(size=(len(labels), 500))

    def accuracy(rows: np.ndarray) -> float:
        predicted = Ridge().fit(brain[rows], features[rows]).predict(brain[BANK:])
        return np.mean(
            np.argmax(predicted @ (centres.T / np.linalg.norm(centres, axis=1)), axis=1) == new
        )

    def needed(rate) -> float:
        curve = []
        while len(curve) < len(SIZES) and max(curve, default=0) < 0.8:
            curve.append(rate(int(SIZES[len(curve)])))
        return float(np.exp(np.interp(0.8, curve[-2:], np.log(SIZES[: len(curve)][-2:]))))

    designed = needed(lambda size: accuracy(cv.reconstruction.span(features[:BANK], size)))
    return [
        designed,
        needed(lambda size: np.mean([accuracy(rng.choice(BANK, size, False)) for _ in range(4)])),
    ]


if __name__ == "__main__":
    for clusters in (32, 64, 128, 256, 512):
        each = [
            simulations.cell(
                simulations.PRESETS["code"], 512, clusters, np.random.default_rng([s, clusters])
            )
            for s in range(30)
        ]
        print(f"{clusters} clusters: known and new", np.mean(each, axis=0).round(3))
    for name, evenness in (("Zipf's law", 0), ("equal", 1)):
        designed, random = np.mean([sizes_needed(seed, evenness) for seed in range(3)], axis=0)
        print(f"cluster sizes by {name}: designed {designed:.0f}, random {random:.0f} stimuli")
