"""Score a saved class-pair design with plain PyTorch, under fresh shifts of up to 8 pixels.

Run: python experiments/check_class_pairs.py DIR
"""

import csv
import functools
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The usual normalisation for ImageNet, which the ResNets here all take."""


@functools.cache
def network(name: str) -> torch.nn.Module:
    return timm.create_model(name, pretrained=True).eval().requires_grad_(False)


def score(image: np.ndarray, models: list[str], a: int, b: int, shifts: int = 64) -> float:
    """Give the mean of min(pA(a), 1 - pA(b), pB(b), 1 - pB(a)) for an 8-bit colour image."""
    height, width, _ = image.shape
    padded = np.pad(image / 255, ((8, 8), (8, 8), (0, 0)), constant_values=0.5)
    corners = np.random.default_rng(2020).integers(17, size=(shifts, 2))
    shifted = np.stack([padded[y : y + height, x : x + width] for y, x in corners])
    seen = []
    batches = torch.tensor((shifted - MEAN) / STD).float().permute(0, 3, 1, 2).split(8)
    for own in map(network, models):
        seen.append(torch.cat([own(batch).softmax(dim=1) for batch in batches]).numpy())
    first, second = seen
    return np.min([first[:, a], 1 - first[:, b], second[:, b], 1 - second[:, a]], axis=0).mean()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for row in csv.DictReader((folder / "design.csv").read_text().splitlines()):
        image = np.asarray(Image.open(folder / row["file"]))
        found = score(
            image, [row["model_a"], row["model_b"]], int(row["class_a"]), int(row["class_b"])
        )
        print(f"{row['stimulus']}: {found:.3f} (reported {float(row['score']):.3f})")
