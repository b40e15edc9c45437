"""Working through wide arrays a block of columns at a time."""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from controversy.errors import InputError
from controversy.models.stored import as_numpy

_NUMBERS_AT_ONCE = 2**25
_SKETCH = 256


def as_rows(given: Any, name: str) -> np.ndarray:
    """Give `[row, column]` numbers, without copying a mapped file."""
    values = given if isinstance(given, np.memmap) else as_numpy(given)
    if values.dtype.kind not in "biuf" or values.size == 0:
        raise InputError(f"{name} must be an array of numbers, with a row for each trial.")
    return values.reshape(len(values), -1) if values.ndim > 1 else values.reshape(1, -1)


def precision(rows: int) -> type:
    return np.float64 if rows <= 4096 else np.float32


def blocks(arrays: Sequence[np.ndarray], dtype: type) -> Iterator[tuple[slice, np.ndarray]]:
    """Give copies of the same columns of some arrays, stacked."""
    step = max(1, _NUMBERS_AT_ONCE // sum(map(len, arrays)))
    for start in range(0, arrays[0].shape[1], step):
        columns = slice(start, start + step)
        yield columns, np.concatenate([_read(own, columns, dtype) for own in arrays])


def _read(array: np.ndarray, columns: slice, dtype: type) -> np.ndarray:
    mapped = getattr(array, "_mmap", None)
    if mapped is None or getattr(array, "mode", "") != "r" or not hasattr(mmap, "MADV_DONTNEED"):
        return np.asarray(array[:, columns], dtype)
    pieces: list[np.ndarray] = []
    for start in range(0, len(array), 512):  # Pages that were read would count as our memory.
        pieces.append(np.array(array[start : start + 512, columns], dtype))
        mapped.madvise(mmap.MADV_DONTNEED)
    return np.concatenate(pieces)


def sketch(arrays: Sequence[np.ndarray], names: Sequence[str]) -> Float[np.ndarray, "row column"]:
    """Give the stacked rows in few columns, with nearly the same inner products."""
    rng, width, total = np.random.default_rng(0), arrays[0].shape[1], 0.0
    for _, block in blocks(arrays, precision(sum(map(len, arrays)))):
        if not (finite := np.isfinite(block).all(axis=1)).all():
            ends = np.cumsum(list(map(len, arrays)))
            which = int(np.searchsorted(ends, row := finite.argmin(), "right"))
            raise InputError(
                f"Row {row - ends[which] + len(arrays[which])} of {names[which]} has NaN or "
                "infinity. Drop that row, or that feature from every array."
            )
        if width <= _SKETCH:
            return block.astype(float)
        block -= block[0].copy()
        total = total + block @ rng.standard_normal((block.shape[1], _SKETCH), np.float32)
    return np.asarray(total, float) / _SKETCH**0.5


def identities(rows: Float[np.ndarray, "row column"]) -> Int[np.ndarray, " row"]:
    """Number the distinct rows, in order of first appearance. Rounding makes no difference."""
    from scipy import sparse, spatial

    few = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], 8))
    distinct, inverse = np.unique(few, axis=0, return_inverse=True)
    close = spatial.KDTree(distinct).query_pairs(
        1e-4 * few.var(axis=0).sum() ** 0.5, output_type="ndarray"
    )
    graph = sparse.coo_array((np.ones(len(close)), close.T), (len(distinct),) * 2)
    groups = sparse.csgraph.connected_components(graph)[1][inverse.ravel()]
    return np.argsort(np.argsort(np.unique(groups, return_index=True)[1]))[groups]


def firsts(ids: np.ndarray) -> np.ndarray:
    return np.unique(ids, return_index=True)[1]


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)
