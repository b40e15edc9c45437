"""What a subject is asked, and in what order."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from controversy.listing import Table, ids

Task = Literal["class", "ratings", "rating", "pick", "dissimilarity"]
SCALE = {"ratings": ["0%", "25%", "50%", "75%", "100%"], "rating": list("1234567")}


@dataclasses.dataclass(frozen=True, eq=False)
class Schedule:
    """An experiment, in terms that any software can run.

    Attributes:
        rows: The stimuli. Trials take them in order.
        classes: The names of the classes that are offered.
        duration: Milliseconds for which a stimulus is shown, or 0 until the answer.
        display: An image's height on the screen, in pixels.
        reference: Whether `reference.png` is shown above each pair.
    """

    rows: Table
    slots: int
    task: Task
    question: str
    classes: Sequence[str]
    repeats: int
    catch: int
    duration: int
    display: int | None
    reference: bool
    seed: int

    @property
    def options(self) -> list[str]:
        """The answers to choose among, or the steps of the scale."""
        if self.task == "pick":
            return ["Left", "Right"] if self.slots == 2 else ["Left", "Middle", "Right"]
        return list(self.classes) if self.task == "class" else SCALE.get(self.task, SCALE["rating"])

    def orders(self) -> list[list[dict[str, Any]]]:
        """Give a list of trials for each group of subjects.

        Over the groups, each trial has its stimuli in every arrangement equally often, and comes
        as often early as late. Each repeat is a block of its own.
        """
        rng, count = np.random.default_rng(self.seed), len(self.rows) // self.slots
        arrangements = list(itertools.permutations(range(self.slots)))
        turns, names, orders = rng.permutation(count), ids(count, "t"), []
        for group in range(max(2, len(arrangements))):
            if group % 2 == 0:
                blocks = [rng.permutation(count) for _ in range(self.repeats)]
            trials = []
            for repeat, block in enumerate(blocks):
                for trial in block[:: -1 if group % 2 else 1].tolist():
                    places = arrangements[(turns[trial] + group + repeat) % len(arrangements)]
                    shown = [self.rows[trial * self.slots + place] for place in places]
                    trials.append({"trial": names[trial], "shown": shown, "expected": None})
            for part in reversed(range(self.catch)):  # One in each equal part of the list.
                place = 1 + int((part + rng.random()) * count * self.repeats / self.catch)
                expected = int(rng.integers(len(self.options)))
                trials.insert(place, {"trial": "catch", "shown": [], "expected": expected})
            orders.append(trials)
        return orders
