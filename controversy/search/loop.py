"""The one loop that drives every search."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping

import jax
import numpy as np
from jaxtyping import PyTree

from controversy.search.protocol import Problem, Search, State, stack, unstack


@dataclasses.dataclass(frozen=True)
class Trace:
    """The course of one part through one stage of a search."""

    part: int
    label: str
    figures: tuple[float, ...] = dataclasses.field(repr=False)
    refining: bool


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a search stands after a step. Other work has no figure, and news has no parts."""

    label: str
    figure: float | None
    finished: int
    parts: int


Callback = Callable[[Progress], None]


def counting(
    progress: Callback | None, label: str = "Running the networks"
) -> Callable[[int, int], None] | None:
    """Report work that has no figure, by how much is done of how much there is."""
    return progress and (lambda done, total: progress(Progress(label, None, done, total)))


def climb(
    search: Search, problem: Problem, progress: Callback | None = None
) -> tuple[list[PyTree], list[Trace]]:
    """Find each part's parameters: on each surrogate in turn, and then on the real objective.

    A part skips the later stages once it is accepted or a surrogate is saturated, and keeps a
    later stage's result, or a retry's, only if it is better.
    """
    stages = [problem]
    while (surrogate := stages[0].surrogate) is not None:
        stages.insert(0, surrogate)
    best: dict[int, State] = {}
    traces: list[Trace] = []
    starts: dict[int, PyTree] = dict.fromkeys(range(problem.parts))
    for stage in stages:
        attempt: Problem | None = stage
        missing, settled = dict(starts), set()
        while attempt is not None:
            found, accepted, own = _run(search, attempt, missing, progress)
            traces += own
            for part, state in found.items():
                if part not in best or part in accepted or attempt.improves(state, best[part]):
                    best[part] = state
            settled |= accepted | {part for part, state in found.items() if stage.saturated(state)}
            missing, attempt = {part: None for part in found if part not in accepted}, attempt.retry
        starts = {part: best[part].parameters for part in starts if part not in settled}
    return [best[part].parameters for part in range(problem.parts)], traces


def _run(
    search: Search, problem: Problem, starts: Mapping[int, PyTree], progress: Callback | None
) -> tuple[dict[int, State], set[int], list[Trace]]:
    """Step a batch of parts, retiring each when it ends and refilling its place."""
    finished: dict[int, State] = {}
    accepted: set[int] = set()
    history: dict[int, list[float]] = {part: [] for part in starts}
    waiting = (search.init(problem, part, start) for part, start in starts.items())
    width = min(search.batch(problem), len(starts))
    active: list[State] = []
    while active := active + list(itertools.islice(waiting, width - len(active))):
        # Copies fill an incomplete batch, so that its shape and compiled code stay the same.
        states = stack(active + active[:1] * (width - len(active)))
        parts = [int(state.part) for state in active]
        active.clear()  # The batch is a copy, and a large set's state is large.
        ended: set[int] = set()
        while not ended:
            states = search.step(problem, states)
            figures, done = np.asarray(states.figures), np.asarray(states.done)
            for slot, part in enumerate(parts):
                history[part] += figures[slot].tolist()
                if problem.accepts(states, slot, history[part]):
                    accepted.add(part)
                if part in accepted or done[slot]:
                    ended.add(part)
            if progress and history[parts[0]]:
                count = len(finished) + len(ended)
                progress(Progress(problem.label, history[parts[0]][-1], count, len(starts)))
        each = dict(zip(parts, unstack(states), strict=False))
        # A copy, so that the rest of the batch and the search's memory are freed.
        for part in ended:
            finished[part] = jax.tree.map(np.array, each[part]._replace(memory=None))
        active = [each[part] for part in parts if part not in ended]
    traces = [
        Trace(part, problem.label, tuple(figures), starts[part] is not None)
        for part, figures in history.items()
        if figures
    ]
    return finished, accepted, traces
