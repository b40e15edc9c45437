"""PyTorch modules, behind one differentiable bridge."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx

from controversy.models.extras import require
from controversy.models.image_input import ImageInput
from controversy.models.model import Model, as_labels
from controversy.roster import Output


def torch(
    module: Any,
    *,
    input: ImageInput | None = None,
    output: Output | None = None,
    labels: Sequence[str] | None = None,
) -> Model:
    """Wrap a PyTorch module, so that `jax.grad` passes through it (outside `jax.jit`).

    What runs is a frozen copy in evaluation mode, so the module is left as it was. Images reach it
    as `[image, channel, height, width]`, from 0 to 1 unless `input` says otherwise.

    Args:
        module: A `torch.nn.Module`, or any function from a tensor to a tensor.
        input: How to prepare images.
        output: What the predictions are.
        labels: The names of the classes or channels.
    """
    require("torch")
    from controversy.models.bridge import Bridge

    # The bridge permutes the axes as a view, which leaves the memory in the order that is fastest.
    channels_first = input is None or input.layout in (None, "CHW")
    if input is not None and channels_first:
        input = eqx.tree_at(lambda i: i.layout, input, "HWC", is_leaf=lambda leaf: leaf is None)
    return Model(Bridge(module, channels_first), input, output, as_labels(labels), "torch")
