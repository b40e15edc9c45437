"""Eigen-distortions beside plenoptic's power iteration, at equal accuracy.

Both run on the same frozen stages of ResNet-18. Plenoptic is stopped at the first step at which its
Rayleigh quotient is as good as ours, though a user could not know that step. Where 1,000 steps, its
default, are not enough, the ratio is a lower bound.
"""

import time

import numpy as np
import plenoptic as po
import skimage
import timm
import torch
from common import RESNETS, describe_machine, seconds
from PIL import Image, ImageOps
from plenoptic._synthesize import eigendistortion

import controversy as cv

SIDE = 96
TOLERANCE = 0.03
"""Thirty times our default, so that power iteration has a chance of reaching the same accuracy."""


class Enough(Exception):
    pass


def race(name: str, module: torch.nn.Module, photo: np.ndarray, tolerance: float) -> None:
    picture = np.asarray(ImageOps.fit(Image.fromarray(photo), (SIDE, SIDE)))
    image = torch.tensor(picture / 255).float().permute(2, 0, 1)[None]
    model = {name: cv.models.torch(module)}
    cold = seconds(lambda: cv.distort(picture, model, tolerance=tolerance))
    start = time.perf_counter()
    found = cv.distort(picture, model, tolerance=tolerance)
    ours = time.perf_counter() - start

    def quotient(direction: np.ndarray) -> float:
        change = torch.tensor(direction).permute(2, 0, 1)[None]
        return torch.func.jvp(module, (image,), (change,))[1].square().sum().item()

    top, bottom = map(quotient, found.directions)
    peer, original = (
        po.Eigendistortion(image, module),
        eigendistortion._fisher_info_matrix_eigenvalue,
    )
    times, ends = [], []
    for shift, reached in ((0.0, lambda v: v >= top * (1 - 1e-4)), (top, lambda v: v <= bottom)):
        values = []

        def watched(*arguments, values=values, reached=reached):
            values.append(original(*arguments))
            if reached(values[-1].item()):
                raise Enough
            return values[-1]

        eigendistortion._fisher_info_matrix_eigenvalue = watched
        start = time.perf_counter()
        try:
            peer._synthesize_power(k=1, shift=shift, tol=-1, max_iter=1000)
        except Enough:
            ends.append(f"{len(values)} steps")
        else:
            ends.append(f"short after 1,000 steps, at {values[-1].item() / top:.2g}")
        times.append(time.perf_counter() - start)
    eigendistortion._fisher_info_matrix_eigenvalue = original
    print(f"{name}: ours {ours:.2f} s ({cold:.2f} cold), bottom at {bottom / top:.2g} of the top")
    print(f"  plenoptic top {times[0]:.2f} s ({ends[0]}), bottom {times[1]:.2f} s ({ends[1]})")
    print(f"  ratio {sum(times) / ours:.1f} ({sum(times) / cold:.1f} cold)")


if __name__ == "__main__":
    describe_machine("torch", "plenoptic")
    torch.manual_seed(0)
    whole = timm.create_model(RESNETS[0], pretrained=True).eval().requires_grad_(False)
    stages = list(whole.children())
    for name, depth, photo in (("stage 1", 5, "coffee"), ("stage 3", 7, "chelsea")):
        module = torch.nn.Sequential(*stages[:depth]).eval()
        race(name, module, getattr(skimage.data, photo)(), TOLERANCE)
