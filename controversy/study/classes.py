"""A study's response classes, and the labelled examples that calibrate its models."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import controversy as cv
from controversy.errors import InputError, require_choice
from controversy.files.toml import read_toml
from controversy.models.ensemble import blame
from controversy.objectives.class_pair import class_index
from controversy.study.schema import Study


def read_labels(path: str | None) -> dict[str, Any]:
    """Give the arguments of `cv.classifiers`, from a list of names or from a TOML file."""
    if path is None:
        return {}
    if Path(path).suffix.lower() != ".toml":
        return {"classes": cv.read_lines(path)}
    table = read_toml(Path(path))
    for key in table:
        require_choice(f"key in {Path(path).name}", key, ("classes", "prompts"))
    if not isinstance(table.get("classes"), list | Mapping):
        raise InputError(f"{path} needs a table [classes], with a line for each response class.")
    return table


def with_calibration(
    ensemble: cv.Ensemble, study: Study, say: Callable[[str], None]
) -> cv.Ensemble:
    """Calibrate each model on a folder or zip that has a subfolder for each class."""
    assert study.examples is not None
    examples = cv.read_images(study.examples).framed(*ensemble.frame)
    answers = [Path(name).parent.name for name in examples.names]
    if "" in answers:
        raise InputError(
            f"{examples.names[answers.index('')]} is in no class's folder. {study.examples} must "
            "have a subfolder for each class, named as the class is."
        )
    for name in dict.fromkeys(answers) if ensemble.labels else ():
        with blame(name, "The examples' subfolder"):
            class_index(name, 0, ensemble.labels, by_name=True)
    entries, chance = [], max(np.unique(answers, return_counts=True)[1]) / len(answers)
    for entry in ensemble.entries:
        with blame(entry.name):
            model: Any = dataclasses.replace(
                entry.model, output=entry.output, labels=ensemble.labels
            )
            sigmoid = isinstance(ensemble.response, cv.Bernoulli)
            model, accuracy = cv.calibrated(
                model, examples, answers, sigmoid=sigmoid, cache=study.cache
            )
        doubt = " That is no better than always giving one answer: check its preprocessing." * int(
            accuracy <= chance < 1
        )
        say(
            f"{entry.name} is right on {accuracy:.1%} of {len(answers):,} labelled examples.{doubt}"
        )
        entries.append(dataclasses.replace(entry, model=model, output="logits"))
    return ensemble.with_entries(entries)
