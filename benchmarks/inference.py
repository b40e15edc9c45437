"""`compare` beside rsatoolbox's bootstrap, and `power` beside one recovery run."""

import os
from pathlib import Path

import jax
import numpy as np
import rsatoolbox
from common import describe_machine, seconds

import controversy as cv
from controversy.files.arrays import read_array


def bootstrap() -> None:
    """Resample subjects and stimuli 1,000 times. The peer's time is scaled up from 10."""
    folder = Path(os.environ["CONTROVERSY_DATA"], "it92")
    models = read_array(folder / "92_modelRDMs.mat").astype(float)
    data = read_array(folder / "92_brainRDMs.mat").astype(float).mean(axis=1)
    theirs = [
        rsatoolbox.model.ModelFixed(str(n), rsatoolbox.rdm.RDMs(m[None]))
        for n, m in enumerate(models)
    ]
    ours, measured = (
        {str(n): cv.models.rdm(m) for n, m in enumerate(models)},
        rsatoolbox.rdm.RDMs(data),
    )
    print("comparator   ours, s   dual bootstrap, s   plain bootstrap, s")
    for name in ("corr", "cosine_cov", "spearman", "tau-a"):
        ensemble = cv.Ensemble(ours, cv.Geometry(comparator=name))
        own = seconds(lambda: cv.compare(ensemble, data, rdms=True, over="both"))
        dual, plain = (
            100 * seconds(lambda: run(theirs, measured, method=name, N=10, verbose=-1))
            for run in (
                rsatoolbox.inference.eval_dual_bootstrap,
                rsatoolbox.inference.eval_bootstrap,
            )
        )
        print(
            f"{name:12} {own:7.2f} {dual:10.1f} ({dual / own:4.0f}x) {plain:12.1f} "
            f"({plain / own:4.0f}x)"
        )


def curves() -> None:
    """Time whole plans, random sets and scenarios included, for 20 stimuli and six models."""
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(800, 50)) + rng.gamma(4, 0.03, (800, 1)) * rng.normal(
        size=(6, 800, 50)
    )
    print("\nresponse   over       recovery, s   power, s   ratio   compiled already")
    for response, own in (
        (cv.Gaussian(5.0), tables),
        (cv.Poisson(), np.exp(tables / 5)),
        (cv.Geometry(2.0), tables),
    ):
        ensemble, rows = cv.Ensemble(dict(zip("abcdef", own, strict=True)), response), np.arange(20)
        for vary in ("subjects", "repeats") if isinstance(response, cv.Gaussian) else ("subjects",):
            times = []
            for run in (
                lambda: cv.recover(ensemble, rows),
                lambda: cv.power(ensemble, rows, vary=vary),
            ):
                jax.clear_caches()
                times += [seconds(run), seconds(run)]
            cold, warm = times[2] / times[0], times[3] / times[1]
            print(
                f"{type(response).__name__:10} {vary:10} {times[0]:11.1f} {times[2]:10.1f} "
                f"{cold:7.1f} {warm:10.1f}"
            )


if __name__ == "__main__":
    describe_machine("rsatoolbox")
    bootstrap()
    curves()
