"""A jsPsych experiment that runs from a folder or on JATOS."""

import json
from pathlib import Path

import jinja2

from controversy.errors import InputError
from controversy.experiment.schedule import Schedule

PACKAGES = {
    "jspsych": "8.3.0",
    "@jspsych/plugin-html-button-response": "2.1.0",
    "@jspsych/plugin-preload": "2.1.0",
    "@jspsych/plugin-survey-likert": "2.2.0",
}
_SCRIPT = "dist/index.browser.min.js"
_HASHES = {
    (
        "jspsych",
        "css/jspsych.css",
    ): "+gGUkbtw2BJWSroKW2jzIEXGe7KxdycJ0Bo+CqzpIOSBHOYEHHRWETaV+v2mpdWX",
    ("jspsych", _SCRIPT): "PPMNzYQfqrWFhrOxhpwxXmKK+LDH//fBCLsvA/JIRHOfiuOcZ2j8wJhqo87V4R4B",
    ("@jspsych/plugin-html-button-response", _SCRIPT): (
        "tPGtXEC8xEbInWvarnxvJ3fyzeXwRDS0QjGUts+TGQ9I8OCxiqsv9lxTS3mEN6um"
    ),
    ("@jspsych/plugin-preload", _SCRIPT): (
        "BiUYHx4tdTYToceth936qf4Wkf+Ho2VZti/5bB5/nDiPRuTaZ37hrxkLsANkHGdp"
    ),
    ("@jspsych/plugin-survey-likert", _SCRIPT): (
        "88dibDOm9kxaXAwTWWQWZa1+0RBPA6WNU0lrWYLfeMEIQgovura7DxPG9kPXrBRc"
    ),
}


def files(schedule: Schedule, local: bool) -> dict[str, bytes]:
    """Give the page. It loads jsPsych from a CDN or, if `local`, from `node_modules` beside it."""
    if all(row.get("file") is None and "text" not in row for row in schedule.rows):
        raise InputError(
            "The design has no images or sentences to show. Give its bank: --images PATH or "
            "--sentences FILE."
        )
    sources = [
        (f"node_modules/{name}/{file}", None)
        if local
        else (f"https://unpkg.com/{name}@{PACKAGES[name]}/{file}", digest)
        for (name, file), digest in _HASHES.items()
    ]
    keys = ("stimulus", "file", "text")
    plan = {
        key: getattr(schedule, key)
        for key in (
            "task",
            "question",
            "classes",
            "options",
            "duration",
            "display",
            "reference",
            "seed",
        )
    }
    plan["stimuli"] = {
        row["stimulus"]: {key: row.get(key) for key in keys} for row in schedule.rows
    }
    plan["orders"] = [
        [trial | {"shown": [row["stimulus"] for row in trial["shown"]]} for trial in order]
        for order in schedule.orders()
    ]
    here = Path(__file__).parent
    page = jinja2.Template((here / "index.html").read_text("utf-8"), autoescape=True)
    return {
        "index.html": page.render(sources=sources, plan=plan).encode(),
        "experiment.js": (here / "experiment.js").read_bytes(),
        "package.json": json.dumps({"private": True, "dependencies": PACKAGES}, indent=2).encode(),
    }
