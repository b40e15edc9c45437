"""Greedy replacement of words, a batch of candidates at a time."""

from typing import Any, ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import PyTree

from controversy.errors import require_count
from controversy.search.protocol import State, one_at_a_time


class Replacement(eqx.Module):
    """Visits each word in turn, and puts in the best of a batch that meets the constraint.

    Args:
        candidates: Words that are tried at each visit.
        steps: The most passes over a sentence. A pass that changes nothing is the last.

    Example:
        >>> search = cv.Replacement(candidates=256, steps=10)
    """

    candidates: int = 48
    steps: int = 3

    needs: ClassVar[str] = "words"

    def __check_init__(self) -> None:
        require_count("candidates", self.candidates)
        require_count("steps", self.steps)

    def batch(self, problem: Any) -> int:
        return 1

    def init(self, problem: Any, part: int, start: PyTree | None) -> State:
        sentence, value = problem.start(part)
        return State.first(part, np.array(sentence), np.int32(0))._replace(value=np.float64(value))

    @one_at_a_time
    def step(self, problem: Any, state: State) -> State:
        part, sentence, value = int(state.part), str(state.parameters), float(state.value)
        places = problem.places(part)
        passes, visit = divmod(int(state.step), len(places))
        place = problem.rng(part, passes).permutation(places)[visit]
        rng = problem.rng(part, passes, visit)
        tried, values = problem.try_words(part, sentence, place, self.candidates, rng)
        idle = state.memory + 1
        if len(tried) and values.max() > value:
            sentence, value, idle = tried[values.argmax()], values.max(), np.int32(0)
        done = visit + 1 == len(places) and (passes + 1 >= self.steps or idle >= len(places))
        figures = np.array([value - problem.start(part)[1]])
        return State(
            state.part,
            state.step + 1,
            np.array(sentence),
            np.float64(value),
            figures,
            np.bool_(done),
            idle,
        )
