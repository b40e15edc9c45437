"""Flax modules, NNX and Linen."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
from jaxtyping import Array

from controversy.errors import InputError
from controversy.models.image_input import ImageInput
from controversy.models.model import Model, as_labels
from controversy.roster import Output


def flax(
    module: Any,
    variables: Any = None,
    *,
    input: ImageInput | None = None,
    output: Output | None = None,
    labels: Sequence[str] | None = None,
    **arguments: Any,
) -> Model:
    """Wrap a Flax module. An NNX module is copied and put in evaluation mode.

    Args:
        module: An NNX module, a bound Linen module, or an unbound one with its `variables`.
        variables: Those of an unbound Linen module.
        input: How to prepare images.
        output: What the predictions are.
        labels: The names of the classes or channels.
        **arguments: Passed on in each call, such as `train=False`.
    """
    from flax import nnx

    if isinstance(module, nnx.Module):
        module = nnx.clone(module)
        module.eval()
        apply = eqx.Partial(_apply_nnx, *nnx.split(module), **arguments)
    else:
        if variables is None:
            if module.scope is None:
                raise InputError(
                    "A Linen module needs its variables. Pass module.bind(variables), or "
                    "cv.models.flax(module, variables)."
                )
            module, variables = module.unbind()
        apply = eqx.Partial(lambda *a, **k: module.apply(*a, **k), variables, **arguments)
    return Model(apply, input, output, as_labels(labels), "jax")


def _apply_nnx(graph: Any, state: Any, stimuli: Array, **arguments: Any) -> Array:
    from flax import nnx

    return nnx.merge(graph, state, copy=True)(stimuli, **arguments)
