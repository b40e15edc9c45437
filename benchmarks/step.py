"""A whole synthesis step, beside the bare input gradients of its networks in tuned PyTorch.

Tuned means frozen weights, folded batch norm and channels last. A step adds rendering, jitter,
the bridge, the objective and the optimiser. Run: python benchmarks/step.py
"""

import jax
import timm
import torch
from common import RESNETS, describe_machine, side_by_side
from torch.fx.experimental.optimization import fuse

import controversy as cv
from controversy.objectives.objective import Goal
from controversy.problem.canvas import Canvas
from controversy.problem.setup import prepare
from controversy.problem.synthesis import Synthesis
from controversy.search.protocol import stack

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def compare(ensemble: cv.Ensemble, networks: list, objective: cv.Objective, size: int) -> None:
    setup = prepare(ensemble, cv.Pixels(), size, None, seed=0)
    goals = [Goal(part, setup.response, setup.roster) for part in objective.split(setup)]
    problem, search = (
        Synthesis(goals, setup, Canvas(setup.space), size).surrogate,
        cv.Gradient(),
    )
    states = stack([search.init(problem, 0, None)])
    images = torch.rand(size, 3, 224, 224, device=DEVICE).contiguous(
        memory_format=torch.channels_last
    )

    def ours() -> None:
        nonlocal states
        states = jax.block_until_ready(search.step(problem, states))

    def bare() -> None:
        inputs = images.detach().requires_grad_()
        sum(network(inputs).log_softmax(1)[:, 0].sum() for network in networks).backward()
        inputs.grad[0, 0, 0, 0].item()

    times = side_by_side({"ours": ours, "bare": bare}, rounds=max(15, 60 // size))
    print(
        f"| {type(objective).__name__}, {size} at once | {1000 * times['bare']:.1f} | "
        f"{1000 * times['ours']:.1f} | {times['ours'] / times['bare']:.2f} |"
    )


def main(pretrained: bool = True) -> None:
    describe_machine("torch")
    plain = [timm.create_model(name, pretrained=pretrained).eval() for name in RESNETS]
    tuned = [
        fuse(n).requires_grad_(False).to(DEVICE, memory_format=torch.channels_last) for n in plain
    ]
    config = plain[0].pretrained_cfg
    declared = cv.models.ImageInput(224, 3, mean=config["mean"], std=config["std"])
    models = [cv.models.torch(network, input=declared, output="logits") for network in plain]
    ensemble = cv.Ensemble(dict(zip(RESNETS, models, strict=True)), cv.Categorical())
    print("| step | bare torch, ms | controversy, ms | ratio |\n|---|---|---|---|")
    compare(ensemble, tuned, cv.ClassPair([(283, 178)]), 1)
    for size in (8, 64) if DEVICE == "cuda" else (8,):
        compare(ensemble, tuned, cv.InformationGain(), size)


if __name__ == "__main__":
    main()
