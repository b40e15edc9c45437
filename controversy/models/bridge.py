"""Calls PyTorch from JAX through DLPack, keeping the forward graph for the backward pass."""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import torch
from jaxtyping import Array
from torch.fx.experimental.optimization import fuse

from controversy.errors import InputError

Network = Callable[[torch.Tensor], Any]


class Bridge:
    """A frozen copy of a module, as a JAX function with a reverse-mode gradient."""

    def __init__(self, module: Network, channels_first: bool):
        if isinstance(module, torch.nn.Module):
            module = copy.deepcopy(module).float().eval()
            for parameter in module.parameters():
                parameter.requires_grad_(False)
        self._network = module
        self._channels_first = channels_first
        self._memory = torch.contiguous_format
        self._device: torch.device | None = None

    def __repr__(self) -> str:
        return f"Bridge({type(self._network).__name__})"

    def __call__(self, stimuli: Array) -> Array:
        return _call(self, stimuli)

    def run(self, stimuli: torch.Tensor) -> torch.Tensor:
        if self._channels_first and stimuli.ndim == 4 and stimuli.shape[-1] in (1, 3):
            stimuli = stimuli.permute(0, 3, 1, 2)
        if stimuli.device != self._device:
            self._settle(stimuli.detach()[:2])
        return _output(self._network, stimuli, self._memory)

    def _settle(self, stimuli: torch.Tensor) -> None:
        """Move to the stimuli's device, and take the fastest form that behaves the same."""
        if isinstance(self._network, torch.nn.Module):
            self._network.to(stimuli.device)
            if stimuli.ndim == 4 and (faster := _faster(self._network, stimuli)) is not None:
                self._network, self._memory = faster, torch.channels_last
        self._device = stimuli.device


def _output(network: Network, stimuli: torch.Tensor, memory: torch.memory_format) -> torch.Tensor:
    # A copy, since the module may work in place and the memory is JAX's.
    output = network(stimuli.clone(memory_format=memory))
    output = getattr(output, "logits", output)
    if not isinstance(output, torch.Tensor):
        raise InputError(
            f"It returned a {type(output).__name__}, not a tensor. Wrap it in a module that "
            "returns one tensor, with a row for each stimulus."
        )
    return output


def _faster(network: torch.nn.Module, stimuli: torch.Tensor) -> torch.nn.Module | None:
    """Fold batch norms and put channels last, or do only the second, if the module allows it.

    Tracing can lose hooks and custom gradients, and channels-last breaks `view`, so each form
    must reproduce the values and the gradient.
    """
    layers = list(network.modules())
    if not any(isinstance(layer, torch.nn.Conv2d) for layer in layers):
        return None
    folds = any(type(layer) is torch.nn.BatchNorm2d for layer in layers)
    expected = _behaviour(network, stimuli[:1], torch.contiguous_format)
    forms: list[Callable[[Any], Any]] = [fuse, copy.deepcopy] if folds else [copy.deepcopy]
    for form in forms:
        try:
            with warnings.catch_warnings(action="ignore"):
                faster = form(network).requires_grad_(False).to(memory_format=torch.channels_last)
            found = _behaviour(faster, stimuli[:1], torch.channels_last)
        except Exception:  # Any failure here only means that the plain module runs.
            continue
        # Rounding flips a few ReLUs, which moves the gradient more than the values.
        if all(
            (new - old).norm() <= tolerance * old.norm()
            for new, old, tolerance in zip(found, expected, (2e-3, 0.1), strict=True)
        ):
            return faster
    return None


def _behaviour(
    network: Network, stimuli: torch.Tensor, memory: torch.memory_format
) -> tuple[torch.Tensor, torch.Tensor]:
    with torch.enable_grad():
        stimuli = stimuli.detach().requires_grad_()
        output = _output(network, stimuli, memory)
        return output.detach(), _gradient(stimuli, output, output.detach())


def _gradient(stimuli: torch.Tensor, output: torch.Tensor, cotangent: torch.Tensor) -> torch.Tensor:
    if not output.requires_grad:
        return torch.zeros_like(stimuli)
    return torch.autograd.grad(output, stimuli, cotangent, materialize_grads=True)[0]


def _to_torch(array: Array) -> torch.Tensor:
    if isinstance(array, jax.core.Tracer):
        raise InputError(
            "A PyTorch model cannot run inside jax.jit or jax.vmap. Call it outside them."
        )
    return torch.from_dlpack(array)


def _to_jax(tensor: torch.Tensor) -> Array:
    return jax.dlpack.from_dlpack(tensor.detach().contiguous())


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _call(bridge: Bridge, stimuli: Array) -> Array:
    with torch.no_grad():
        return _to_jax(bridge.run(_to_torch(stimuli)))


def _forward(bridge: Bridge, stimuli: Array) -> tuple[Array, jax.tree_util.Partial]:
    with torch.enable_grad():
        tensor = _to_torch(stimuli).requires_grad_()
        output = bridge.run(tensor)
    # A Partial with no arguments is a pytree with no leaves, so the graph rides along unseen.
    return _to_jax(output), jax.tree_util.Partial(lambda back: _gradient(tensor, output, back))


def _backward(bridge: Bridge, pull_back: jax.tree_util.Partial, cotangent: Array) -> tuple[Array]:
    return (_to_jax(pull_back(_to_torch(cotangent))),)


_call.defvjp(_forward, _backward)
