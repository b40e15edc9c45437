"""The settings of a part, as plain data for reports and `result.json`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

_MOST_NUMBERS = 64


def settings_of(part: Any) -> dict[str, Any]:
    """Give a part's kind, and the fields that its `repr` shows."""
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    shown = {field.name: _plain(getattr(part, field.name)) for field in fields if field.repr}
    return {"kind": type(part).__name__, **shown}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if hasattr(value, "shape"):
        if value.size > _MOST_NUMBERS:
            return f"array of shape {value.shape}"
        array = np.asarray(value)
        # By way of text, so that a float32 0.1 does not become 0.10000000149.
        return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()
    if type(value) in (list, tuple, range):
        return (
            [_plain(item) for item in value]
            if len(value) <= _MOST_NUMBERS
            else f"{len(value)} items"
        )
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return settings_of(value)
    return getattr(value, "__name__", type(value).__name__)
