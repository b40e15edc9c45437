"""The one error that bad input raises, and the checks that constructors share."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """A request that cannot be met. The message gives the culprit and the way out."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """Build the error for a misspelt name, with the nearest valid ones."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=4, cutoff=0.6)
    if nearest:
        return InputError(f"Unknown {what} {name!r}. Did you mean {_either(nearest)}?")
    if 0 < len(known) <= 16:
        return InputError(f"Unknown {what} {name!r}. Use {_either(known)}.")
    return InputError(f"Unknown {what} {name!r}, and none has a similar name. Check the spelling.")


def _either(names: list[str]) -> str:
    return " or ".join(repr(name) for name in names)


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    if value not in tuple(choices):
        raise unknown(what, value, choices)


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def require_number(name: str, value: object, least: float, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (math.isfinite(value) and least <= float(value) <= most)
    ):
        span = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must be a number {span}, not {value!r}.")


def require_flags(**flags: object) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {value!r}.")
