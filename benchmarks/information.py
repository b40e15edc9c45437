"""Information gain for Poisson models at an RMS error of 0.003, beside NumPy and Pyro.

Each method gets the smallest sample that meets the error on four tuning problems. Error and time
are then measured on four other problems. Run: python benchmarks/information.py
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import pyro
import torch
from common import describe_machine, seconds
from pyro.contrib.oed.eig import nmc_eig

import controversy as cv

TARGET = 0.003
Method = Callable[[np.ndarray, Any, int], float]


def problem(seed: int) -> np.ndarray:
    """Give the rates of 3 von Mises tuning curves at 8 random orientations."""
    rng = np.random.default_rng(seed)
    preferred, sharpness = rng.normal(90, 8, (3, 1)), rng.uniform(1.5, 3.5, (3, 1))
    angles = np.deg2rad(2 * (rng.uniform(0, 180, 8) - preferred))
    return 0.5 + 15 * np.exp(sharpness * (np.cos(angles) - 1))


def plain_numpy(rates: np.ndarray, draws: int, seed: int) -> float:
    """Sum over the true model exactly, and average the posterior's entropy over sampled counts."""
    counts = np.random.default_rng(seed).poisson(rates, (draws, *rates.shape))
    scores = np.log(rates) @ counts.reshape(-1, rates.shape[1]).T - rates.sum(axis=1)[:, None]
    scores -= scores.max(axis=0)
    scores -= np.log(np.exp(scores).sum(axis=0))
    return np.log(len(rates)) + np.mean(np.sum(np.exp(scores) * scores, axis=0))


KEYS = list(jax.random.split(jax.random.key(0), 200))


def ours(rates: np.ndarray, draws: int, seed: int) -> float:
    return float(cv.InformationGain(draws)(cv.Poisson(), rates[..., None], key=KEYS[seed]))


def nested(rates: np.ndarray, sizes: tuple[int, int], seed: int) -> float:
    table = torch.tensor(rates, dtype=torch.float32)

    def model(design: torch.Tensor) -> None:
        with pyro.plate_stack("samples", design.shape[:-1]):
            index = pyro.sample("model", pyro.distributions.Categorical(torch.ones(len(table))))
            pyro.sample("counts", pyro.distributions.Poisson(table[index]).to_event(1))

    pyro.set_rng_seed(seed)
    return float(nmc_eig(model, torch.zeros(1), "counts", "model", N=sizes[0], M=sizes[1]))


def measure(method: Method, size: Any, truths: dict[int, float], runs: int) -> tuple[float, float]:
    """Give the RMS error and the median time."""
    errors, times = [], []
    for (seed, truth), run in itertools.product(truths.items(), range(runs)):
        rates, run = problem(seed), run + runs * (seed % 4)
        times.append(seconds(lambda: errors.append(method(rates, size, run) - truth)))
    return float(np.sqrt(np.mean(np.square(errors)))), float(np.median(times))


def tune(method: Method, sizes: Iterable[Any], truths: dict[int, float], runs: int) -> Any:
    """Give the first size that meets the target, or else the most accurate."""
    errors = {}
    for size in sizes:
        errors[size] = measure(method, size, truths, runs)[0]
        if errors[size] <= TARGET:
            break
    return min(errors, key=errors.__getitem__)


def main() -> None:
    describe_machine("pyro-ppl")
    pyro.enable_validation(False)
    truths = {seed: plain_numpy(problem(seed), 2_000_000, 10**6) for seed in range(8)}
    tuning, testing = ({s: truths[s] for s in seeds} for seeds in (range(4), range(4, 8)))
    pairs = itertools.product((2_000, 8_000, 32_000, 64_000), (30, 100, 300, 1000))
    methods: dict[str, tuple[Method, Iterable[Any], int]] = {
        "controversy": (ours, (128, 256, 384, 512, 768, 1024, 1536, 2048, 4096), 50),
        "plain NumPy": (plain_numpy, (round(500 * 1.15**step) for step in range(40)), 50),
        "Pyro nmc_eig": (nested, sorted((p for p in pairs if np.prod(p) < 2e7), key=np.prod), 2),
    }
    sizes = {name: tune(m, options, tuning, runs) for name, (m, options, runs) in methods.items()}
    results = {
        name: measure(m, sizes[name], testing, runs) for name, (m, _, runs) in methods.items()
    }
    print("| method | samples | RMS error | ms | times ours |\n|---|---|---|---|---|")
    for name, (error, time) in results.items():
        ratio = time / results["controversy"][1]
        print(f"| {name} | {sizes[name]} | {error:.4f} | {1000 * time:.2f} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
