"""Assuming a noise level where the user has none."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from controversy.analysis.experiments import Shown, with_random_sets
from controversy.errors import InputError
from controversy.problem.setup import Setup
from controversy.seeds import Stream, rng_for

_SETS = 192


def assume_noise(
    setup: Setup, analysis: Callable[[Any], Any], reference: Shown, count: int
) -> Setup:
    """Set the SD at which random sets lie halfway between chance and their noise-free recovery."""
    from scipy.optimize import brentq

    def accuracy(log_sd: float) -> float:
        # Ties are guessed here, or two identical models would put recovery below chance.
        response = analysis(setup.response.with_noise(math.exp(log_sd)))
        rounds = with_random_sets(setup, response, reference, count).rounds(
            rng_for(setup.seed, Stream.NOISE)
        )
        totals = [next(rounds)]
        totals += itertools.islice(rounds, round(_SETS / totals[0]["mass"].sum()) - 1)
        return sum(each["guessed"] for each in totals) / sum(each["mass"].sum() for each in totals)

    centre = math.log(_unit_distance(setup, count))
    low, high = centre - math.log(1e4), centre + math.log(100)
    noise_free, chance = accuracy(low), accuracy(high)
    if not noise_free > chance + 0.02:
        raise InputError(
            f"Random sets from {setup.reference} cannot tell the models apart even without noise, "
            "so no noise level can be assumed. Give one: cv.Gaussian(noise=SD), or --noise SD."
        )
    log_sd = brentq(lambda at: accuracy(at) - (noise_free + chance) / 2, low, high, xtol=0.005)
    response = setup.response.with_noise(float(f"{math.exp(log_sd):.3g}"))
    return dataclasses.replace(setup, ensemble=setup.ensemble.with_response(response))


def _unit_distance(setup: Setup, count: int) -> float:
    """Give an SD at which a random set puts the models about one SD apart."""
    rows = rng_for(setup.seed, Stream.NOISE).integers(len(setup.tables[0]), size=1024)
    means = np.asarray(
        setup.response.parameters([table[rows] for table in setup.tables], setup.roster)
    )
    spread = means.var(axis=1, dtype=np.float64).sum(axis=-1).mean()
    return math.sqrt(spread * count * setup.response.measurements) or 1.0
