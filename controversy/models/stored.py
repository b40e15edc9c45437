"""Predictions that were computed beforehand."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from controversy.errors import InputError
from controversy.models.model import as_labels, require_output
from controversy.roster import Output
from controversy.rsa.matrices import side_of


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """A model's predictions for a bank, with a row for each stimulus."""

    array: np.ndarray = dataclasses.field(repr=False)
    output: Output | None = None
    labels: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    about: str = ""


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


def rdm(array: Any) -> Stored:
    """Declare that an array is a model's RDM over the bank, square or condensed.

    Example:
        >>> cv.models.rdm([1.0, 2.0, 3.0]).array.shape
        (3, 3)
    """
    from scipy.spatial.distance import squareform

    values = np.squeeze(stored(array).array)
    if values.ndim == 1:
        side_of(len(values))
        values = squareform(values.astype(np.float64), checks=False)
    if values.ndim != 2 or len(values) != values.shape[1]:
        raise InputError(f"An RDM is square or condensed, but this one has shape {values.shape}.")
    if np.isnan(np.diag(values)).any():
        raise InputError("Its RDM has NaN on the diagonal. Put zeros there.")
    return Stored(values, "rdm")
