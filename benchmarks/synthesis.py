"""Time to accepted, jitter-proof images, beside our implementation of the published recipe.

The recipe is the controversial-stimuli tutorial's (Golan et al. 2020), made fair: frozen weights,
the same jitter, and a stop on acceptance. No setting was tuned on these class pairs. Both sides'
images are then scored by plain timm code. Run: python benchmarks/synthesis.py
"""

import runpy
import time
from pathlib import Path

import numpy as np
import timm
import torch
from common import RESNETS, describe_machine

import controversy as cv

PAIRS = np.random.default_rng(12).choice(1000, (12, 2), replace=False).tolist()
ACCEPT = 0.85


def tutorial(networks: list[torch.nn.Module], a: int, b: int) -> tuple[np.ndarray, int]:
    """Give an image and its steps. It is accepted at a mean of 0.85 over 8 fresh shifts."""
    device = next(networks[0].parameters()).device
    config = networks[0].pretrained_cfg
    mean, std = (torch.tensor(config[key], device=device)[:, None, None] for key in ("mean", "std"))

    def look(image: torch.Tensor, shifts: int) -> tuple[torch.Tensor, torch.Tensor]:
        padded = torch.nn.functional.pad(image, (8,) * 4, value=0.5)
        corners = torch.randint(17, (shifts, 2)).tolist()
        shown = torch.stack([padded[:, y : y + 224, x : x + 224] for y, x in corners])
        first, second = (network((shown - mean) / std).log_softmax(1) for network in networks)
        p, q = first.detach().exp(), second.detach().exp()
        scores = torch.stack([p[:, a], 1 - p[:, b], q[:, b], 1 - q[:, a]]).amin(0)
        return torch.stack([first[0, a], second[0, b]]), scores.mean()

    torch.manual_seed(a)
    z = torch.rand(3, 224, 224, device=device).logit(1e-6).requires_grad_()
    optimiser, scores = torch.optim.Adam([z], 0.05), []
    while len(scores) < 1000:
        targets, score = look(z.sigmoid(), 1)
        optimiser.zero_grad()
        (torch.logsumexp(-100 * targets, 0) / 100).backward()
        optimiser.step()
        scores.append(score.item())
        levels = (255 * z.detach().sigmoid()).round()
        if min(scores[-3:]) >= ACCEPT and look(levels / 255, 8)[1] >= ACCEPT:
            break
    return levels.permute(1, 2, 0).byte().cpu().numpy(), len(scores)


def main() -> None:
    describe_machine("torch")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    networks = [timm.create_model(name, pretrained=True) for name in RESNETS]
    networks = [network.eval().requires_grad_(False).to(device) for network in networks]
    ensemble = cv.Ensemble({name: cv.models.timm(name) for name in RESNETS}, cv.Categorical())

    start, stamps = time.perf_counter(), []
    design = cv.design(
        ensemble,
        cv.Pixels(),
        cv.ClassPair(PAIRS),
        progress=lambda _: stamps.append(time.perf_counter()),
    )
    ours_done = time.perf_counter()
    images, steps = zip(*(tutorial(networks, a, b) for a, b in PAIRS), strict=True)
    theirs = time.perf_counter() - ours_done

    score = runpy.run_path(str(Path(__file__).parents[1] / "experiments/check_class_pairs.py"))[
        "score"
    ]
    ours_steps = sum(len(trace.figures) for trace in design.history)
    print("| method | steps | seconds | speed-up | mean score | lowest | at 0.85 or more |")
    print("|---|---|---|---|---|---|---|")
    for name, found, count, times in (
        ("published recipe", images, sum(steps), {"": theirs}),
        (
            "controversy",
            design.images,
            ours_steps,
            {
                ", to the last accepted image": stamps[-1] - start,
                ", with its recovery check": ours_done - start,
            },
        ),
    ):
        scores = np.array(
            [score(image, RESNETS, *pair, 32) for image, pair in zip(found, PAIRS, strict=True)]
        )
        for extent, taken in times.items():
            print(
                f"| {name}{extent} | {count} | {taken:.0f} | {theirs / taken:.1f} | "
                f"{scores.mean():.3f} | {scores.min():.3f} | {np.sum(scores >= ACCEPT)} of 12 |"
            )


if __name__ == "__main__":
    main()
