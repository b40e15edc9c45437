"""A run's folder: what goes in it, and when that may replace what is there."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

import controversy
from controversy.errors import InputError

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


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from writing to a folder. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder.resolve() / ".lock", is_singleton=True).acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with held:
        yield


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that is either all there or as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as aside:
        with Path(aside, path.name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(aside, path.name).replace(path)


def require_design(folder: Path) -> None:
    if not (folder / "design.csv").is_file():
        raise InputError(f"{folder} has no design.csv. Name the folder that a design was saved to.")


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
    folder: Path, files: Mapping[str, bytes], record: Mapping[str, Any], overwrite: bool
) -> None:
    """Write everything aside first, so that a failure leaves an earlier result whole."""
    claim(folder, overwrite, files)
    whole = {"format": FORMAT, "version": controversy.__version__, **record, "files": sorted(files)}
    files = {**files, RECORD: json.dumps(whole, indent=2, allow_nan=False).encode()}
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
    return [path for path in inside if path.suffix != ".toml" and path.is_file()]
