"""Models: functions from a batch of stimuli to predictions, and ensembles of them.

A plain function, module or array needs no wrapper. The adapters here declare what cannot be seen
from outside: a model's input, the meaning of its output, and the names of its classes.
"""

from controversy.models.encoder import encoder, layers
from controversy.models.flax import flax
from controversy.models.huggingface import huggingface
from controversy.models.image_input import ImageInput
from controversy.models.language import language
from controversy.models.model import Model, black_box, function
from controversy.models.ngram import ngram
from controversy.models.open_clip import open_clip
from controversy.models.stored import Stored, rdm, stored
from controversy.models.text_input import TextInput
from controversy.models.timm import timm
from controversy.models.torch import torch

__all__ = [
    "ImageInput",
    "Model",
    "Stored",
    "TextInput",
    "black_box",
    "encoder",
    "flax",
    "function",
    "huggingface",
    "language",
    "layers",
    "ngram",
    "open_clip",
    "rdm",
    "stored",
    "timm",
    "torch",
]
