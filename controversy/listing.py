"""Ids and rows for the tables of stimuli and trials."""

from collections.abc import Mapping, Sequence
from typing import Any

Table = list[dict[str, Any]]
"""Rows, as `pandas.DataFrame` takes them."""


def ids(count: int, letter: str = "s") -> list[str]:
    return [f"{letter}{number:0{max(3, len(str(count)))}d}" for number in range(1, count + 1)]


def rows_of(columns: Mapping[str, Sequence[Any]]) -> Table:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def stimulus_table(
    count: int, indices: Sequence[int] | None, pictured: bool, columns: Mapping[str, Sequence[Any]]
) -> Table:
    names, blank = ids(count), [None] * count
    files = [f"stimuli/{name}.png" for name in names] if pictured else blank
    return rows_of({"stimulus": names, "index": indices or blank, "file": files, **columns})


def trial_table(names: Sequence[str], slots: int) -> Table:
    """List trials that take the stimuli in order."""
    each = {f"stimulus_{slot + 1}": names[slot::slots] for slot in range(slots)}
    return rows_of({"trial": ids(len(names) // slots, "t"), **each})
