"""Importing optional packages, and loading their weights."""

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType

from controversy.errors import InputError


def require(package: str) -> ModuleType:
    """Import a package of the `pretrained` extra, or say how to install it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This model needs {error.name}, which is in the `pretrained` extra. In your copy of "
            'the controversy repository, run: pip install ".[pretrained]"'
        ) from error


@contextlib.contextmanager
def fetching(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The weights of {name} could not be loaded. Check the name, and the connection to "
            f"huggingface.co. The cause: {next(iter(str(error).strip().splitlines()), '')}"
        ) from error
