"""The commands and their flags. This file imports nothing heavy, so that `--help` is instant."""

import argparse
import re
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
    "features": "extract a network's features for images or sentences",
    "layers": "list a network's layers",
}
_NETWORK = "timm:NAME, open_clip:ARCH/TAG, hf:ID, or FILE.py:FACTORY"
_MODEL = (
    f"an array file with a row for each stimulus (FILE.npy or FILE.npz:KEY), {_NETWORK}. "
    "@LAYER picks a network's layer, and @A,B several of which the best counts"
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
    return list(map(_index_or_text, pair))


def _sides(text: str) -> list[int]:
    sides = text.lower().split("x")
    if not all(side.isdecimal() for side in sides):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size. Write 224, or 192x256")
    return list(map(int, sides))


def _index_or_text(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _rows(text: str) -> list[int] | str:
    """Read `3,10-12` as rows. Anything else is a file."""
    if not re.fullmatch(r"\d{1,7}(-\d{1,7})?(,\d{1,7}(-\d{1,7})?)*", text):
        return text
    spans = [list(map(int, span.split("-"))) for span in text.split(",")]
    if any(span[0] > span[-1] for span in spans):
        raise argparse.ArgumentTypeError(f"{text!r} has a range that runs backwards")
    return [row for span in spans for row in range(span[0], span[-1] + 1)]


def _quotas(text: str) -> int | dict[str, list[int]]:
    if text.isdecimal():
        return int(text)
    each = [re.fullmatch(r"(.+)=(\d+)(?:-(\d+))?", item.strip()) for item in text.split(",")]
    if not all(each):
        raise argparse.ArgumentTypeError(f"{text!r} is no quota. Write 3, or faces=5,tools=2-4")
    return {found[1]: [int(found[2]), int(found[3] or found[2])] for found in each if found}


def _penalty(text: str) -> dict[str, float]:
    name, _, weight = text.rpartition("=")
    try:
        return {name: float(weight if name else "")}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} has no weight. Write variation=20") from None


class _Merge(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or {}) | values)


class _Flags:
    """Adds a group of flags. Each is stored under its key in a study, such as `response.noise`."""

    def __init__(self, parser: argparse.ArgumentParser, title: str):
        self._group = parser.add_argument_group(title)

    def __call__(self, name: str, key: str, value: str, help: str, **options: Any) -> None:
        if value:
            options["metavar"] = value
        self._group.add_argument(name, dest=f"{_STUDY}{key}", help=help, **options)

    def switch(self, name: str, key: str, help: str, value: Any = True) -> None:
        self(name, key, "", help, action="store_const", const=value)


def _design_flags(flag: _Flags, command: str) -> None:
    if command == "recover":
        flag("--design", "design", "DIR", "a saved design (default: every row of the models)")
    else:
        flag(
            "--size",
            "size",
            "K",
            "trials in the design (default 8, or a whole tournament)",
            type=int,
        )
        objectives = (
            "information (the default), recovery, divergence, bound or pairwise-error; or the "
            "heuristics decorrelation, agreement, attenuated-decorrelation or rank-decorrelation"
        )
        flag("--objective", "objective.kind", "O", objectives)
        pair = "a stimulus that is A to one model and B to another, by index or name; may repeat"
        flag("--classes", "objective.classes", "A:B", pair, type=_class_pair, action="append")
        among = "a tournament: all pairs of these classes, or of those in --labels"
        flag("--among", "objective.among", "CLASS", among, type=_index_or_text, nargs="*")
        drive = "channels for one model to drive while another silences them"
        flag("--neurons", "objective.neurons", "N", drive, type=int, nargs="+")
        score = "the score for --classes or --neurons (default 0.85)"
        flag("--accept", "objective.accept", "P", score, type=float)
        flag("--steps", "search.steps", "N", "the most steps in a stage of the search", type=int)
    score = "the analysis for recovery: correlation, squared_error or FILE.py:FUNCTION"
    flag("--score", "objective.score", "S", f"{score} (default: the posterior)")
    reach = "the most that the recovery's interval reaches to each side (default 0.005)"
    flag("--precision", "precision", "P", reach, type=float)


def _response_flags(flag: _Flags) -> None:
    responses = (
        "gaussian, poisson, categorical (the default for pixels), bernoulli, geometry or linear"
    )
    flag("--response", "response.kind", "R", responses)
    noise = (
        "Gaussian noise in one measurement: an SD, or an array file with one for each channel or "
        "a covariance (default: assumed, and labelled so)"
    )
    flag("--noise", "response.noise", "SD", noise, type=_number_or_file)
    flag("--lapse", "response.lapse", "P", "the share of random answers (default 0)", type=float)
    repeats = "measurements of each trial (default 1; for geometry 2)"
    flag("--repeats", "response.repeats", "N", repeats, type=int)
    flag("--subjects", "response.subjects", "N", "subjects, all alike (default 1)", type=int)


def _feature_flags(flag: _Flags) -> None:
    flag("--channels", "response.channels", "C", "voxels or neurons (default 100)", type=int)
    distances = "crossvalidated (the default), euclidean, mahalanobis or correlation"
    flag("--distance", "response.distance", "D", distances)
    comparators = (
        "whitened-cosine (the default), whitened-pearson, cosine, pearson, spearman, rho-a, tau-a "
        "or cka"
    )
    flag("--comparator", "response.comparator", "C", comparators)
    flag("--ceiling", "response.ceiling", "R", "set the noise by the noise ceiling", type=float)
    flag.switch("--pairs", "response.pairs", "measure a list of pairs, and not a whole RDM")
    flag.switch("--weighted", "response.weighted", "fit non-negative weights to a model's layers")
    flag.switch("--refit", "response.refit", "analyse a linear response by cross-validated ridge")
    flag("--pilot", "pilot", "FILE", "measured responses, as [repeat,] stimulus, channel")
    flag(
        "--pilot-rows",
        "pilot_rows",
        "ROWS",
        "the stimuli that it showed (default: all)",
        type=_rows,
    )
    flag(
        "--readout", "readout.kind", "KIND", "fit ridge, separable, poisson or softmax to the pilot"
    )
    flag(
        "--instances",
        "readout.instances",
        "N",
        "bootstrap fits of that readout (default 1)",
        type=int,
    )


def _model_flags(flag: _Flags) -> None:
    flag(
        "--priors", "priors", "P", "a weight for each model (default: equal)", type=float, nargs="+"
    )
    outputs = ["logits", "probabilities"]
    flag("--output", "output", "", "what classifiers give, if undeclared", choices=outputs)
    labels = "the response classes: a .txt file of names, or a .toml file that maps outputs to them"
    flag("--labels", "labels", "FILE", labels)
    examples = "images in a subfolder for each class, to test and calibrate the classifiers on"
    flag("--examples", "examples", "PATH", examples)
    flag.switch("--rdms", "rdms", "the arrays are RDMs, square or condensed")
    flag(
        "--held-out", "held_out", "N", "instances that no search sees (default: a third)", type=int
    )
    _encoder_flags(flag)


def _encoder_flags(flag: _Flags) -> None:
    pools = (
        "over a layer's positions: mean (the default), first, last, none, or N for an N x N grid"
    )
    flag("--pool", "encoder.pool", "P", pools, type=_index_or_text)
    flag("--project", "encoder.project", "N", "project features at random to at most N", type=int)
    size = "the size that networks run at (default: their own)"
    flag("--input-size", "encoder.size", "H[xW]", size, type=_sides)
    flag.switch("--no-cache", "cache", "neither read nor write cached features", False)


def _space_flags(flag: _Flags, command: str) -> None:
    images = "a folder, zip or array: the bank, or for pixels the source of random sets"
    flag("--images", "images", "PATH", images)
    flag(
        "--pixels",
        "space.size",
        "H[xW]",
        "image size (default: the models' or the generator's own)",
        type=_sides,
    )
    flag.switch("--grey", "space.channels", "use grey images", 1)
    if command != "synthesize":
        flag("--sentences", "sentences", "FILE", "the bank as text, a sentence on each line")


def _synthesis_flags(flag: _Flags) -> None:
    spaces = "pixels (the default), fourier, diffusers:ID, gratings, shapes or FILE.py:FACTORY"
    flag("--space", "space.kind", "S", spaces, default="pixels")
    flag("--prompt", "space.prompt", "TEXT", "for a text-conditioned diffusion model")
    flag("--diffusion-steps", "space.steps", "N", "its deterministic steps (default 6)", type=int)
    flag("--search", "search.kind", "S", "gradient, cma or evolution (default: the space's own)")
    flag("--retries", "retries", "N", "new starts for a missed target (default 2)", type=int)
    flag("--start", "start", "PATH", "an image, folder, zip or array to start from")
    flag("--within", "within", "D", "the furthest from it, as an RMS from 0 to 1", type=float)
    penalty = "a weight for variation, distance or FILE.py:FUNCTION; may repeat"
    flag("--penalty", "penalties", "NAME=W", penalty, type=_penalty, action=_Merge)


def _presentation_flags(flag: _Flags) -> None:
    flag("--jitter", "space.jitter", "PX", "the largest shift (default: 8 at 224 px)", type=int)
    flag("--display", "space.display", "PX", "the images' height on the screen", type=int)
    for name, key, value, meaning in (
        ("--scale", "scale", "S", "the largest change of size, such as 0.1"),
        ("--rotation", "rotation", "DEGREES", "the largest turn"),
        ("--pixel-noise", "noise", "SD", "Gaussian noise, where white is 1"),
        ("--aperture", "aperture", "D", "a circular window, as a share of the shorter side"),
        ("--luminance", "luminance", "L", "every image's mean grey level, from 0 to 1"),
        ("--contrast", "contrast", "SD", "the SD of every image's grey levels"),
        ("--background", "background", "L", "the grey level around an image (default 0.5)"),
    ):
        flag(name, f"space.{key}", value, meaning, type=float)


def _constraint_flags(flag: _Flags) -> None:
    flag.switch("--replace", "space.replace", "allow a stimulus more than once")
    rows = "such as 3,10-12, or a .txt or .npy file of rows or names"
    flag("--keep", "space.keep", "ROWS", f"stimuli that the set must hold, {rows}", type=_rows)
    flag("--exclude", "space.exclude", "ROWS", "stimuli that it must not hold", type=_rows)
    labels = "a .txt or .npy file with a label for each stimulus, or the word folders"
    flag("--categories", "space.categories", "FILE", labels)
    quotas = "the most from any category, or as in faces=5,tools=2-4 (default: balanced)"
    flag("--quotas", "space.quotas", "Q", quotas, type=_quotas)
    apart = "the least distance between chosen stimuli, where random ones are 1 apart"
    flag("--apart", "space.apart", "D", apart, type=float)
    flag(
        "--restarts",
        "search.restarts",
        "N",
        "further attempts (default: a few seconds' worth)",
        type=int,
    )
    flag("--anneal", "search.anneal", "N", "sweeps of annealing in each of those", type=int)


def _shorthand(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument(f"{_STUDY}models", nargs="+", metavar="MODEL", help=_MODEL)
    if command == "recover":
        parser.set_defaults(**{f"{_STUDY}task": "recover"})
    _design_flags(_Flags(parser, "design"), command)
    _response_flags(_Flags(parser, "response"))
    _feature_flags(_Flags(parser, "geometry and readouts"))
    _model_flags(_Flags(parser, "models"))
    _space_flags(_Flags(parser, "stimuli"), command)
    if command == "select":
        _constraint_flags(_Flags(parser, "constraints and search"))
    else:
        _presentation_flags(_Flags(parser, "presentation"))
    if command == "synthesize":
        _synthesis_flags(_Flags(parser, "synthesis"))


def _network_command(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=_NETWORK)
    if command == "layers":
        parser.add_argument("--text", action="store_true", help="of two towers, the one for text")
        return
    stimuli = "a folder, zip or array of images, or a .txt file with a sentence on each line"
    parser.add_argument("images", metavar="IMAGES", help=stimuli)
    layer = (
        "may repeat, and each then goes to FILE-LAYER.npy (default: the first that `layers` lists)"
    )
    parser.add_argument("--layer", action="append", default=[], metavar="L", help=layer)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.npy", help="where to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier file")
    flag = _Flags(parser, "features")
    _encoder_flags(flag)
    flag("--seed", "encoder.seed", "N", "fixes the projection (default 0)", type=int)
    flag(
        "--pixels",
        "space.size",
        "H[xW]",
        "crop images to this first (default: the model's size)",
        type=_sides,
    )


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        "controversy", description="Find stimuli on which rival models disagree."
    )
    main.add_argument("--version", action="version", version=f"controversy {__version__}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, job in _COMMANDS.items():
        command = commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")
        if name in ("features", "layers"):
            _network_command(command, name)
            continue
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
