"""Image and text models from the transformers library."""

import functools
from typing import Any

from controversy.errors import InputError
from controversy.models.extras import fetching, require
from controversy.models.image_input import ImageInput
from controversy.models.model import Model
from controversy.models.text_input import TextInput
from controversy.models.torch import torch


def huggingface(name: str, *, text: bool = False) -> Model:
    """Load an image classifier or, for any other model, the encoder of its last hidden state.

    Code that comes with a checkpoint is never run.

    Args:
        name: An id such as `"facebook/dinov2-small"`, or a folder.
        text: For a model with two towers, whether to take the one for text.
    """
    library = require("transformers")
    library.logging.disable_progress_bar()
    safely = {"trust_remote_code": False}
    with fetching(f"hf:{name}"):
        config = library.AutoConfig.from_pretrained(name, **safely)
        if any(kind.endswith("ForImageClassification") for kind in config.architectures or ()):
            network = library.AutoModelForImageClassification.from_pretrained(name, **safely)
            return torch(
                network,
                input=_images(library.AutoImageProcessor.from_pretrained(name, **safely)),
                output="logits",
                labels=[config.id2label[index] for index in range(config.num_labels)],
                classifier=getattr(network, "classifier", None),
            )
        network = library.AutoModel.from_pretrained(name, **safely)
        network = getattr(network, "text_model" if text else "vision_model", network)
        if config.is_encoder_decoder and network.main_input_name == "input_ids":
            network = network.get_encoder()
        if network.main_input_name == "pixel_values":
            images = _images(library.AutoImageProcessor.from_pretrained(name, **safely))
            return torch(network, input=images, output="features", call=_see)
        if network.main_input_name == "input_ids":
            tokens = text_input(
                library.AutoTokenizer.from_pretrained(name, **safely), network.config
            )
            return torch(network, input=tokens, output="features", call=_read)
    raise InputError(f"hf:{name} takes {network.main_input_name}, which are not images or text.")


def _images(processor: Any) -> ImageInput:
    sizes = dict(
        processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    )
    size = [sizes.get(side) or sizes["shortest_edge"] for side in ("height", "width")]
    mean, std = (
        (processor.image_mean, processor.image_std) if processor.do_normalize else ([0], [1])
    )
    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    return ImageInput(
        size,
        3,
        mean=[value / scale for value in mean],
        std=[value / scale for value in std],
        interpolation="bilinear" if processor.resample == 2 else "bicubic",
    )


def text_input(tokeniser: Any, config: Any) -> TextInput:
    longest = min(tokeniser.model_max_length, getattr(config, "max_position_embeddings", 8192))
    return TextInput(functools.partial(_ids, tokeniser), longest, tokeniser.pad_token_id or 0)


def _ids(tokeniser: Any, sentences: list[str]) -> list[list[int]]:
    return tokeniser(sentences, verbose=False)["input_ids"]


def _see(network: Any, images: Any) -> Any:
    return network(pixel_values=images).last_hidden_state


def _read(network: Any, tokens: Any) -> Any:
    ids, mask = tokens.long().unbind(1)
    return network(input_ids=ids, attention_mask=mask).last_hidden_state
