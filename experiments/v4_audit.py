"""Audit 89 macaque V4 neurons, decoded to CLIP and to ResNet-18's first stage, with images.

The reports go to runs/v4-audit-NAME. ResNet's features are inverted at 48 px, and CLIP's generator
is retrieval of the nearest training photo.
"""

import sys
from pathlib import Path

import numpy as np

import controversy as cv
from controversy.reconstruction import Inversion, Pipeline, Retrieval

sys.path.append(str(Path(__file__).parents[1] / "models"))
import v4_layers

TRAIN, TEST = map(np.sort, np.split(np.random.default_rng(0).permutation(1200), [1140]))

if __name__ == "__main__":
    photos, brain = v4_layers.photos(48), v4_layers.responses()
    early = cv.models.encoder("timm:resnet18.a1_in1k", "layer1", pool="none", size=48)
    clip = cv.features("open_clip:ViT-B-32-quickgelu/openai", v4_layers.photos(224))
    judge = cv.models.encoder("timm:resnet18.a1_in1k", "layer2", pool=2, size=48)
    sets = [cv.Split(brain[rows], images=photos.subset(rows)) for rows in (TRAIN, TEST)]
    pipeline = Pipeline(Inversion({"stage 1": early}, cv.Pixels(48), steps=60))
    options = {"embedding": judge, "best_of": 3, "map": "pca"}
    audits = {"resnet": cv.audit(*sets, pipeline=pipeline, **options)}
    predicted = cv.reconstruction.Ridge().fit(brain[TRAIN], clip[TRAIN]).predict(brain[TEST])
    retrieved = Retrieval({}).fitted({"clip": clip[TRAIN]}, photos.subset(TRAIN))(
        {"clip": predicted}, 0
    )
    audits["clip"] = cv.audit(
        cv.Split(brain[TRAIN], clip[TRAIN], images=photos.subset(TRAIN)),
        cv.Split(brain[TEST], clip[TEST], images=photos.subset(TEST), reconstructions=retrieved),
        **options | {"map": "umap"},
    )
    for name, audit in audits.items():
        print(audit.save(f"runs/v4-audit-{name}", overwrite=True), audit)
        for row in audit.table():
            print(f"  {row['check']}: {row['status']}. {row['verdict']}")
