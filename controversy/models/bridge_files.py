"""Tensors in a PyTorch file."""

from pathlib import Path

import jax
import numpy as np
import torch


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Give each tensor by its path in the file. Anything but weights is refused, and never run."""
    loaded = torch.load(path, map_location="cpu", weights_only=True)
    return {
        jax.tree_util.keystr(place, simple=True, separator="."): (
            own.float() if own.dtype == torch.bfloat16 else own
        ).numpy(force=True)
        for place, own in jax.tree.leaves_with_path(loaded)
        if isinstance(own, torch.Tensor)
    }
