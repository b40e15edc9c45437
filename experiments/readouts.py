"""Designs that allow for a refitted readout, beside designs that take a fitted one as fixed.

Six ResNet stages are fitted by ridge regression to V4 neurons on 400 photos. 20 of the other 800
are chosen, and every set is judged under an analysis that refits each readout by cross-validated
ridge regression. That is done in two settings:

- new neurons: the pilot's are lost, so each readout is unknown and is fitted to the 20 alone;
- same neurons: readouts come from the pilot's posterior, and are refitted on pilot and new data.

Run: python experiments/readouts.py
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

import controversy as cv

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_layers

SIZE, NEURONS = 20, 10


def compare(models: dict[str, np.ndarray], seed: int) -> dict[str, list[float]]:
    """Give the errors of random sets and of both designs, for one draw of the pilot."""
    rng = np.random.default_rng(seed)
    shown, neurons = rng.permutation(1200)[:400], rng.permutation(89)[:NEURONS]
    pilot = stats.zscore(v4_layers.responses()[np.ix_(shown, neurons)])
    bank, options = cv.Bank(exclude=shown), {"size": SIZE, "seed": seed}
    fitted = {name: cv.fit_readout(own, pilot, shown) for name, own in models.items()}
    ignoring = cv.design(cv.Ensemble(fitted, cv.Gaussian(0.8)), bank, **options)
    errors = {}
    for setting, response in (
        ("new neurons", cv.Linear(0.8, NEURONS, refit=True)),
        ("same neurons", cv.Linear(pilot=pilot, pilot_stimuli=shown, refit=True)),
    ):
        ensemble = cv.Ensemble(models, response)
        allowing = cv.design(ensemble, bank, **options)
        each = (allowing.baseline, cv.recover(ensemble, ignoring, seed=seed), allowing.recovery)
        errors[setting] = [1 - estimate.accuracy for estimate in each]
    return errors


if __name__ == "__main__":
    models = v4_layers.resnet_stages()
    runs = [compare(models, seed) for seed in range(5)]
    print("| setting | random | readout ignored | allowed for | pilots in which that won |")
    print("|---" * 5 + "|")
    for setting in runs[0]:
        errors = np.array([run[setting] for run in runs])
        means = " | ".join(f"{error:.1%}" for error in errors.mean(axis=0))
        print(f"| {setting} | {means} | {np.sum(errors[:, 2] < errors[:, 1])} of {len(runs)} |")
