"""Confirm the V4 study's reported recovery by adding noise to raw responses, in plain NumPy.

Run: python experiments/check_v4_selection.py DIR
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_ridge


def error_rate(predictions: np.ndarray, sets: Iterable, noise: float, runs: int) -> float:
    """Give how often the model nearest to the noisy data is not the true one."""
    rng, errors = np.random.default_rng(1), []
    for rows in sets:
        means = predictions[:, rows].reshape(len(predictions), -1)
        for truth, mean in enumerate(means):
            data = mean + noise * rng.standard_normal((runs, len(mean)))
            nearest = np.argmin((means**2).sum(axis=1) - 2 * data @ means.T, axis=1)
            errors.append(np.mean(nearest != truth))
    return float(np.mean(errors))


def check(folder: Path) -> dict[str, tuple[float, float]]:
    """Give the simulated and the reported error, for the design and for random sets."""
    record = json.loads((folder / "result.json").read_text())
    predictions = np.stack(list(v4_ridge.predictions().values()))
    noise, chosen = record["settings"]["response"]["noise"], [r["index"] for r in record["stimuli"]]
    rng = np.random.default_rng(2)
    random = (rng.choice(predictions.shape[1], len(chosen), replace=False) for _ in range(1000))
    return {
        "design": (
            error_rate(predictions, [chosen] * 10, noise, 2000),
            1 - record["recovery"]["accuracy"],
        ),
        "random sets": (
            error_rate(predictions, random, noise, 20),
            1 - record["baseline"]["accuracy"],
        ),
    }


if __name__ == "__main__":
    for name, (simulated, reported) in check(Path(sys.argv[1])).items():
        print(
            f"{name}: error {simulated:.2%} in 120,000 plain simulations, reported {reported:.2%}"
        )
