"""Choosing a search, checking that it fits, and running it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from controversy.errors import InputError
from controversy.generators.latent import Latent
from controversy.models.probe import gradient_fault, require_gradients
from controversy.objectives.objective import Goal, Objective
from controversy.objectives.opposed import Opposed
from controversy.problem.canvas import Canvas
from controversy.problem.ranks import LowRanks
from controversy.problem.rewording import Rewording
from controversy.problem.selection import Selection
from controversy.problem.setup import Setup
from controversy.problem.synthesis import Synthesis
from controversy.search.assignment import Assignment
from controversy.search.cma import CMA
from controversy.search.evolution import Evolution
from controversy.search.exchange import Exchange
from controversy.search.gradient import Gradient
from controversy.search.loop import Callback, Progress, Trace, climb
from controversy.search.replacement import Replacement
from controversy.spaces.protocol import runs
from controversy.spaces.sentences import Sentences

_MOST_PARAMETERS_TO_EVOLVE = 64


class Solution(NamedTuple):
    """Bank rows or the stimuli themselves, the search's course, and what it knows about each."""

    chosen: np.ndarray
    history: list[Trace]
    columns: Mapping[str, Sequence[Any]] = {}


def choose_search(setup: Setup, objective: Objective, search: Any, count: int) -> Any:
    """Give the space's own search if none was named, and refuse one that cannot work."""
    offers, usual = _offers(setup, objective)
    search = usual(setup, count) if search is None else search
    if isinstance(search, type) or not hasattr(search, "step"):
        raise InputError(f"{search!r} is not a search. Use one such as cv.Gradient().")
    if (needs := getattr(search, "needs", None)) and needs not in offers:
        raise InputError(
            f"{type(search).__name__} cannot search a {type(setup.space).__name__} for "
            f"{type(objective).__name__}. Use {', '.join(offers.values())}, or leave the "
            "search out."
        )
    if needs == "gradient" and setup.stimuli is not None:
        require_gradients(setup.ensemble, setup.stimuli[:2])
        _require_gradient(setup.space)
    return search


def _offers(setup: Setup, objective: Objective) -> tuple[dict[str, str], Callable[..., Any]]:
    """Give what searches may need of this problem, with those searches, and the default's maker."""
    opposed = isinstance(objective, Opposed)
    if isinstance(setup.space, Sentences):
        if not opposed:
            raise InputError("Sentences are made for cv.Opposed(). Leave out the objective.")
        return {"words": "Replacement"}, lambda *_: Replacement()
    if setup.selects and opposed:
        return {"costs": "Assignment"}, lambda *_: Assignment()
    if setup.selects:
        return {"pool": "Exchange"}, lambda *_: Exchange()
    return {"gradient": "Gradient", "values": "Evolution or CMA"}, _continuous_default


def _continuous_default(setup: Setup, count: int) -> CMA | Evolution | Gradient:
    start = jax.eval_shape(lambda: setup.space.init(jax.random.key(0), count))
    few = sum(leaf.size for leaf in jax.tree.leaves(start)) <= _MOST_PARAMETERS_TO_EVOLVE
    opaque = "numpy" in (runs(setup.space), *(m.runs for m in setup.ensemble.runnable.values()))
    if setup.space.evolves and (few or opaque):
        return Evolution()
    return CMA() if opaque and isinstance(setup.space, Latent) else Gradient()


def _require_gradient(space: Any) -> None:
    if isinstance(space, Latent):
        codes = np.asarray(space.init(jax.random.key(0), min(2, space.batch or 2)))
        if (fault := gradient_fault(space.generator, codes, varies=True)) is not None:
            raise InputError(
                f"The generator {space.name} {fault}. Write it in JAX or PyTorch, or search "
                "without gradients: cv.CMA(), or --search cma."
            )


def solve(
    setup: Setup,
    goals: Sequence[Goal],
    search: Any,
    size: int,
    canvas: Canvas,
    retries: int,
    progress: Callback | None,
) -> Solution:
    """Give `size` trials for each goal, in order."""
    objective = goals[0].objective
    if isinstance(objective, Opposed) and (setup.selects or isinstance(setup.space, Sentences)):
        return _oppose(setup, objective.roles(setup.roster, size), search, retries, progress)
    if not setup.selects:
        whole = Synthesis(goals, setup, canvas, size, retries)
        return Solution(*_synthesise(whole, search, progress))
    assert setup.constraints is not None
    rows: list[int] = []
    traces = []
    for part, goal in enumerate(goals):
        allowed = setup.constraints.allowed.copy()
        allowed[[] if setup.space.replace else rows] = False
        own_rules = dataclasses.replace(
            setup.constraints, count=size * goal.response.slots, allowed=allowed
        )
        selection = Selection(goal, setup.tables, own_rules, setup.seed)
        (trials,), own = climb(search, selection, progress)
        rows += trials.ravel().tolist()
        traces += [dataclasses.replace(trace, part=part) for trace in own]
    return Solution(np.array(rows), traces)


def _oppose(
    setup: Setup, roles: np.ndarray, search: Any, retries: int, progress: Callback | None
) -> Solution:
    problem: Any = LowRanks(setup, roles) if setup.selects else Rewording.of(setup, roles)
    found, traces = climb(search, problem, progress)
    for _ in range(0 if setup.selects else retries):
        problem, parts = problem.again(found)
        for part, own in zip(
            parts,
            climb(search, problem.only(parts), progress)[0] if len(parts) else (),
            strict=True,
        ):
            found[part] = own
    chosen, (low, high) = np.ravel(found), np.array(setup.roster.names)[roles.T].tolist()
    columns = {"lowered": low, "held": high} | problem.columns(chosen)
    return Solution(chosen, [] if setup.selects else traces, columns)


def _synthesise(
    whole: Synthesis, search: Any, progress: Callback | None
) -> tuple[np.ndarray, list[Trace]]:
    """Take together the parts that depend on the same models, so that no others run."""
    groups: dict[Any, list[int]] = {}
    for part, goal in enumerate(whole.goals):
        groups.setdefault(goal.objective.hypotheses, []).append(part)
    made: dict[int, np.ndarray] = {}
    traces: list[Trace] = []

    def report(step: Progress) -> None:
        if progress is not None:
            done = len(made) + len(parts) - step.parts + step.finished
            progress(dataclasses.replace(step, finished=done, parts=whole.parts))

    for parts in groups.values():
        problem = dataclasses.replace(
            whole, goals=[whole.goals[part] for part in parts], places=parts
        )
        found, own = climb(search, problem, report)
        made |= {parts[index]: problem.render(index, each) for index, each in enumerate(found)}
        traces += [dataclasses.replace(trace, part=parts[trace.part]) for trace in own]
    return np.concatenate([made[part] for part in range(whole.parts)]), traces
