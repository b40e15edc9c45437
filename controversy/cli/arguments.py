"""The commands and their flags. This file imports nothing heavy, so that `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any

from controversy import __version__

_STUDY = "study:"
_COMMANDS = {
    "demo": "run a whole study that needs no download",
    "run": "run a study file",
    "select": "choose stimuli from a bank",
    "synthesize": "make images",
    "recover": "simulate model recovery for a design, or for all rows",
}
MODEL_HELP = (
    "an array file with a row for each stimulus (FILE.npy or FILE.npz:KEY), timm:NAME, or "
    "FILE.py:FACTORY for a function that returns a model or an ensemble"
)


def _number_or_file(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _class_pair(text: str) -> list[int | str]:
    pair = [name.strip() for name in text.split(":")]
    if len(pair) != 2 or not all(pair):
        raise argparse.ArgumentTypeError(f"{text!r} is not two classes. Write A:B, as in 283:178")
    return [int(name) if name.isdecimal() else name for name in pair]


def _sides(text: str) -> list[int]:
    sides = text.lower().split("x")
    if not all(side.isdecimal() for side in sides):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size. Write 224, or 192x256")
    return list(map(int, sides))


def _shorthand(parser: argparse.ArgumentParser, command: str) -> None:
    """Add a command's flags. Each is stored under its key in a study, such as `response.noise`."""

    def flag(name: str, key: str, value: str, help: str, **options: Any) -> None:
        if value:
            options["metavar"] = value
        parser.add_argument(name, dest=f"{_STUDY}{key}", help=help, **options)

    parser.add_argument(f"{_STUDY}models", nargs="+", metavar="MODEL", help=MODEL_HELP)
    if command == "recover":
        parser.set_defaults(**{f"{_STUDY}task": "recover"})
        flag("--design", "design", "DIR", "a saved design (default: every row of the models)")
    else:
        flag("--size", "size", "K", "trials in the design (default 8)", type=int)
        objectives = "information (the default), recovery, divergence or bound"
        flag("--objective", "objective.kind", "O", objectives)
        pair = "a stimulus that is A to one model and B to another, by index or name; may repeat"
        flag("--classes", "objective.classes", "A:B", pair, type=_class_pair, action="append")
        flag(
            "--accept",
            "objective.accept",
            "P",
            "the score for --classes (default 0.85)",
            type=float,
        )
        flag("--steps", "search.steps", "N", "the most steps in a stage of the search", type=int)

    responses = "gaussian, poisson, categorical (the default for pixels) or bernoulli"
    flag("--response", "response.kind", "R", responses)
    noise = (
        "Gaussian noise in one measurement: an SD, or an array file with one for each channel or "
        "a covariance (default: assumed, and labelled so)"
    )
    flag("--noise", "response.noise", "SD", noise, type=_number_or_file)
    flag("--lapse", "response.lapse", "P", "the share of random answers (default 0)", type=float)
    flag("--repeats", "response.repeats", "N", "measurements of each trial (default 1)", type=int)
    flag("--subjects", "response.subjects", "N", "subjects, all alike (default 1)", type=int)
    outputs = ["logits", "probabilities"]
    flag("--output", "output", "", "what classifiers give, if undeclared", choices=outputs)
    flag(
        "--priors", "priors", "P", "a weight for each model (default: equal)", type=float, nargs="+"
    )
    score = "the analysis for recovery: correlation, squared_error or FILE.py:FUNCTION"
    flag("--score", "objective.score", "S", f"{score} (default: the posterior)")
    reach = "the most that the recovery's interval reaches to each side (default 0.005)"
    flag("--precision", "precision", "P", reach, type=float)

    images = "a folder, zip or array: the bank, or for pixels the source of random sets"
    flag("--images", "images", "PATH", images)
    flag("--pixels", "space.size", "H[xW]", "image size (default: the models' own)", type=_sides)
    flag("--grey", "space.channels", "", "use grey images", action="store_const", const=1)
    if command == "select":
        again = "allow a stimulus more than once"
        flag("--replace", "space.replace", "", again, action="store_const", const=True)
    else:
        flag("--jitter", "space.jitter", "PX", "the largest shift (default: 8 at 224 px)", type=int)
    if command == "synthesize":
        flag("--space", "space.kind", "", "where to search", choices=["pixels"], default="pixels")
        flag("--search", "search.kind", "S", "gradient (the default) or evolution")


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        "controversy", description="Find stimuli on which rival models disagree."
    )
    main.add_argument("--version", action="version", version=f"controversy {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, job in _COMMANDS.items():
        command = commands.add_parser(name, help=job, description=f"{job.capitalize()}.")
        if name == "demo":
            command.add_argument("name", nargs="?", default="digits", choices=["digits", "tuning"])
        elif name == "run":
            command.add_argument("study", type=Path, metavar="STUDY.toml")
        else:
            _shorthand(command, name)
        command.add_argument("--seed", type=int, help="fixes the result (default 0)")
        command.add_argument(
            "--out", type=Path, metavar="DIR", help="where to write (default: under runs/)"
        )
        command.add_argument(
            "--overwrite", action="store_true", help="replace an earlier result in DIR"
        )
    return main


def as_study(arguments: argparse.Namespace) -> dict[str, Any]:
    """Give the study that a shorthand command stands for."""
    study: dict[str, Any] = {}
    for key, value in vars(arguments).items():
        if key.startswith(_STUDY) and value is not None:
            table, _, name = key.removeprefix(_STUDY).rpartition(".")
            (study.setdefault(table, {}) if table else study)[name] = value
    return study
