"""PyTorch modules, behind one differentiable bridge."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx

from controversy.models.extras import require
from controversy.models.image_input import ImageInput
from controversy.models.model import Input, Model, as_labels
from controversy.roster import Output


def torch(
    module: Any,
    *,
    input: Input = None,
    output: Output | None = None,
    labels: Sequence[str] | None = None,
    call: Callable[[Any, Any], Any] | None = None,
    classifier: Any = None,
    channels_first: bool = True,
) -> Model:
    """Wrap a PyTorch module, so that `jax.grad` passes through it (outside `jax.jit`).

    What runs is a frozen copy in evaluation mode, so the module is left as it was. Images reach it
    as `[image, channel, height, width]`, from 0 to 1 unless `input` says otherwise.

    Args:
        module: A `torch.nn.Module`, or any function from a tensor to a tensor.
        input: How to prepare images or text.
        output: What the predictions are.
        labels: The names of the classes or channels.
        call: Takes the module and a batch, if `module(batch)` is not the way to run it.
        classifier: Its last submodule, whose input then becomes the default layer, `pre-logits`.
        channels_first: False for a module whose stimuli have four axes but are not images.
    """
    require("torch")
    from controversy.models.bridge import Bridge

    # The bridge permutes the axes as a view, which leaves the memory in the order that is fastest.
    channels_first &= getattr(input, "layout", None) in (None, "CHW")
    if isinstance(input, ImageInput) and channels_first:
        input = eqx.tree_at(lambda i: i.layout, input, "HWC", is_leaf=lambda leaf: leaf is None)
    bridge = Bridge(module, channels_first, call, classifier)
    return Model(bridge, input, output, as_labels(labels), "torch")
