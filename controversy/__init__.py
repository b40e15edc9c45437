"""Stimuli on which rival models disagree, and honest estimates of model recovery."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that importing stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.1.0"
