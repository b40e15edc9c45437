"""False positives and coverage of `compare` under simulated nulls, 1,000 experiments a row.

Two models are equally good on average, over subjects and stimuli alike. Each subject leans towards
one of them. The true score is the mean over all experiments.
"""

import numpy as np

import controversy as cv

SUBJECTS, STIMULI, EXPERIMENTS = 12, 40, 1000


def experiment(response: object, over: str, rng: np.random.Generator) -> cv.Comparison:
    fixed = np.random.default_rng(0) if over == "subjects" else rng
    shared, a = fixed.normal(size=(2, STIMULI, 8))
    # For fixed stimuli the null needs a symmetry: the second half mirrors the first.
    if over == "subjects":
        shared[STIMULI // 2 :], a[STIMULI // 2 :] = shared[: STIMULI // 2], -a[: STIMULI // 2]
    lean = 0.2 * rng.normal(size=(SUBJECTS, 1, 1)) * (over != "stimuli")
    data = shared + lean * a + rng.normal(size=(SUBJECTS, STIMULI, 8))
    ensemble = cv.Ensemble({"a": shared + a / 2, "b": shared - a / 2}, response)
    return cv.compare(ensemble, data, over=over, resamples=300)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    print("response   over       false positives   coverage")
    for response in (cv.Gaussian(1.0), cv.Geometry(distance="euclidean", comparator="pearson")):
        for over in ("subjects", "stimuli", "both"):
            found = [experiment(response, over, rng) for _ in range(EXPERIMENTS)]
            truth = np.mean([own.models["a"].score for own in found])
            low, high = np.transpose([own.models["a"].interval for own in found])
            wrong = np.mean([own.pairs[0].significant for own in found])
            print(
                f"{type(response).__name__:10} {over:10} {wrong:15.1%} "
                f"{np.mean((low < truth) & (truth < high)):10.1%}"
            )
