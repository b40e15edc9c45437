"""Spaces whose images come from a generator. Each function here gives a `cv.Latent`."""

from controversy.generators.diffusers import diffusers
from controversy.generators.drawn import gratings, shapes

__all__ = ["diffusers", "gratings", "shapes"]
