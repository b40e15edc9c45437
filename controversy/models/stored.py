"""Predictions that were computed beforehand."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from controversy.errors import InputError
from controversy.models.model import as_labels, require_output
from controversy.roster import Output


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """A model's predictions for a bank, with a row for each stimulus."""

    array: np.ndarray = dataclasses.field(repr=False)
    output: Output | None = None
    labels: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)


def stored(
    array: Any, *, output: Output | None = None, labels: Sequence[str] | None = None
) -> Stored:
    """Declare the output or labels of an array. It is neither copied nor changed.

    Example:
        >>> cv.models.stored([[2.0, -1.0]], output="logits").array.shape
        (1, 2)
    """
    require_output(output)
    if np.ma.is_masked(array):
        raise InputError("It has masked values. Fill them, or drop those stimuli or channels.")
    try:
        values = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    except ValueError as error:
        raise InputError(f"It is not a rectangular array: {error}") from error
    if values.dtype.kind not in "biuf" or values.ndim == 0 or values.size == 0:
        raise InputError(
            f"It holds {values.dtype} values of shape {values.shape}. A model is a function, a "
            "module, or an array of real numbers with a row for each stimulus."
        )
    return Stored(values, output, as_labels(labels))
