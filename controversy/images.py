"""The image sizes that models and spaces accept, and weights that both use."""

from collections.abc import Sequence

import numpy as np

from controversy.errors import InputError, require_count

LARGEST_SIDE = 4096
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_size(size: int | Sequence[int] | None) -> tuple[int, int] | None:
    """Read one side, or a height and a width."""
    if size is None:
        return None
    sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2):
        raise InputError(f"An image's size is one side, or a height and a width, not {size!r}.")
    for side in sides:
        require_count("An image's side", side, most=LARGEST_SIDE)
    return int(sides[0]), int(sides[-1])


def as_channels(channels: int | None) -> int | None:
    if channels not in (None, 1, 3):
        raise InputError(f"An image has 1 channel (grey) or 3 (colour), not {channels!r}.")
    return channels


def area_weights(before: int, after: int) -> np.ndarray:
    """Give the `[after, before]` matrix that averages a row of pixels over each new one's area."""
    old, new = np.linspace(0, 1, before + 1), np.linspace(0, 1, after + 1)[:, None]
    overlap = np.minimum(old[1:], new[1:]) - np.maximum(old[:-1], new[:-1])
    return (after * overlap.clip(0)).astype(np.float32)
