"""Vision transformers that were trained with labels, with none, and with captions.

They differ in size and in training images too, so a win is not the training goal's alone.

controversy select models/training_goals.py:embeddings --images PHOTOS --size 20 --noise 2
"""

import controversy as cv

NETWORKS = {
    "supervised": ("hf:google/vit-base-patch16-224", "vit.layers"),
    "self-supervised": ("hf:facebook/dinov2-small", "encoder.layer"),
    "CLIP": ("open_clip:ViT-B-32-quickgelu/openai", "transformer.resblocks"),
}


def embeddings() -> cv.Ensemble:
    """Compare the embeddings that each was trained for: those of the class token."""
    models = {name: cv.models.encoder(own, pool="first") for name, (own, _) in NETWORKS.items()}
    return cv.Ensemble(models, cv.Geometry())


def best_blocks() -> cv.Ensemble:
    """Let each be judged by the best of three blocks, averaged over tokens."""
    models = {
        name: cv.models.encoder(own, [f"{blocks}.{number}" for number in (3, 7, 11)])
        for name, (own, blocks) in NETWORKS.items()
    }
    return cv.Ensemble(models, cv.Geometry())
