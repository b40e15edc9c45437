"""Selecting 100 stimuli for 8 models and 100 channels, as the bank grows tenfold.

Each row is a new process that runs a whole `cv.design`, recovery included, twice: the second run
compiles nothing. Memory is the peak beyond the input arrays, with the libraries counted in.
Run: python benchmarks/selection.py
"""

import multiprocessing

import numpy as np
from common import describe_machine, peak_memory, seconds

import controversy as cv

MODELS, CHANNELS, SIZE = 8, 100, 100


def measure(family: str, rows: int) -> tuple[float, float, float, str]:
    rng = np.random.default_rng(rows)
    shared = rng.standard_normal((rows, CHANNELS), np.float32)
    spread = rng.gamma(4, 0.0015, (rows, 1)).astype(np.float32)
    tables = {
        f"model {index}": np.exp(
            shared / 2 + spread * rng.standard_normal(shared.shape, np.float32)
        )
        for index in range(MODELS)
    }
    del shared
    ensemble = cv.Ensemble(tables, cv.Gaussian(1.0) if family == "Gaussian" else cv.Poisson())
    designs = []
    first, second = (seconds(lambda: designs.append(cv.design(ensemble, size=SIZE))) for _ in "12")
    peak = peak_memory()
    recovery = f"{designs[0].recovery.accuracy:.1%} against {designs[0].baseline.accuracy:.1%}"
    return first, second, (peak - sum(table.nbytes for table in tables.values())) / 1e9, recovery


def main() -> None:
    describe_machine()
    print("| response | bank | first run, s | second, s | growth | extra memory, GB | recovery |")
    print("|---|---|---|---|---|---|---|")
    for family, banks in (
        ("Gaussian", (10_000, 100_000, 1_000_000)),
        ("Poisson", (10_000, 100_000)),
    ):
        before = None
        for rows in banks:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                first, second, memory, recovery = pool.apply(measure, (family, rows))
            growth = f"{first / before[0]:.1f}, {second / before[1]:.1f}" if before else ""
            print(
                f"| {family} | {rows:,} | {first:.1f} | {second:.1f} | {growth} | "
                f"{memory:.2f} | {recovery} |"
            )
            before = (first, second)


if __name__ == "__main__":
    main()
