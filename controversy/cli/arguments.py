"""The commands and their flags. This file imports nothing heavy, so that `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any

from controversy import __version__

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


# For each flag: its key in a study, the commands that take it, and how it is parsed.
_FLAGS: list[tuple[str, str, str, dict[str, Any]]] = [
    ("--size", "size", "select synthesize", {"type": int, "metavar": "K", "help": "trials in the design (default 8)"}),
    ("--classes", "objective.classes", "select synthesize", {"type": _class_pair, "action": "append", "metavar": "A:B", "help": "one stimulus that is A to one model and B to another, by index or name; may repeat"}),
    ("--accept", "objective.accept", "select synthesize", {"type": float, "metavar": "SCORE", "help": "the score that --classes must reach (default 0.85)"}),
    ("--design", "design", "recover", {"metavar": "DIR", "help": "a saved design (default: every row of the models)"}),
    ("--response", "response.kind", "select synthesize recover", {"metavar": "R", "help": "gaussian, poisson, categorical (the default for pixels) or bernoulli"}),
    ("--noise", "response.noise", "select synthesize recover", {"type": _number_or_file, "metavar": "SD", "help": "Gaussian noise in one measurement: an SD, or a file with one for each channel or a covariance (default: assumed, and labelled so)"}),
    ("--lapse", "response.lapse", "select synthesize recover", {"type": float, "metavar": "RATE", "help": "the share of random answers (default 0)"}),
    ("--repeats", "response.repeats", "select synthesize recover", {"type": int, "metavar": "N", "help": "measurements of each trial (default 1)"}),
    ("--subjects", "response.subjects", "select synthesize recover", {"type": int, "metavar": "N", "help": "subjects, who all follow the same model (default 1)"}),
    ("--output", "output", "select synthesize recover", {"choices": ["logits", "probabilities"], "help": "what classifiers give, if they do not declare it"}),
    ("--priors", "priors", "select synthesize recover", {"type": float, "nargs": "+", "metavar": "P", "help": "a weight for each model (default: equal)"}),
    ("--objective", "objective.kind", "select synthesize", {"metavar": "O", "help": "information (the default), recovery, divergence or bound"}),
    ("--score", "objective.score", "select synthesize recover", {"metavar": "S", "help": "the analysis that recovery simulates: correlation, squared_error or FILE.py:FUNCTION (default: the posterior)"}),
    ("--images", "images", "select synthesize recover", {"metavar": "PATH", "help": "a folder, zip or array: the bank's stimuli, or for pixels the ordinary ones that random sets come from"}),
    ("--replace", "space.replace", "select", {"action": "store_const", "const": True, "help": "allow a stimulus more than once"}),
    ("--space", "space.kind", "synthesize", {"choices": ["pixels"], "default": "pixels", "help": "where to search"}),
    ("--pixels", "space.size", "select synthesize recover", {"type": _sides, "metavar": "H[xW]", "help": "the size of the images (default: the models' own)"}),
    ("--grey", "space.channels", "select synthesize recover", {"action": "store_const", "const": 1, "help": "use grey images"}),
    ("--jitter", "space.jitter", "synthesize recover", {"type": int, "metavar": "PX", "help": "the largest random shift (default: 8 for every 224 pixels)"}),
    ("--search", "search.kind", "synthesize", {"metavar": "S", "help": "gradient (the default) or evolution"}),
    ("--steps", "search.steps", "select synthesize", {"type": int, "metavar": "N", "help": "the most steps of the search"}),
    ("--precision", "precision", "select synthesize recover", {"type": float, "metavar": "P", "help": "how far the recovery's 95%% interval may reach to each side (default 0.005)"}),
]  # fmt: skip

_COMMANDS = {
    "demo": "run a whole study that needs no download",
    "run": "run a study file",
    "select": "choose stimuli from a bank",
    "synthesize": "make images",
    "recover": "simulate model recovery for a design, or for all rows",
}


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
            command.add_argument("models", nargs="+", metavar="MODEL", help=MODEL_HELP)
        for flag, key, takers, options in _FLAGS:
            if name in takers.split():
                command.add_argument(flag, dest=key, **options)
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
    study: dict[str, Any] = {"models": arguments.models}
    if arguments.command == "recover":
        study["task"] = "recover"
    for _, key, _, _ in _FLAGS:
        if (value := getattr(arguments, key, None)) is not None:
            table, _, name = key.rpartition(".")
            (study.setdefault(table, {}) if table else study)[name] = value
    return study
