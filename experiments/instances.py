"""RSA designs made on several training seeds of each network, beside designs made on one.

Both choose 12 digits for the four architectures in models/digit_seeds.py. Both are judged alike:
four seeds that neither saw generate the data, and the analysis uses four others, which the first
design was made on. The second design was made on the first of those. Each repeat trains afresh.

Run: python experiments/instances.py
"""

import sys
from pathlib import Path

import numpy as np

import controversy as cv

sys.path.append(str(Path(__file__).parents[1] / "models"))
import digit_seeds

SEEN, UNSEEN, SIZE = 4, 4, 12
RESPONSE = cv.Geometry(noise=1.0, channels=100)


def compare(repeat: int) -> list[float]:
    """Give the errors of random sets and of both designs, and what the second expected."""
    seeds = np.arange(4 * (SEEN + UNSEEN)).reshape(4, -1) + 1000 * repeat
    digits = digit_seeds.digits()
    tables = {
        name: [np.asarray(model(digits)) for model in digit_seeds.trained(network, own)]
        for (name, network), own in zip(digit_seeds.ARCHITECTURES.items(), seeds, strict=True)
    }
    whole = cv.Ensemble(
        {n: cv.Instances(*own, held_out=UNSEEN) for n, own in tables.items()}, RESPONSE
    )
    several = cv.design(whole, size=SIZE, seed=repeat)
    one = cv.design(
        cv.Ensemble({n: own[0] for n, own in tables.items()}, RESPONSE), size=SIZE, seed=repeat
    )
    each = (several.baseline, cv.recover(whole, one, seed=repeat), several.recovery, one.recovery)
    return [1 - estimate.accuracy for estimate in each]


if __name__ == "__main__":
    errors = np.array([compare(repeat) for repeat in range(5)])
    print(
        "| random | one seed | four seeds | one seed, by its own report | repeats that four won |"
    )
    means = " | ".join(f"{error:.1%}" for error in errors.mean(axis=0))
    print("|---" * 5 + f"|\n| {means} | {np.sum(errors[:, 2] < errors[:, 1])} of {len(errors)} |")
