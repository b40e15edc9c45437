"""ImageNet classifiers of three architectures.

controversy synthesize models/imagenet.py:classifiers --classes "Persian cat:Weimaraner"
"""

import controversy as cv


def classifiers() -> cv.Ensemble:
    models = {
        "ResNet-18": cv.models.timm("resnet18.a1_in1k"),
        "ResNet-50": cv.models.timm("resnet50.a1_in1k"),
        "ViT-B/16": cv.models.huggingface("google/vit-base-patch16-224"),
    }
    return cv.Ensemble(models, cv.Categorical(lapse=0.05))
