"""Curves of recovery against the number of subjects, repeats or stimuli."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from controversy.analysis.experiments import Shown, with_every_stimulus, with_random_sets
from controversy.listing import Table
from controversy.objectives.information import InformationGain
from controversy.objectives.objective import Goal
from controversy.planning.noise import one_subject
from controversy.planning.population import Point, Population, Totals
from controversy.problem.setup import Setup
from controversy.seeds import Stream, rng_for

Axis = Literal["subjects", "repeats", "stimuli"]
Curve = Mapping[int, Point]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """How large an experiment must be, with a design and with random sets.

    Attributes:
        vary: What the curves are over.
        curves: For `"design"`, `"random"` and `"noisier"` (the design with twice the noise), what
            each size achieves.
        scenarios: At the size that the design needs, what happens if an assumption is wrong.
    """

    models: Sequence[str]
    vary: Axis
    target: float
    curves: Mapping[str, Curve]
    scenarios: Mapping[str, Any]
    settings: Mapping[str, Any]
    notes: Sequence[str]

    def needs(self, curve: str = "design", measure: str = "recovery") -> int | None:
        """Give the least size at which `"recovery"` or `"separated"` reaches the target."""
        return least(self.curves[curve], measure, self.target)

    @property
    def needed(self) -> int | None:
        """The design's size for the target recovery. None if it was not reached."""
        return self.needs()

    def counted(self, size: int) -> str:
        return f"{size} {'trial' if self.vary == 'stimuli' else self.vary[:-1]}{'s' * (size > 1)}"

    @property
    def sentence(self) -> str:
        def amount(curve: str, measure: str) -> str:
            found = self.needs(curve, measure)
            return self.counted(found) if found else f"over {self.counted(max(self.curves[curve]))}"

        own, random = self.needs(), self.needs("random")
        text = (
            f"For {100 * self.target:g}% recovery the design needs {amount('design', 'recovery')}, "
            f"and random sets need {amount('random', 'recovery')}"
        )
        saved = own and (random or max(self.curves["random"])) - own
        text += f", so it saves {'' if random else 'over '}{saved}." if saved and saved > 0 else "."
        if any(point.separated is not None for point in self.curves["design"].values()):
            text += (
                " For the corrected test over subjects to put the true model above every "
                "rival as often, it "
                f"needs {amount('design', 'separated')}, against {amount('random', 'separated')}."
            )
        return text

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.sentence})"

    def table(self) -> Table:
        """Give a row for each point, as in `power.csv`."""
        return [
            {
                "curve": name,
                self.vary: size,
                "recovery": point.recovery,
                "separated": point.separated,
            }
            for name, curve in self.curves.items()
            for size, point in curve.items()
        ]


def least(curve: Curve, measure: str, target: float) -> int | None:
    return min(
        (n for n, point in curve.items() if (getattr(point, measure) or 0) >= target), default=None
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Planner:
    """Simulates a design and random sets at any size.

    Attributes:
        sizes: The subjects, repeats and stimuli that hold while another varies.
    """

    setup: Setup
    shown: Shown
    reference: Shown
    sizes: Mapping[str, int]
    vary: Axis
    target: float
    most: int
    variation: float
    subject_sd: float
    tick: Callable[[], None]

    @functools.cached_property
    def population(self) -> Callable[[str, int, int], Population]:
        return functools.cache(self._population)

    def _population(self, curve: str, repeats: int, stimuli: int) -> Population:
        self.tick()
        response = one_subject(self.setup.response, repeats, self.subject_sd, curve == "noisier")
        if curve == "random":
            experiments = with_random_sets(
                self.setup, response, self.reference, stimuli * response.slots
            )
        else:
            rows = np.arange(len(self.shown.saved[0])).reshape(-1, response.slots)
            rows = rows if stimuli == len(rows) else rows[self.order[:stimuli]]
            experiments = with_every_stimulus(
                self.setup, response, self.shown.of_rows(rows.ravel())
            )
        return Population.of(
            experiments, rng_for(self.setup.seed, Stream.RECOVERY), curve != "random"
        )

    def _grow(self, population: Population, variation: float) -> Any:
        return population.grow(variation, rng_for(self.setup.seed, Stream.BASELINE))

    def _totals(self, curve: str, size: int, blended: bool = False) -> Totals:
        own = {**self.sizes, self.vary: size}
        population = self.population(curve, own["repeats"], own["stimuli"])
        growing = (
            self._grow(population.blended()[0], 0)
            if blended
            else self._grow(population, self.variation)
        )
        return next(itertools.islice(growing, own["subjects"] - 1, None))

    def curve(self, name: str) -> Curve:
        """Go on until the target is reached: by the test too, if there is one."""
        tested = self.vary == "subjects" or self.sizes["subjects"] > 1
        measures = ["recovery", *["separated"] * tested]
        points = (self._over_subjects if self.vary == "subjects" else self._bisected)(
            name, measures
        )
        return dict(sorted(points.items()))

    def _reached(self, points: Curve, measures: Sequence[str]) -> bool:
        return all(least(points, measure, self.target) for measure in measures)

    def _over_subjects(self, name: str, measures: Sequence[str]) -> dict[int, Point]:
        points: dict[int, Point] = {}
        population, due = self.population(name, self.sizes["repeats"], self.sizes["stimuli"]), 1
        for totals in itertools.islice(self._grow(population, self.variation), self.most):
            if (count := totals.subjects) in (due, self.most, self.sizes["subjects"]):
                points[count], due = totals.point(), max(due, count + 1 + count // 24)
                if self._reached(points, measures) and count >= min(
                    self.sizes["subjects"], self.most
                ):
                    break
        return points

    def _bisected(self, name: str, measures: Sequence[str]) -> dict[int, Point]:
        """Double the size until the target is passed, and close in on it to within a tenth."""
        response, fewest, most = self.setup.response, 1, self.most
        if self.vary == "stimuli":
            allowed = getattr(response, "trials", range(1, 10**9))
            own = (
                len(self.setup.tables[0]) // response.slots
                if name == "random"
                else self.sizes["stimuli"]
            )
            fewest, most = allowed[0], max(allowed[0], min(most, allowed[-1], own))
        elif getattr(response, "distance", None) == "crossvalidated":
            fewest = 2
        points, size = {fewest: self._totals(name, fewest).point()}, fewest
        while size < most and not self._reached(points, measures):
            size = min(2 * size, most)
            points[size] = self._totals(name, size).point()
        for measure in measures:
            while (high := least(points, measure, self.target)) and high > fewest:
                if high - (low := max(n for n in points if n < high)) <= max(1, high // 10):
                    break
                points[(low + high) // 2] = self._totals(name, (low + high) // 2).point()
        return points

    def scenarios(self, size: int) -> dict[str, Any]:
        names, totals = self.setup.roster.names, self._totals("design", size)
        usual, noisier, mixed = (
            totals.point(),
            self._totals("noisier", size).point(),
            self._totals("design", size, True).point(),
        )
        pairs = list(itertools.combinations(range(len(names)), 2))
        absent = totals.point(without_truth=True) if len(names) > 2 else None
        return {
            "size": size,
            "pairs": None if usual.pairs is None else usual.pairs.tolist(),
            "assumed": {"recovery": usual.recovery, "separated": usual.separated},
            "noisier": {"recovery": noisier.recovery, "separated": noisier.separated},
            "mixture": {
                "either_wins": float(
                    np.mean(
                        [
                            own[list(pair)].sum()
                            for own, pair in zip(mixed.picks, pairs, strict=True)
                        ]
                    )
                ),
                "declared": mixed.declared,
            },
            "absent": absent
            and {
                "stand_ins": {
                    name: names[own.argmax()] for name, own in zip(names, absent.picks, strict=True)
                },
                "declared": absent.declared,
            },
        }

    @functools.cached_property
    def order(self) -> np.ndarray:
        """Give the design's trials, best first, by dropping those that are missed least."""
        seen, count = self.setup.seen(), self.sizes["stimuli"]
        goal = Goal(InformationGain(), seen.response, seen.roster)
        while goal.surrogate is not None:
            goal = goal.surrogate
        tables, left = self.shown.of_sources(self.setup.unheld).saved, np.ones(count, np.float32)
        dropped: list[int] = []
        while (size := int(left.sum())) > 0:
            without = np.where(left > 0, np.nan_to_num(_without_each(goal, tables, left)), -np.inf)
            dropped += np.argsort(-without, kind="stable")[: 1 + size // 8].tolist()
            left[dropped] = 0
        return np.array(dropped[::-1])


@eqx.filter_jit
def _without_each(goal: Goal, tables: Sequence[np.ndarray], weights: np.ndarray) -> jax.Array:
    rows, trials = goal.statistic.rows(tables), jnp.arange(len(tables[0])).reshape(len(weights), -1)

    def value(trial: jax.Array) -> jax.Array:
        stats = goal.statistic.summarise(rows, trials, jnp.asarray(weights).at[trial].set(0))
        return goal.measure(stats, jax.random.key(0))[0]

    return jax.lax.map(value, jnp.arange(len(weights)))
