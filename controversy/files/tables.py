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
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        delimiter = csv.Sniffer().sniff(text.partition("\n")[0], ",;\t").delimiter
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(io.StringIO(text), delimiter=delimiter)
        ]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error
    header = [name.lower() for name in rows[0]] if rows else []
    filled = [(number, row) for number, row in enumerate(rows[1:], start=2) if any(row)]
    if not filled or column.lower() not in header:
        raise InputError(
            f"{path} has no rows under a column {column!r}. It must be UTF-8 CSV, with the header "
            "on its first line."
        )
    values = []
    for number, row in filled:
        cell = dict(zip(header, row, strict=False)).get(column.lower(), "")
        try:
            if not cell or any(row[len(header) :]):
                raise ValueError
            values.append(convert(cell))
        except (ValueError, KeyError):
            raise InputError(
                f"Row {number} of {path} has {cell!r} for its {column!r}. Restore the value as it "
                "was written, or delete the row."
            ) from None
    return values
