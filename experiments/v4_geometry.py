"""RSA designs of 20 of the 1,200 V4 photos: our default beside the published heuristics.

Each method runs from five seeds with its default search, so the heuristics get the same restarts
and annealing as ours. Every set is then judged by plain NumPy, on 10,000 fresh experiments for
each model: 50 channels, two runs, a cross-validated RDM and the whitened cosine.

Run: python experiments/v4_geometry.py
"""

import sys
from pathlib import Path

import numpy as np

import controversy as cv

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_layers

SIZE, CHANNELS, STARTS = 20, 50, 5
METHODS = {
    "decorrelation": cv.Decorrelation(),
    "attenuated": cv.AttenuatedDecorrelation(),
    "default": None,
}


def gram(features: np.ndarray) -> np.ndarray:
    centred = features.astype(float) - features.mean(axis=0)
    return centred @ centred.T / np.mean(np.sum(centred**2, axis=1))


def error(
    grams: np.ndarray, rows: np.ndarray, noise: float, runs: int, rng: np.random.Generator
) -> float:
    """Give how often the whitened cosine picks a wrong model, from raw patterns."""
    centring = np.eye(len(rows)) - 1 / len(rows)
    own = centring @ grams[:, rows][:, :, rows] @ centring
    directions = own.reshape(len(own), -1) / np.linalg.norm(own, axis=(1, 2))[:, None]
    wrong = []
    for truth, (values, axes) in enumerate(map(np.linalg.eigh, own)):
        normals = rng.standard_normal((3, runs, len(rows), CHANNELS), np.float32)
        first, second = (axes * np.sqrt(values.clip(0))).astype(np.float32) @ normals[
            0
        ] + noise * normals[1:]
        moments = (first @ second.transpose(0, 2, 1)).reshape(runs, -1)
        wrong.append(np.mean(np.argmax(moments @ directions.T, axis=1) != truth))
    return float(np.mean(wrong))


def compare(models: dict[str, np.ndarray], noise: float, starts: int = STARTS) -> dict[str, float]:
    grams, rng = np.array([gram(own) for own in models.values()]), np.random.default_rng(0)
    ensemble = cv.Ensemble(models, cv.Geometry(noise, CHANNELS))
    random = (rng.choice(grams.shape[1], SIZE, replace=False) for _ in range(100 * starts))
    errors = {"random": np.mean([error(grams, rows, noise, 100, rng) for rows in random])}
    for name, objective in METHODS.items():
        designs = [
            cv.design(ensemble, None, objective, size=SIZE, seed=s, precision=0.05)
            for s in range(starts)
        ]
        errors[name] = np.mean([error(grams, d.indices, noise, 10_000, rng) for d in designs])
    return errors


if __name__ == "__main__":
    print(f"| models | noise | random | {' | '.join(METHODS)} | ratio to each heuristic | |")
    print("|---" * 8 + "|")
    for make in (v4_layers.resnet_stages, v4_layers.transformer_blocks):
        models = make()
        for noise in (1.5, 2.0, 3.0):
            errors = compare(models, noise)
            cells = [f"{value:.2%}" for value in errors.values()]
            cells += [f"{errors['default'] / errors[rival]:.2f}" for rival in list(METHODS)[:2]]
            print(f"| {make.__name__} | {noise:g} | {' | '.join(cells)} |", flush=True)
