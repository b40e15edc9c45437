"""The flags of the commands that follow a design."""

import argparse
from typing import Any

from controversy.cli import designing
from controversy.cli.flags import STUDY, Flags, Merge


def _assignment(text: str) -> dict[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return {key: value}


def _listing(text: str) -> dict[str, list[str]]:
    return {key: value.split(",") for key, value in _assignment(text).items()}


def add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    parser.set_defaults(**{f"{STUDY}task": command})
    if command == "export":
        _export(parser)
        return
    about = f"{designing.MODEL}. With --design, by default that design's"
    parser.add_argument(f"{STUDY}models", nargs="*", metavar="MODEL", help=about)
    flag = Flags(parser, command)
    flag("--design", "design", "DIR", "a saved design, whose layers and response are the defaults")
    (_power if command == "power" else _compare)(flag)
    designing.shared_flags(parser, command)


def _power(flag: Flags) -> None:
    flag(
        "--vary",
        "vary",
        "",
        "what to find (default: subjects)",
        choices=["subjects", "repeats", "stimuli"],
    )
    flag("--target", "target", "P", "the recovery that is wanted (default 0.9)", type=float)
    flag("--size", "size", "K", "without --design, the trials of one to make", type=int)
    share = "the share of subjects who follow another model (default: 0.1 if subjects vary)"
    flag("--variation", "variation", "P", share, type=float)
    lasting = "each subject's lasting departure from the model, in noise SDs (default 0)"
    flag("--subject-sd", "subject_sd", "SD", lasting, type=float)
    flag("--ceiling-r2", "ceiling_r2", "R2", "as --ceiling, as a share of variance", type=float)
    flag("--ceiling-repeats", "ceiling_repeats", "N", "the repeats that it is for", type=int)
    flag("--most", "most", "N", "the largest size to try (default 200)", type=int)


def _compare(flag: Flags) -> None:
    merged: dict[str, Any] = {"action": Merge}
    data = "long tables or a folder of them; an array with subjects first; or an array for each"
    flag("--data", "data", "FILE", data, nargs="+")
    flag(
        "--set",
        "sets",
        "NAME=FILE",
        "in place of --data: one of several sets or regions",
        type=_listing,
        **merged,
    )
    flag("--table", "table", "FILE", "for patterns: the stimulus and run of each row")
    flag.switch("--matrix", "matrix", "the CSV or Excel data are arrays, and not long tables")
    flag.switch("--patterns", "patterns", "with --rdms: only the models are RDMs")
    flag(
        "--columns",
        "columns",
        "ROLE=NAME",
        "a table's own name for a column; may repeat",
        type=_assignment,
        **merged,
    )
    flag("--score", "score", "S", "likelihood, accuracy, correlation or explained")
    over = "what to generalise over (default: subjects for a design, and else both)"
    flag("--over", "over", "", over, choices=["subjects", "stimuli", "both"])
    flag(
        "--group",
        "groups",
        "NAME=A,B",
        "models that share a level of a factor; may repeat",
        type=_listing,
        **merged,
    )
    flag.switch("--fixed", "fit", "take the temperature and lapse rate as stated", False)
    flag("--catch", "catch", "P", "leave out subjects with fewer catch trials right", type=float)
    flag("--resamples", "resamples", "N", "of the stimuli (default 1000)", type=int)


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(f"{STUDY}design", metavar="DIR", help="a saved design")
    flag = Flags(parser, "experiment")
    flag("--to", "to", "", "the software", choices=["psychopy", "jspsych"], required=True)
    flag("--controls", "controls", "N", "add so many random natural trials", type=int)
    flag("--images", "images", "PATH", "the natural images (default: the design's)")
    flag("--sentences", "sentences", "FILE", "or the natural sentences")
    flag.switch("--ratings", "ratings", "rate each class, so that neither is possible")
    flag("--labels", "labels", "FILE", "the classes' names, if the design has none")
    flag("--question", "question", "TEXT", "what subjects are asked")
    flag("--repeats", "repeats", "N", "blocks of all trials (default: the design's)", type=int)
    flag("--catch", "catch", "N", "catch trials (default: one in 20, and at least 2)", type=int)
    flag(
        "--duration",
        "duration",
        "MS",
        "how long a stimulus stays (default: until the answer)",
        type=int,
    )
    flag("--display", "display", "PX", "the images' height on the screen", type=int)
    flag.switch("--local", "local", "load jsPsych from `npm install` in the folder, and no CDN")
