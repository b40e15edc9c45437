"""Running a study into a folder."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

import controversy as cv
from controversy.api.saving import Saved
from controversy.errors import InputError
from controversy.files.run import claim, read_record
from controversy.search.loop import Callback
from controversy.study.request import Request
from controversy.study.sources import Sources

Outcome = tuple[Saved, Mapping[str, bytes]]


def produce(
    request: Any, out: Path, overwrite: bool, extras: list[str], work: Callable[[], Outcome]
) -> bool:
    """Do the work and save it, unless `out` holds this very request's result. Say if it ran."""
    digest = hashlib.sha256(json.dumps([cv.__version__, request], default=str).encode()).hexdigest()
    earlier = read_record(out)
    same = earlier.get("request") == digest and not overwrite
    if same and all((out / name).exists() for name in earlier["files"]):
        return False
    claim(out, overwrite, extras)
    result, files = work()
    result.write(out, overwrite, files, digest)
    return True


def run_study(
    study: Request, origin: Path, out: Path, overwrite: bool, progress: Callback | None = None
) -> bool:
    """Run a study that came from the file `origin`, or from flags given in the folder `origin`."""
    sources = Sources(origin if origin.is_dir() else origin.parent)
    study = study.completed(sources).anchored(sources)
    if (design := getattr(study, "design", None)) and Path(design).resolve() == out.resolve():
        raise InputError(f"{out} holds the design that is being read. Write to another folder.")
    files = {"study.toml": tomli_w.dumps(study.as_data()).encode()}
    if origin.resolve() == (out / "study.toml").resolve():
        files = {}  # The user's own file stays as it is, comments and all.
    return produce(
        [study.as_data(), sources.digest()],
        out,
        overwrite,
        list(files),
        lambda: (study.execute(sources, progress), files),
    )
