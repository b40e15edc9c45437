"""Importing optional packages."""

import importlib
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
