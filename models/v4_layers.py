"""Encoders of the 1,200 photos that were shown to macaque V4, for designs by RSA.

The data are from Cowley et al. (2023): `data_V4_responses/` in the GitHub repository
cowleygroup/V4_compact_models. Put `images_201025.zip` and `responses_201025.npy` in
`$CONTROVERSY_DATA/v4/`.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

import controversy as cv


def _folder() -> Path:
    if "CONTROVERSY_DATA" not in os.environ:
        raise cv.InputError("Set CONTROVERSY_DATA to the folder that holds v4/. See v4_layers.py.")
    return Path(os.environ["CONTROVERSY_DATA"], "v4")


def photos(side: int = 112) -> Any:
    return cv.read_images(_folder() / "images_201025.zip", side)


def responses() -> np.ndarray:
    """Give `[photo, neuron]` mean responses."""
    return np.load(_folder() / "responses_201025.npy").T


def resnet_stages() -> dict[str, np.ndarray]:
    """Give stages 1 to 3 of ResNet-18 and ResNet-50, at the photos' size and pooled to 2 x 2."""
    each = {}
    for name in ("resnet18", "resnet50"):
        layers = ["layer1", "layer2", "layer3"]
        stages = cv.models.encoder(f"timm:{name}.a1_in1k", layers, pool=2, size=112)
        for layer, features in cv.features(stages, photos()).items():
            each[f"{name} stage {layer[-1]}"] = features
    return each


def transformer_blocks() -> dict[str, np.ndarray]:
    """Give early, middle and late blocks of DINOv2 and CLIP, averaged over tokens."""
    networks = {
        "dinov2": ("hf:facebook/dinov2-small", "encoder.layer", 112),
        "clip": ("open_clip:ViT-B-32-quickgelu/openai", "transformer.resblocks", None),
    }
    each = {}
    for name, (network, blocks, size) in networks.items():
        layers = cv.models.encoder(network, [f"{blocks}.{n}" for n in (3, 5, 7)], size=size)
        for layer, features in cv.features(layers, photos()).items():
            each[f"{name} block {layer[-1]}"] = features
    return each
