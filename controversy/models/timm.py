"""Pretrained classifiers from timm."""

from controversy.errors import unknown
from controversy.models.extras import fetching, require
from controversy.models.image_input import ImageInput
from controversy.models.model import Model
from controversy.models.torch import torch


def timm(name: str) -> Model:
    """Load a pretrained timm classifier, with its checkpoint's own size and normalisation.

    The weights come from Hugging Face on first use. The checkpoint's centre crop is not applied:
    every model sees the whole displayed frame.

    Args:
        name: Such as `"resnet18.a1_in1k"`.
    """
    library = require("timm")
    if not name.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        known = library.list_pretrained()
        if name not in known and not any(other.startswith(f"{name}.") for other in known):
            raise unknown("timm model", name, known)
    with fetching(f"timm:{name}"):
        network = library.create_model(name, pretrained=True)
    config = library.data.resolve_model_data_config(network)
    channels, *size = config["input_size"]
    interpolation = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
    labels = network.pretrained_cfg.get("label_names")
    if labels is None and (subset := library.data.infer_imagenet_subset(network)):
        names = library.data.ImageNetInfo(subset)
        labels = [names.index_to_description(i, detailed=False) for i in range(names.num_classes())]
    return torch(
        network,
        input=ImageInput(
            size, channels, mean=config["mean"], std=config["std"], interpolation=interpolation
        ),
        output="logits" if network.num_classes else "features",
        labels=labels,
        classifier=network.get_classifier() if network.num_classes else None,
    )
