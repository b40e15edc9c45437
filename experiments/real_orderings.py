"""Do stimuli that are chosen blind order real models as the remaining stimuli do?

Each figure is the share of model pairs that a set orders unlike the rest, over random splits. No
design sees the responses to its candidates. With `shuffled`, the responses are given to the wrong
stimuli of the default design.
"""

import os
import sys
from pathlib import Path

import numpy as np
from scipy import optimize
from scipy.spatial.distance import squareform

import controversy as cv
from controversy.files.arrays import read_array

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_layers

SPLITS, RANDOM_SETS = 20, 50
QUICK = {"search": cv.Exchange(restarts=0, effort=0), "precision": 0.5}


def study(name: str, split) -> None:
    """`split` gives the candidates' number, the designs, and a function that scores the models."""
    each = []
    for rng in map(np.random.default_rng, range(SPLITS)):
        count, designs, scores = split(rng)

        def unlike(rows, shuffled=False, count=count, scores=scores, rng=rng):
            own = scores(rows, rng.permutation(rows) if shuffled else rows)
            rest = scores(*[np.setdiff1d(np.arange(count), rows)] * 2)
            return np.mean(
                ((own[:, None] > own) != (rest[:, None] > rest))[np.triu_indices(len(own), 1)]
            )

        size = len(designs["default"])
        row = {key: unlike(rows) for key, rows in designs.items()}
        row["random"] = np.mean(
            [unlike(rng.choice(count, size, False)) for _ in range(RANDOM_SETS)]
        )
        each.append(
            row | {"shuffled": np.mean([unlike(designs["default"], True) for _ in range(10)])}
        )
    for key in each[0]:
        own, gain = np.array([[row[key], row[key] - row["random"]] for row in each]).T
        print(
            f"{name} {key:9} {own.mean():6.1%}   less random: {gain.mean():+.1%} (SE "
            f"{gain.std(ddof=1) / SPLITS**0.5:.1%})"
        )


def v4(rng: np.random.Generator) -> tuple:
    """Fit six ridge models on 300 photos and their blend on 100, and choose 30 of the other 800."""
    fitted, pilot, rest = np.split(rng.permutation(1200), [300, 400])
    y = (RESPONSES - RESPONSES[fitted].mean(axis=0)) / RESPONSES[fitted].std(axis=0)
    each = np.array([cv.fit_readout(f, y[fitted], fitted).array for f in FEATURES.values()])
    misfit = (
        optimize.nnls(each[:, pilot].reshape(6, -1).T.astype(float), y[pilot].ravel())[1]
        / y[pilot].size ** 0.5
    )
    ensemble = cv.Ensemble(dict(zip(FEATURES, each[:, rest], strict=True)), cv.Gaussian(misfit))
    objectives = {"default": None, "ordering": cv.Ordering()}
    designs = {
        k: cv.design(ensemble, objective=o, size=30, **QUICK).indices for k, o in objectives.items()
    }
    return (
        800,
        designs,
        lambda rows, seen: -np.square(each[:, rest[rows]] - y[rest[seen]]).mean(axis=(1, 2)),
    )


def it92(rng: np.random.Generator) -> tuple:
    """Take 8 of the 16 judges, fit the blend on 20 objects, and choose 16 of the other 72."""
    pilot, rest = np.split(rng.permutation(92), [20])
    data = JUDGED[rng.permutation(16)[:8]].mean(axis=0)

    def part(rdm: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return squareform(2 * rdm[np.ix_(rows, rows)] / rdm.mean(), checks=False)

    columns = np.transpose(
        [part(own, pilot) for own in (*MODELS, np.ones((92, 92)), -np.ones((92, 92)))]
    )
    weights, residual = optimize.nnls(columns, part(data, pilot))
    misfit = residual / len(columns) ** 0.5 / weights[:-2].sum()
    rdms = {str(n): cv.models.rdm(own[np.ix_(rest, rest)]) for n, own in enumerate(MODELS)}
    ensemble = cv.Ensemble(rdms, cv.Geometry(2.0, comparator="pearson"))
    objectives = {"default": None, "ordering": cv.Ordering(misfit)}
    designs = {
        k: cv.design(ensemble, objective=o, size=16, **QUICK).indices for k, o in objectives.items()
    }

    def scores(rows: np.ndarray, seen: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(
                np.corrcoef([part(data, rest[seen]), *(part(m, rest[rows]) for m in MODELS)])[0, 1:]
            )

    return 72, designs, scores


if __name__ == "__main__":
    FEATURES, RESPONSES = v4_layers.resnet_stages(), v4_layers.responses()
    FOLDER = Path(os.environ["CONTROVERSY_DATA"], "it92")
    MODELS, JUDGED = (
        read_array(FOLDER / f"92_{own}RDMs.mat").astype(float) for own in ("model", "behav")
    )
    study("V4  ", v4)
    study("it92", it92)
