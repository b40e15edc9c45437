"""Models: functions from a batch of stimuli to predictions, and ensembles of them.

A plain function, module or array needs no wrapper. The adapters here declare what cannot be seen
from outside: a model's input, the meaning of its output, and the names of its classes.
"""

from controversy.models.flax import flax
from controversy.models.image_input import ImageInput
from controversy.models.model import Model, black_box, function
from controversy.models.stored import Stored, stored
from controversy.models.timm import timm
from controversy.models.torch import torch

__all__ = [
    "ImageInput",
    "Model",
    "Stored",
    "black_box",
    "flax",
    "function",
    "stored",
    "timm",
    "torch",
]
