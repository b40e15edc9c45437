"""A run's folder: what goes in it, and when that may replace what is there."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import controversy
from controversy.analysis.recovery import Estimate
from controversy.analysis.result import Result
from controversy.analysis.tournament import Tournament
from controversy.errors import InputError
from controversy.files.images import png
from controversy.files.tables import to_csv

FORMAT = 1
RECORD = "result.json"
_ALWAYS_OURS = (
    RECORD,
    "report.html",
    "design.csv",
    "trials.csv",
    "stimuli",
    "tournament.csv",
    "tournament",
)


def read_record(folder: Path) -> dict[str, Any]:
    """Give the folder's `result.json`, or nothing if it has none that can be read."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def claim(folder: Path, overwrite: bool, extras: Iterable[str] = ()) -> None:
    """Refuse a folder that cannot be written, or in which something would be lost."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write to {folder}: {nearest} is not a writable folder.")
    present = [name for name in (*_ALWAYS_OURS, *extras) if (folder / name).exists()]
    if present and not overwrite:
        raise InputError(
            f"{folder} already holds {present[0]}, from another command or other inputs. Choose "
            "another folder, or replace it with --overwrite (in Python, overwrite=True)."
        )


def write_run(
    folder: Path, result: Result, extras: Mapping[str, bytes], request: str | None, overwrite: bool
) -> None:
    """Write everything aside first, so that a failure leaves an earlier result whole."""
    claim(folder, overwrite, extras)
    files = {"design.csv": to_csv(result.table()), **extras}
    if result.slots > 1:
        files["trials.csv"] = to_csv(_trials(result))
    for name, image in zip(result.ids, result.images or (), strict=False):
        files[f"stimuli/{name}.png"] = png(image)
    if result.tournament is not None:
        files |= _tournament(result.tournament, result.ids)
    record = _record(result) | {"request": request, "files": sorted(files)}
    files[RECORD] = json.dumps(record, indent=2, allow_nan=False).encode()

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
        for number, content in enumerate(files.values()):
            Path(aside, str(number)).write_bytes(content)
        stale = _earlier_files(folder)
        # The record goes first and comes back last: a folder that has one is complete.
        for path in [folder / RECORD, *stale]:
            path.unlink(missing_ok=True)
        for number, name in enumerate(files):
            (folder / name).parent.mkdir(exist_ok=True)
            Path(aside, str(number)).replace(folder / name)


def _earlier_files(folder: Path) -> list[Path]:
    """List the earlier result's own files. A study may be the user's, so it is never removed."""
    listed = [folder / str(name) for name in read_record(folder).get("files", ())]
    inside = [path for path in listed if folder.resolve() in path.resolve().parents]
    return [path for path in inside if path.suffix in (".png", ".csv") and path.is_file()]


def _tournament(whole: Tournament, ids: Sequence[str]) -> dict[str, bytes]:
    chosen, files, rows = dict(zip(whole.chosen, ids, strict=True)), {}, []
    for index in range(len(whole.scores["score"])):
        row = {"candidate": f"c{index + 1:04d}", "stimulus": chosen.get(index), "file": None}
        if whole.images is not None:
            row["file"] = name = f"tournament/{row['candidate']}.png"
            files[name] = png(whole.images[index])
        rows.append(row | {column: values[index] for column, values in whole.scores.items()})
    return files | {"tournament.csv": to_csv(rows)}


def _trials(result: Result) -> list[dict[str, str]]:
    ids = result.ids
    return [
        {"trial": f"t{number:03d}"}
        | {f"stimulus_{slot + 1}": ids[start + slot] for slot in range(result.slots)}
        for number, start in enumerate(range(0, len(ids), result.slots), start=1)
    ]


def _record(result: Result) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": controversy.__version__,
        "status": result.status,
        "models": result.recovery.models,
        "value": result.value,
        "recovery": _estimate(result.recovery),
        "baseline": _estimate(result.baseline),
        "agreement": result.agreement and result.agreement.as_data(),
        "notes": result.notes,
        "settings": result.settings,
        "stimuli": result.table(),
    }


def _estimate(estimate: Estimate) -> dict[str, Any]:
    return {
        "accuracy": estimate.accuracy,
        "interval": estimate.interval,
        "pairwise": estimate.pairwise,
        "information": estimate.information,
        "confusion": estimate.confusion.tolist(),
        "ties": estimate.ties.tolist(),
        "simulations": estimate.simulations,
    }
