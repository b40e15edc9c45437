"""The verbs."""

import dataclasses
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from controversy.analysis.assess import assess, pictures, score_parts
from controversy.analysis.experiments import Shown, show_chosen, show_reference
from controversy.analysis.noise import assume_noise
from controversy.analysis.recovery import Estimate
from controversy.analysis.result import Result
from controversy.analysis.settings import settings_of
from controversy.analysis.tournament import Tournament, balanced
from controversy.errors import InputError, require_count, require_number
from controversy.models.ensemble import Ensemble
from controversy.objectives.information import InformationGain
from controversy.objectives.objective import Goal, Objective, rate
from controversy.objectives.recovery import Recovery
from controversy.problem.canvas import canvas_for
from controversy.problem.setup import Setup, as_stimuli, prepare
from controversy.problem.solve import choose_search, solve
from controversy.responses.independent import Score
from controversy.search.loop import Callback
from controversy.seeds import Stream, key_from, rng_for
from controversy.spaces.bank import Bank, bank_rows
from controversy.spaces.constraints import Constraints
from controversy.statistic import size_of

DEFAULT_SIZE = 8
MOST_TRIALS = 100_000


class Design(Result):
    """What `design` returns: a `Result` that can be saved."""

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write `design.csv`, `result.json`, `report.html` and any images; give the report.

        An earlier result in the folder is replaced only with `overwrite`.
        """
        return self.write(Path(folder), overwrite)

    def write(
        self,
        folder: Path,
        overwrite: bool,
        extras: Mapping[str, bytes] | None = None,
        request: str | None = None,
    ) -> Path:
        """Save, with further files (PNGs among them join the report) and the request's digest."""
        from controversy.files.run import write_run
        from controversy.report.page import render

        extras = dict(extras or {})
        figures = [content for name, content in extras.items() if name.endswith(".png")]
        extras["report.html"] = render(self, figures).encode()
        write_run(folder, self, extras, request, overwrite)
        return folder / "report.html"


def design(
    ensemble: Ensemble,
    space: Any = None,
    objective: Objective | None = None,
    *,
    size: int | None = None,
    search: Any = None,
    reference: Any = None,
    start: Any = None,
    within: float | None = None,
    penalties: Mapping[Any, float] | None = None,
    retries: int = 2,
    seed: int = 0,
    precision: float = 0.005,
    progress: Callback | None = None,
) -> Design:
    """Find stimuli that tell the models apart, and check how well they do.

    Args:
        ensemble: The models and their response.
        space: A `Bank`, `Box`, `Pixels`, `Fourier` or `Latent`. By default, the rows of stored
            predictions.
        objective: By default, `InformationGain()`.
        size: The number of trials; by default 8. Where each stimulus has a target, all are made,
            and a size then asks for a balanced part of them.
        search: By default the space's own: `Exchange` for a bank, `Evolution` for a small box,
            `CMA` for a generator if it or a model is a black box, and otherwise `Gradient`.
        reference: Ordinary stimuli that random sets are drawn from, for a continuous space. By
            default, random samples of the space.
        start: Images for the stimuli to start from, taken in turn.
        within: The furthest that a stimulus may go from its start: a root mean square, 0 to 1.
        penalties: A weight for `"variation"`, for `"distance"` from the start, or for a JAX
            function that gives a number for each stimulus of a batch.
        retries: New starts for a synthesised stimulus that misses its target.
        seed: Fixes the result.
        precision: The furthest that the recovery's 95% interval may reach to each side.
        progress: Called after each step of the search.

    Example:
        >>> first = np.zeros((100, 2))
        >>> second = first + np.linspace(0, 1, 100)[:, None]
        >>> ensemble = cv.Ensemble({"first": first, "second": second}, cv.Gaussian(1.0))
        >>> sorted(cv.design(ensemble, size=3).indices.tolist())
        [97, 98, 99]
    """
    objective = InformationGain() if objective is None else objective
    if not isinstance(objective, Objective):
        raise InputError(
            f"{objective!r} is not an objective. Use one such as cv.InformationGain()."
        )
    each = DEFAULT_SIZE if size is None else size
    require_count("size", each, most=MOST_TRIALS)
    _check_request(ensemble, objective, seed, precision)
    _check_size(ensemble.response, each)
    require_count("retries", retries, least=0)
    if (space is None or isinstance(space, Bank)) and (penalties or start is not None or within):
        raise InputError("Starts and penalties are for synthesis. A bank takes constraints.")
    slots = ensemble.response.slots
    setup = prepare(ensemble, Bank() if space is None else space, each * slots, reference, seed)
    if not setup.roster.rivals.any():
        raise InputError(
            f"No stimulus separates {' and '.join(setup.roster.names)}: at 32-bit precision they "
            f"predict the same for all of {setup.reference}. Check that they are different models."
        )
    parts = objective.split(setup.seen())
    if parts[0].target is not None:
        if size is not None and size > len(parts):
            raise InputError(
                f"size is {size}, but these targets and pairs of models make {len(parts)} stimuli. "
                "Leave out the size, or list more targets."
            )
        each = 1
    count = len(parts) * each * slots
    if setup.selects:
        constraints = Constraints.of(setup.space, setup.tables, count)
        if len(parts) > 1 and (len(constraints.keep) or constraints.quotas or constraints.apart):
            raise InputError("Stimuli that each have a target take only `exclude` as a constraint.")
        setup = dataclasses.replace(setup, constraints=constraints)
    search = choose_search(setup, search, each * slots)
    canvas = canvas_for(setup, start, within, penalties)
    # Unless the noise depends on it, the reference can wait until the stimuli are made.
    ordinary = None
    if setup.open_noise:
        setup, ordinary = _settled(setup, objective, size * slots if size else count)
    seen = setup.seen()
    goals = [Goal(part, seen.response, seen.roster) for part in parts]
    for goal in goals[:1]:  # A combination that cannot work is refused now, and not when it is due.
        size_of(goal.statistic, seen.tables, each, slots)
    chosen, history = solve(seen, goals, search, each, canvas, retries, progress)
    made, tournament = len(chosen), None
    if size is not None and parts[0].target is not None and size < len(goals):
        # Under presentations of their own, so that choosing does not flatter the reported scores.
        apart = dataclasses.replace(setup, seed=int(rng_for(seed, Stream.CONFIRM).integers(2**31)))
        goals, chosen, shown = _sound(apart, goals, chosen)
        _, scores = score_parts(apart, goals, chosen, shown)
        aims = [goal.objective.aim(setup.roster) for goal in goals]
        best = balanced(scores, aims, min(size, len(goals)))
        tournament = Tournament(pictures(setup, chosen)[1], scores, best.tolist())
        made, goals, chosen = made - len(chosen) + len(best), [goals[i] for i in best], chosen[best]
    before, (goals, chosen, shown) = goals, _sound(setup, goals, chosen)
    if tournament is not None:
        kept = [any(goal is own for own in goals) for goal in before]
        tournament = dataclasses.replace(tournament, chosen=best[kept].tolist())
    fields = assess(
        setup, objective, goals, chosen, shown, ordinary or show_reference(setup), precision
    )
    if len(chosen) < made:
        lost = made - len(chosen)
        fields["notes"].append(f"{lost} stimuli were left out, since a model gave NaN for them.")
    fields["settings"] |= {"search": settings_of(search), "within": within}
    fields["settings"]["penalties"] = {
        getattr(k, "__name__", str(k)): float(w) for k, w in (penalties or {}).items()
    }
    if tournament is not None:
        status = list(tournament.scores["status"])
        note = (
            f"These are a balanced choice from {len(status)} stimuli, of which "
            f"{status.count('accepted')} were accepted."
        )
        fields["notes"].insert(0, note)
    return Design(**fields, history=history, tournament=tournament)


def _sound(
    setup: Setup, goals: list[Goal], made: np.ndarray
) -> tuple[list[Goal], np.ndarray, Shown]:
    """Present a design, and keep the trials whose predictions are finite, if any are."""
    shown = show_chosen(setup, made)
    trials = np.atleast_1d(shown.finite.reshape(-1, setup.response.slots).all(axis=1))
    if trials.all() or not trials.any():
        return goals, made, shown
    rows = np.repeat(trials, setup.response.slots)
    kept = goals if len(goals) == 1 else list(itertools.compress(goals, trials))
    return kept, made[rows], shown.of_rows(rows)


def recover(
    ensemble: Ensemble,
    chosen: Any = None,
    space: Any = None,
    *,
    score: Score | str | None = None,
    reference: Any = None,
    seed: int = 0,
    precision: float = 0.005,
) -> Estimate:
    """Simulate how often an experiment identifies the true model, beside random sets.

    Args:
        ensemble: The models and their response.
        chosen: A `Design`; or rows of the bank (by default all); or, for a continuous space, the
            stimuli themselves.
        space: Supplies the presentation and the random sets. By default, the rows of stored
            predictions.
        score: The analysis, as in `Recovery`. By default the posterior.
        reference: As in `design`.
        seed: Fixes the result.
        precision: The furthest that the 95% interval may reach to each side.

    Example:
        >>> ensemble = cv.Ensemble({"a": [0.0, 0.0], "b": [2.0, 0.1]}, cv.Gaussian(1.0))
        >>> round(cv.recover(ensemble, [0]).accuracy, 2)  # Phi(1)
        0.84
    """
    options = {"reference": reference, "seed": seed, "precision": precision}
    return examine(ensemble, chosen, space, Recovery(score=score), **options).recovery


def examine(
    ensemble: Ensemble,
    chosen: Any,
    space: Any,
    objective: Objective,
    *,
    reference: Any,
    seed: int,
    precision: float,
) -> Design:
    """Do as `recover`, and give the whole record."""
    _check_request(ensemble, objective, seed, precision)
    space = Bank() if space is None else space
    if isinstance(chosen, Result):
        chosen = chosen.indices if isinstance(space, Bank) else chosen.stimuli
        if chosen is None:
            raise InputError("This design came from another kind of space. Pass that as `space`.")
    if chosen is None and not isinstance(space, Bank):
        raise InputError("Give the stimuli to test, or a design. Only a bank has rows of its own.")
    selects = isinstance(space, Bank)
    setup = prepare(ensemble, space, 0 if selects else len(chosen), reference, seed)
    chosen = bank_rows(chosen, len(setup.tables[0])) if selects else as_stimuli(setup.space, chosen)
    if len(chosen) % setup.response.slots:
        raise InputError(f"{len(chosen)} stimuli do not fill trials of {setup.response.slots}.")
    _check_size(setup.response, len(chosen) // setup.response.slots)
    setup, ordinary = _settled(setup, objective, len(chosen))
    fields = assess(setup, objective, (), chosen, show_chosen(setup, chosen), ordinary, precision)
    return Design(**fields, history=())


def evaluate(ensemble: Ensemble, stimuli: Any, objective: Objective, *, seed: int = 0) -> Any:
    """Rate a set of stimuli, as a JAX scalar that `jax.grad` can differentiate.

    Nothing is probed or checked, so models must declare logits. Stored arrays ignore `stimuli`.
    There is no reference, so features keep their own scale. Held-out instances are left out.

    Example:
        >>> ensemble = cv.Ensemble({"x": lambda x: x, "3x": lambda x: 3 * x}, cv.Gaussian(1.0))
        >>> jax.grad(lambda x: cv.evaluate(ensemble, x, cv.Divergence()))(jnp.ones((1, 1))).item()
        4.0
    """
    ensemble = ensemble.seen()
    goal = Goal(objective, ensemble.response, ensemble.roster(rng_for(seed, Stream.PRIOR)))
    return rate(goal, ensemble.predict(stimuli), key_from(rng_for(seed, Stream.SEARCH)))[0]


def check_bank(ensemble: Ensemble, bank: Bank, objective: Objective, size: int | None) -> None:
    """Refuse what is plainly wrong before any network has run over a bank."""
    _check_request(ensemble, objective, 0, 0.1)
    if size is not None:
        require_count("size", size, most=MOST_TRIALS)
        _check_size(ensemble.response, size)
        unspaced = dataclasses.replace(bank, apart=0.0)
        Constraints.of(unspaced, [np.zeros((len(bank.stimuli), 1))], size * ensemble.response.slots)


def _check_request(ensemble: Ensemble, objective: Objective, seed: int, precision: float) -> None:
    if not isinstance(ensemble, Ensemble):
        raise InputError("Give the models as cv.Ensemble({name: model, ...}, response).")
    require_count("seed", seed, least=0)
    require_number("precision", precision, 1e-4, 0.5)
    Goal(objective, ensemble.response, ensemble.roster(np.random.default_rng(0)))


def _check_size(response: Any, trials: int) -> None:
    if trials not in (sizes := getattr(response, "trials", [trials])):
        raise InputError(
            f"{type(response).__name__} takes sets of {sizes[0]} to {sizes[-1]:,} trials, not "
            f"{trials:,}. Give another size, or for recovery a design."
        )


def _settled(setup: Setup, objective: Objective, count: int) -> tuple[Setup, Shown]:
    """Present the reference, and settle a noise level if none was given."""
    ordinary = show_reference(setup)
    if setup.open_noise:
        setup = assume_noise(setup, objective.analysis, ordinary, count)
    return setup, ordinary
