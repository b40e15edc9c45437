"""Choosing pairs from a bank by their ranks under each model."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from controversy.errors import InputError
from controversy.problem.setup import Setup
from controversy.search.assignment import Offer
from controversy.search.protocol import Single


@dataclasses.dataclass(frozen=True, eq=False)
class LowRanks(Single):
    """Each place wants the lowest rank in one model, among rows in another's upper half."""

    setup: Setup
    roles: Int[np.ndarray, "stimulus 2"]

    label = "sum of the low ranks"

    def __post_init__(self) -> None:
        rules = self.setup.constraints
        assert rules is not None
        if len(rules.keep) or rules.quotas or rules.apart or rules.replace:
            raise InputError("An assignment takes only `exclude` as a constraint.")

    @functools.cached_property
    def ranks(self) -> Float[np.ndarray, "model row"]:
        """Each row's place from the lowest score, over their number. Ties share their mean."""
        from scipy.stats import rankdata

        each = rankdata([np.ravel(table) for table in self.setup.tables], axis=1)
        return each / each.shape[1]

    @functools.cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.roles, axis=0, return_inverse=True)

    @property
    def kinds(self) -> Int[np.ndarray, " place"]:
        return self._distinct[1].ravel()

    @functools.cached_property
    def costs(self) -> list[Offer]:
        assert self.setup.constraints is not None
        usable, offers = self.setup.constraints.usable, []
        orders = usable[np.argsort(self.ranks[:, usable], axis=1, kind="stable")]
        for low, high in self._distinct[0]:
            rows = orders[low][self.ranks[high, orders[low]] >= 0.5][: len(self.roles)]
            if not len(rows) or self.ranks[low, rows[0]] > 0.5 or not self._ever_opposed(low, high):
                names = self.setup.roster.names
                raise InputError(
                    f"{names[low]} and {names[high]} never disagree: no stimulus is in the lower "
                    "half for the first and the upper half for the second. Leave one out, or use "
                    "a larger bank."
                )
            offers.append((rows, self.ranks[low, rows]))
        return offers

    def _ever_opposed(self, first: int, second: int) -> bool:
        return bool(
            np.any(np.diff(self.ranks[second, np.lexsort(self.ranks[[second, first]])]) < 0)
        )

    def columns(self, rows: np.ndarray) -> dict[str, Sequence[Any]]:
        if len(set(rows.tolist())) < len(rows):
            raise InputError(
                f"The bank has too few stimuli in the models' upper halves for {len(rows) // 2} "
                "pairs. Lower the size."
            )
        low, high = (self.ranks[side, rows] for side in self.roles.T)
        status = np.where(
            low < self.ranks[self.roles[:, 0], rows.reshape(-1, 2)[:, ::-1].ravel()],
            "accepted",
            "missed",
        )
        return {"status": status.tolist(), "low_rank": low.tolist(), "held_rank": high.tolist()}
