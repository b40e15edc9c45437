"""A fixed collection of stimuli to choose from."""

import dataclasses
import math
from typing import Any

import numpy as np

from controversy.errors import InputError


class Rows:
    """A view of stimuli as models take them: float32, with 8-bit images scaled to 0 to 1."""

    def __init__(self, stimuli: Any):
        self.source = stimuli if hasattr(stimuli, "shape") else np.asarray(stimuli)
        if hasattr(self.source, "to_numpy"):
            self.source = self.source.to_numpy()
        if len(self.source.shape) == 0 or len(self.source) == 0:
            raise InputError("The stimuli must be an array with a row for each, and at least one.")
        self.shape = (len(self.source), *self[:1].shape[1:])

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = np.asarray(self.source[index])
        if rows.dtype.kind not in "biuf":
            raise InputError(f"The stimuli must be numbers, not {rows.dtype} values.")
        if rows.dtype == np.uint8 and rows.ndim in (3, 4):
            return rows.reshape(*rows.shape[:3], -1) / np.float32(255)
        return rows.astype(np.float32) if rows.dtype.kind == "f" else rows


@dataclasses.dataclass(frozen=True, eq=False)
class Bank:
    """Choose among existing stimuli.

    Args:
        stimuli: An array with a row for each, or `cv.read_images(path)`. Images are
            `[image, height, width, channel]`, from 0 to 1 or as `uint8`. Stored predictions need
            no stimuli.
        replace: Whether a stimulus may be chosen more than once.

    Example:
        >>> cv.Bank(np.linspace(0, 1, 50)[:, None]).rows.shape
        (50, 1)
    """

    stimuli: Any = dataclasses.field(default=None, repr=False)
    replace: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.replace, bool):
            raise InputError(f"replace must be true or false, not {self.replace!r}.")

    @property
    def rows(self) -> Rows | None:
        return None if self.stimuli is None else Rows(self.stimuli)


def random_trials(
    rng: np.random.Generator, rows: int, shape: tuple[int, ...], replace: bool
) -> np.ndarray:
    """Draw a random set of trials, with repeats only if they are allowed or cannot be avoided."""
    return rng.choice(rows, shape, replace=replace or math.prod(shape) > rows).astype(np.int32)
