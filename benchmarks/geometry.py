"""Designs by RSA: the cost of a swap, of a large selection, and of simulated recovery.

Run: python benchmarks/geometry.py [swap] [selection] [simulation]
"""

import multiprocessing
import sys

import jax
import numpy as np
from common import describe_machine, peak_memory, seconds, side_by_side
from scipy.spatial.distance import pdist

import controversy as cv
from controversy.objectives.objective import Goal
from controversy.problem.selection import Selection
from controversy.problem.setup import prepare
from controversy.search.protocol import stack
from controversy.spaces.constraints import Constraints

MODELS, WIDTH, SIZE, CHANNELS = 5, 512, 100, 50


def bank(rows: int, models: int = MODELS) -> dict[str, np.ndarray]:
    """Give similar models: each weights 64 shared causes in its own way, over uneven stimuli."""
    rng = np.random.default_rng(rows)
    causes = rng.standard_normal((rows, 64), np.float32) * rng.gamma(9, 1 / 9, (rows, 1)).astype(
        "f"
    )
    gains = rng.lognormal(0, 0.15, (models, 64, 1)) / np.sqrt(np.arange(1, 65))[:, None]
    mixes = gains * np.linalg.qr(rng.normal(size=(models, WIDTH, 64)))[0].transpose(0, 2, 1)
    return {f"model {index}": causes @ mix.astype("f") for index, mix in enumerate(mixes)}


def swap() -> None:
    """Time a whole sweep of 100 places and 1,100 candidates, against recomputing some of them."""
    models, count = bank(1100), 1100
    setup = prepare(cv.Ensemble(models, cv.Geometry(2.0)), cv.Bank(), SIZE, None, 0)
    goal = Goal(cv.Decorrelation(), setup.response, setup.roster)
    problem, search = Selection(goal, setup.tables, Constraints.none(count, SIZE), 0), cv.Exchange()
    start = search.init(problem, 0, None)
    states = stack([start._replace(memory=start.memory._replace(sweeps=np.int32(0)))])
    grams = np.array([own @ own.T for own in models.values()])
    norms = np.einsum("mii->mi", grams)
    stored = (norms[:, :, None] + norms[:, None] - 2 * grams).reshape(MODELS, -1)
    first, second = np.triu_indices(SIZE, 1)

    def recompute(rows: np.ndarray) -> float:
        r = np.corrcoef(stored.take(rows[first] * count + rows[second], axis=1))
        return 1 - (r.sum() - MODELS) / (MODELS * (MODELS - 1))

    swept = search.step(problem, states)
    np.testing.assert_allclose(swept.value[0], recompute(swept.parameters.ravel()), atol=1e-4)
    sets = [np.append(start.parameters[1:], row) for row in range(count)]
    rivals = {"ours": lambda: search.step(problem, states), "": lambda: list(map(recompute, sets))}
    ours, theirs = np.array(list(side_by_side(rivals, 15).values())) * 1e6 / (SIZE * count, count)
    print(f"A decorrelation swap takes {ours:.2f} us, and {theirs:.0f} us if it is recomputed")
    print(f"from stored N x N RDMs: {theirs / ours:.0f} times as long.\n")


def attenuated_sweep(models: dict[str, np.ndarray]) -> float:
    """Time one sweep of the recipe. Every candidate costs the same, so 300 stand for them all."""
    tables = list(models.values())
    rows, (first, second) = np.arange(SIZE), np.triu_indices(SIZE, 1)

    def some() -> None:
        for rows[0] in range(SIZE, SIZE + 300):
            grams = np.array([own @ own.T for own in (table[rows] for table in tables)])
            norms = np.einsum("mii->mi", grams)
            rdms = norms[:, first] + norms[:, second] - 2 * grams[:, first, second]
            spread, unlike = (
                rdms.var(axis=1),
                1 - (np.corrcoef(rdms).sum(axis=1) - 1) / (MODELS - 1),
            )
            np.min(np.sqrt(spread / (spread + 1.28)) * unlike)

    return min(seconds(some) for _ in range(3)) / 300 * len(tables[0])


def select(rows: int) -> tuple[float, float, float, str]:
    models, designs = bank(rows), []
    ensemble = cv.Ensemble(models, cv.Geometry(4.0, CHANNELS))
    taken = seconds(lambda: designs.append(cv.design(ensemble, size=SIZE)))
    extra = peak_memory() - sum(table.nbytes for table in models.values())
    recovery = f"{designs[0].recovery.accuracy:.1%} against {designs[0].baseline.accuracy:.1%}"
    return taken, attenuated_sweep(models), extra / 1e9, recovery


def selection() -> None:
    """Run a whole design in a new process, with compilation and the recovery check."""
    print("| bank | ours, s | recipe: a place, s | a sweep, s | ratio | extra GB | recovery |")
    print("|---" * 7 + "|")
    for rows in (10_000, 100_000):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            taken, place, memory, recovery = pool.apply(select, (rows,))
        print(
            f"| {rows:,} | {taken:.0f} | {place:.0f} | {SIZE * place:,.0f} | "
            f"{SIZE * place / taken:.0f} | {memory:.2f} | {recovery} |"
        )
    print()


def simulation(stimuli: int = 48, count: int = 6) -> None:
    """Simulate experiments on one set: patterns, a cross-validated RDM, the whitened cosine."""
    import rsatoolbox

    centred = [own - own.mean(axis=0) for own in bank(stimuli, count).values()]
    sets = [own / np.sqrt(np.mean(np.sum(own**2, axis=1))) for own in centred]
    predicted = rsatoolbox.rdm.RDMs(np.array([pdist(own, "sqeuclidean") for own in sets], float))
    roots = [np.linalg.cholesky(own @ own.T + 1e-5 * np.eye(stimuli)) for own in sets]
    runs, shown = np.indices((2, stimuli)).reshape(2, -1)
    rng, keys = np.random.default_rng(0), iter(jax.random.split(jax.random.key(0), 20))
    hits: dict[str, list] = {"controversy": [], "rsatoolbox": [], "its comparison alone": []}

    def toolbox(estimates: bool) -> None:
        for truth, root in list(enumerate(roots)) * 20:
            data = root @ rng.standard_normal((stimuli, CHANNELS)) + rng.standard_normal(
                (2, stimuli, CHANNELS)
            )
            if estimates:
                dataset = rsatoolbox.data.Dataset(
                    np.vstack(data), obs_descriptors={"s": shown, "run": runs}
                )
                rdm = rsatoolbox.rdm.calc_rdm(dataset, "crossnobis", "s", cv_descriptor="run")
            else:
                moment = data[0] @ data[1].T
                whole = np.diag(moment) + np.diag(moment)[:, None] - moment - moment.T
                rdm = whole[np.triu_indices(stimuli, 1)]
            scores = rsatoolbox.rdm.compare(rdm, predicted.dissimilarities, "cosine_cov")
            hits[list(hits)[2 - estimates]].append(scores.argmax() == truth)

    def ours() -> None:
        found = cv.Recovery(draws=2048)(cv.Geometry(1.0, CHANNELS), sets, key=next(keys))
        hits["controversy"].append(float(found))

    times = side_by_side(
        dict(zip(hits, (ours, lambda: toolbox(True), lambda: toolbox(False)), strict=True)), 9
    )
    each = [
        1e6 * time / (count * n) for time, n in zip(times.values(), (2048, 20, 20), strict=True)
    ]
    print("| method | us an experiment | times ours | recovery |\n|---|---|---|---|")
    for (name, own), time in zip(hits.items(), each, strict=True):
        print(f"| {name} | {time:.0f} | {time / each[0]:.0f} | {np.mean(own):.1%} |")


if __name__ == "__main__":
    describe_machine("rsatoolbox")
    for part in sys.argv[1:] or ("swap", "selection", "simulation"):
        {"swap": swap, "selection": selection, "simulation": simulation}[part]()
