"""Conditions files for PsychoPy."""

import re
from typing import Any

from controversy.experiment.schedule import Schedule
from controversy.files.tables import to_csv

_PLAIN = re.compile(r"(?!(nan?|n/a|none|null|true|false|inf|infinity)\s*$)[^\W\d_]", re.IGNORECASE)


def files(schedule: Schedule) -> dict[str, bytes]:
    """Give a file for each order. Answers and catch trials use the keys 1, 2, 3 and so on."""
    found = {}
    for group, trials in enumerate(schedule.orders(), start=1):
        rows = [row for trial in trials for row in _rows(schedule, trial)]
        # PsychoPy and Excel both take the mark to mean UTF-8.
        found[f"conditions-{group}.csv" if group > 1 else "conditions.csv"] = (
            b"\xef\xbb\xbf" + to_csv(rows)
        )
    return found


def _rows(schedule: Schedule, trial: dict[str, Any]) -> list[dict[str, Any]]:
    caught = trial["expected"] is not None
    row = {"trial": trial["trial"]}
    for slot in range(schedule.slots):
        own = {} if caught else trial["shown"][slot]
        row[f"stimulus_{slot + 1}"] = own.get("stimulus")
        for column in ("file", "text", "index"):
            if schedule.rows[0].get(column) is not None:
                row[f"{column}_{slot + 1}"] = _as_text(own.get(column))
    row["expected"] = trial["expected"] + 1 if caught else None
    row["question"] = f"Press {row['expected']}." if caught else _as_text(schedule.question)
    row["duration"] = schedule.duration / 1000 or None
    row["height"] = schedule.display
    if schedule.reference:
        row["reference"] = "reference.png"
    row |= {f"option_{n}": _as_text(own) for n, own in enumerate(schedule.options, start=1)}
    if schedule.task != "ratings":
        return [row]
    classes = [(None, None)] if caught else list(enumerate(schedule.classes))
    return [row | {"class_index": index, "class_name": _as_text(name)} for index, name in classes]


def _as_text(value: Any) -> Any:
    """PsychoPy runs a cell in brackets, and converts one that looks like a number or a gap."""
    if not isinstance(value, str):
        return value
    value = value.replace("\\n", "\\\N{ZERO WIDTH SPACE}n")
    return value if _PLAIN.match(value) else f"\N{ZERO WIDTH SPACE}{value}"
