"""Brain-to-image pipelines: a translator from brain data to features, and a generator from those.

Source: Shirakawa et al., "Spurious reconstruction from brain activity", Fig. 1.
"""

from controversy.reconstruction.designs import hypotheses, span, split
from controversy.reconstruction.held_out import hold_out
from controversy.reconstruction.inversion import DeepImagePrior, Inversion
from controversy.reconstruction.pipeline import Pipeline, Retrieval, over_captions
from controversy.reconstruction.ridge import Ridge
from controversy.reconstruction.two_stage import TwoStage

__all__ = [
    "DeepImagePrior",
    "Inversion",
    "Pipeline",
    "Retrieval",
    "Ridge",
    "TwoStage",
    "hold_out",
    "hypotheses",
    "over_captions",
    "span",
    "split",
]
