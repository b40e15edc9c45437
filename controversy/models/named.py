"""Pretrained networks, as the command line names them."""

from collections.abc import Callable

from controversy.errors import InputError
from controversy.models.huggingface import huggingface
from controversy.models.model import Model
from controversy.models.open_clip import open_clip
from controversy.models.timm import timm

_LOADERS: dict[str, Callable[..., Model]] = {
    "timm": lambda name, text: timm(name),
    "open_clip": open_clip,
    "hf": huggingface,
}


def is_network(name: str) -> bool:
    return ":" in name and name.partition(":")[0] in _LOADERS


def network(name: str, text: bool = False) -> Model:
    if not is_network(name):
        raise InputError(f"{name!r} names no network. Use timm:NAME, open_clip:ARCH/TAG or hf:ID.")
    library, _, own = name.partition(":")
    return _LOADERS[library](own, text=text)
