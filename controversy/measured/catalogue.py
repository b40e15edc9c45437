"""What was shown, and the names that it may go by in a table of answers."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal

import numpy as np
from jaxtyping import Int

Kind = Literal["values", "class", "choice", "pairs"]


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """The stimuli that data may refer to.

    Attributes:
        rows: Their rows in the models' predictions, in the order that an array lists them.
        names: Lists of a name for each. Earlier lists win a clash.
        kind: What an answer is: numbers, one class, one stimulus of a trial, or a dissimilarity.
        width: The channels or classes, where the models fix them.
        labels: Their names.
        trials: For an array of choices or of rated pairs, the places of each trial's stimuli.
        steps: Those of an exported scale of probabilities.
    """

    rows: Int[np.ndarray, " stimulus"]
    names: Sequence[Sequence[str | None]]
    kind: Kind
    slots: int
    width: int | None
    labels: Sequence[str] | None
    trials: Int[np.ndarray, "trial slot"] | None = None
    steps: int | None = None

    @functools.cached_property
    def lookup(self) -> Mapping[str, int]:
        """Give the row that each name means. A file may be named without its folder or suffix."""
        found: dict[str, int] = {}
        for shorten in (str, _file_name, _stem):
            for names in self.names:
                own: dict[str, set[int]] = {}
                for name, row in zip(names, self.rows.tolist(), strict=True):
                    if name is not None:
                        own.setdefault(shorten(name), set()).add(row)
                found = {name: min(rows) for name, rows in own.items() if len(rows) == 1} | found
        return found

    def find(self, name: str) -> int:
        """Give a name's row, or -1."""
        plain = name.removeprefix("\N{ZERO WIDTH SPACE}").replace("\\", "/")
        forms = (name, plain, plain.removesuffix(".0"), _file_name(plain))
        return next((self.lookup[own] for own in forms if own in self.lookup), -1)


def _file_name(name: str) -> str:
    return PurePosixPath(name).name if PurePosixPath(name).suffix[1:].isalpha() else name


def _stem(name: str) -> str:
    return PurePosixPath(name).stem if PurePosixPath(name).suffix[1:].isalpha() else name
