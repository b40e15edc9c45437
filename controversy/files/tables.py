"""A design's CSV tables."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from controversy.errors import InputError


def to_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in [rows[0], *(r.values() for r in rows)])
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}"
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def read_column(path: Path, column: str, convert: Callable[[str], Any]) -> list[Any]:
    """Read one column of a design's table, which the user may have cut down in a spreadsheet."""
    # Only ASCII columns are read, so text in another encoding elsewhere in a row does no harm.
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(file, restval="", skipinitialspace=True)
        try:
            rows = [(reader.line_num, row) for row in reader if any(row.values())]
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error
    if not rows or column not in rows[0][1]:
        raise InputError(
            f"{path} has no rows under a column {column!r}. It must be UTF-8 and comma-separated, "
            "with the header on its first line."
        )
    values = []
    for line, row in rows:
        try:
            if None in row or not row[column].strip():
                raise ValueError
            values.append(convert(row[column].strip()))
        except ValueError:
            raise InputError(
                f"Line {line} of {path} has no usable {column!r} ({row[column]!r}). Selected "
                "designs have an index and take the bank's models; synthesised ones have a file, "
                "and take models that can run on it."
            ) from None
    return values
