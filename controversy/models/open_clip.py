"""The two towers of a CLIP model from open_clip."""

import functools
from collections.abc import Callable
from typing import Any

from controversy.errors import InputError, require_choice
from controversy.models.extras import fetching, require
from controversy.models.image_input import ImageInput
from controversy.models.model import Model
from controversy.models.text_input import TextInput
from controversy.models.torch import torch


def open_clip(name: str, *, text: bool = False) -> Model:
    """Load one tower, whose output is the joint embedding before it is normalised.

    Args:
        name: `"ARCH/TAG"`, such as `"ViT-B-32-quickgelu/openai"`.
        text: Whether to take the text tower, and not the image tower.
    """
    return towers(name)[1]() if text else towers(name)[0]()


def towers(name: str) -> tuple[Callable[[], Model], Callable[[], Model], float]:
    """Give functions that wrap the image and the text tower, and the scale of their logits."""
    library = require("open_clip")
    architecture, _, tag = name.partition("/")
    require_choice("open_clip architecture", architecture, library.list_models())
    tags = library.list_pretrained_tags_by_model(architecture)
    if not tag:
        raise InputError(
            f"Name the weights too, as in open_clip:{architecture}/{(tags or ['TAG'])[0]}."
        )
    require_choice(f"tag of {architecture}", tag, tags)
    # The first weights were trained with another activation, which open_clip only warns about.
    quick = bool(library.get_pretrained_cfg(architecture, tag).get("quick_gelu"))
    with fetching(f"open_clip:{name}"):
        network = library.create_model(architecture, tag, force_quick_gelu=quick)
    config, visual = library.get_model_preprocess_cfg(network), network.visual
    del network.visual

    def sees() -> Model:
        shared = {key: config[key] for key in ("mean", "std", "interpolation")}
        return torch(visual, input=ImageInput(config["size"], 3, **shared), output="features")

    def reads() -> Model:
        with fetching(f"open_clip:{name}"):
            tokeniser = library.get_tokenizer(architecture)
        padding = getattr(getattr(tokeniser, "tokenizer", None), "pad_token_id", 0)
        tokens = TextInput(
            functools.partial(_ids, tokeniser), tokeniser.context_length, padding, True
        )
        return torch(network, input=tokens, output="features", call=_encode_text)

    return sees, reads, network.logit_scale.exp().item()


def _ids(tokeniser: Any, sentences: list[str]) -> list[list[int]]:
    """Tokenise as the library does, but without silently cutting a long sentence short."""
    if hasattr(tokeniser, "tokenizer"):
        return tokeniser.tokenizer(list(map(tokeniser.clean_fn, sentences)))["input_ids"]
    return [
        [tokeniser.sot_token_id, *tokeniser.encode(s), tokeniser.eot_token_id] for s in sentences
    ]


def _encode_text(network: Any, tokens: Any) -> Any:
    return network.encode_text(tokens[:, 0].long())
