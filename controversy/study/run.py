"""Running a study into a folder."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import tomli_w

import controversy as cv
from controversy import api
from controversy.errors import InputError
from controversy.extract import Count, with_stored_networks
from controversy.files.images import Images, is_image, listed_images
from controversy.files.run import claim, read_record
from controversy.images import as_channels, as_size
from controversy.problem.setup import framed
from controversy.search.loop import Callback, Progress
from controversy.spaces.image_space import ImageSpace
from controversy.study.classes import read_labels, with_calibration
from controversy.study.earlier import Earlier
from controversy.study.ensemble import build_ensemble
from controversy.study.parts import build, names_a_file
from controversy.study.schema import Study
from controversy.study.sources import Sources, is_code

_ROLES = ("response", "space", "objective", "search")
_IMPLIED = {"score": "recovery", "classes": "classes", "among": "classes", "neurons": "drive"}
Outcome = tuple[api.Design, Mapping[str, bytes]]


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
    design, files = work()
    design.write(out, overwrite, files, digest)
    return True


def run_study(
    study: Study, origin: Path, out: Path, overwrite: bool, progress: Callback | None = None
) -> bool:
    """Run a study that came from the file `origin`, or from flags given in the folder `origin`."""
    sources = Sources(origin if origin.is_dir() else origin.parent)
    study = _anchored(study, sources)
    if study.design is not None and Path(study.design).resolve() == out.resolve():
        raise InputError(f"{out} holds the design that is being tested. Write to another folder.")
    files = {"study.toml": tomli_w.dumps(study.as_data()).encode()}
    if origin.resolve() == (out / "study.toml").resolve():
        files = {}  # The user's own file stays as it is, comments and all.
    return produce(
        [study.as_data(), sources.digest()],
        out,
        overwrite,
        list(files),
        lambda: (_execute(study, sources, progress), files),
    )


def _anchored(study: Study, sources: Sources) -> Study:
    """Give the same study with absolute paths."""
    if study.design is not None:
        Earlier(sources.base / Path(study.design).expanduser())
    changes: dict[str, Any] = {
        role: {
            k: sources.anchor(v) if names_a_file(k, v) else v
            for k, v in getattr(study, role).items()
        }
        for role in _ROLES
    }
    if isinstance(study.models, dict):  # One at a time, since JAX would sort the names.
        changes["models"] = {
            name: jax.tree.map(sources.anchor, own) for name, own in study.models.items()
        }
    else:
        changes["models"] = list(map(sources.anchor, study.models))
    for key in (
        "images",
        "sentences",
        "design",
        "pilot",
        "pilot_rows",
        "labels",
        "examples",
        "start",
    ):
        if isinstance(name := getattr(study, key), str):
            changes[key] = sources.anchor(name)
    changes["penalties"] = {
        sources.anchor(k) if is_code(k) else k: v for k, v in study.penalties.items()
    }
    library, _, folder = str(study.space.get("kind")).partition(":")
    if library == "diffusers" and (sources.base / folder).is_dir():
        changes["space"]["kind"] = f"diffusers:{sources.anchor(folder)}"
    return study.model_copy(update=changes)


def _execute(study: Study, sources: Sources, progress: Callback | None) -> api.Design:
    recovers = study.task == "recover"
    for key in ("size", "search", "start", "within", "penalties") if recovers else ("design",):
        if getattr(study, key):
            raise InputError(f"A {study.task} study has no use for `{key}`. Remove it.")
    earlier = None if study.design is None else Earlier(Path(study.design))
    usual: dict[str, Any] = {"kind": "bank"} if earlier is None else earlier.space
    table = study.space if "kind" in study.space else usual | study.space
    space = build("space", table, sources)
    implied = [kind for key, kind in _IMPLIED.items() if key in study.objective]
    default = "recovery" if recovers else next(iter(implied), "information")
    aim = {"kind": default} | study.objective
    if aim.get("among") in ([], True):  # Every class that the labels name.
        if study.labels is None:
            raise InputError("List the tournament's classes, or name them in --labels FILE.")
        aim["among"] = range(len(read_labels(study.labels)["classes"]))
    objective = build("objective", aim, sources)
    search = _search(study.search, space, sources)
    images = _stimuli(study, sources)
    if isinstance(space, cv.Bank) and isinstance(images, Images):
        images = images.framed(as_size(table.get("size")), as_channels(table.get("channels")))
    ensemble = build_ensemble(
        study, sources, "categorical" if isinstance(space, ImageSpace) else None, images
    )
    notes: list[str] = []
    if study.examples is not None:
        ensemble = with_calibration(ensemble, study, notes.append)
        for note in notes if progress else ():
            progress(Progress(note, None, 0, 0))  # type: ignore[misc]
    if isinstance(space, cv.Bank):
        space, images = dataclasses.replace(space, stimuli=framed(images, *ensemble.frame)), None
        if space.stimuli is not None:
            api.check_bank(ensemble, space, objective, None if recovers else study.size)
            ensemble = with_stored_networks(
                ensemble, space.stimuli, study.cache, counting(progress)
            )
    shared: dict[str, Any] = {"reference": images, "seed": study.seed, "precision": study.precision}
    if recovers:
        chosen = earlier and earlier.chosen(space, ensemble)
        design = api.examine(ensemble, chosen, space, objective, **shared)
        notes += earlier.notes if earlier else []
    else:
        design = api.design(
            ensemble,
            space,
            objective,
            size=study.size,
            search=search,
            start=study.start and _starts(study.start, sources),
            within=study.within,
            penalties={
                sources.attribute(k) if is_code(k) else k: v for k, v in study.penalties.items()
            },
            retries=study.retries,
            progress=progress,
            **shared,
        )
    return dataclasses.replace(design, notes=[*notes, *design.notes])


def _starts(name: str, sources: Sources) -> Any:
    path = Path(name)
    return listed_images(path.parent, [path.name]) if is_image(path.name) else sources.load(name)


def _stimuli(study: Study, sources: Sources) -> Any:
    if study.sentences is None:
        return None if study.images is None else sources.load(study.images)
    if study.images is not None:
        raise InputError("Give either images or sentences.")
    return (
        sources.load(study.sentences)
        if is_code(study.sentences)
        else cv.read_lines(study.sentences)
    )


def counting(progress: Callback | None) -> Count | None:
    return progress and (
        lambda done, total: progress(Progress("Running the networks", None, done, total))
    )


def _search(table: dict[str, Any], space: Any, sources: Sources) -> Any:
    usual = (
        "exchange" if isinstance(space, cv.Bank) else "evolution" if space.evolves else "gradient"
    )
    return build("search", {"kind": usual} | table, sources) if table else None
