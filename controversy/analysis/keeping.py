"""Which of the stimuli that a search made go into the design."""

import dataclasses
from typing import NamedTuple

import numpy as np

from controversy.analysis.assess import pictures, score_parts
from controversy.analysis.experiments import Shown, show_chosen
from controversy.analysis.tournament import Tournament, balanced
from controversy.objectives.objective import Goal
from controversy.problem.setup import Setup
from controversy.seeds import Stream, rng_for


class Kept(NamedTuple):
    goals: list[Goal]
    chosen: np.ndarray
    shown: Shown
    trials: np.ndarray
    """Their places among those that were given."""
    tournament: Tournament | None = None
    notes: list[str] = []  # noqa: RUF012


def keep(setup: Setup, goals: list[Goal], made: np.ndarray, size: int | None) -> Kept:
    """Drop trials with NaN predictions and, if there are more targets than `size`, balance them."""
    if size is None or goals[0].objective.target is None or size >= len(goals):
        return _sound(setup, goals, made)
    # Under presentations of their own, so that choosing does not flatter the reported scores.
    apart = dataclasses.replace(
        setup, seed=int(rng_for(setup.seed, Stream.CONFIRM).integers(2**31))
    )
    whole = _sound(apart, goals, made)
    _, scores = score_parts(apart, whole.goals, whole.chosen, whole.shown)
    aims = [goal.objective.aim(setup.roster) for goal in whole.goals]
    best = balanced(scores, aims, min(size, len(aims)))
    kept = _sound(setup, [whole.goals[index] for index in best], whole.chosen[best])
    note = (
        f"These are a balanced choice from {len(aims)} stimuli, of which "
        f"{list(scores['status']).count('accepted')} were accepted."
    )
    tournament = Tournament(pictures(setup, whole.chosen)[1], scores, best[kept.trials].tolist())
    return kept._replace(tournament=tournament, notes=[note, *whole.notes, *kept.notes])


def _sound(setup: Setup, goals: list[Goal], made: np.ndarray) -> Kept:
    """Present a design, and keep the trials whose predictions are finite, if any are."""
    shown, slots = show_chosen(setup, made), setup.response.slots
    finite = np.atleast_1d(shown.finite.reshape(-1, slots).all(axis=1))
    if finite.all() or not finite.any():
        return Kept(goals, made, shown, np.arange(len(finite)))
    rows, trials = np.repeat(finite, slots), np.flatnonzero(finite)
    goals = goals if len(goals) == 1 else [goals[index] for index in trials]
    note = f"{np.sum(~rows)} stimuli were left out, since a model gave NaN for them."
    return Kept(goals, made[rows], shown.of_rows(rows), trials, None, [note])
