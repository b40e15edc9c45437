"""A whole synthesis step, beside the bare input gradients of its networks in tuned PyTorch.

Tuned means frozen weights, folded batch norm and channels last. A step adds rendering, jitter,
the bridge, the objective and the optimiser. Run: python benchmarks/step.py
"""

from typing import Any

import diffusers
import jax
import numpy as np
import timm
import torch
from common import RESNETS, describe_machine, side_by_side
from torch.fx.experimental.optimization import fuse
from torch.nn.functional import interpolate

import controversy as cv
from controversy.objectives.objective import Goal
from controversy.problem.canvas import Canvas
from controversy.problem.setup import prepare
from controversy.problem.synthesis import Synthesis
from controversy.search.protocol import stack

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PAIR = cv.ClassPair([(283, 178)])


def compare(
    ensemble: cv.Ensemble,
    networks: list,
    objective: cv.Objective,
    size: int,
    space: Any = None,
    generate: Any = None,
) -> None:
    space = space or cv.Pixels()
    setup = prepare(ensemble, space, 0, np.zeros((2, *space.fitted(*ensemble.frame).shape)), seed=0)
    goals = [Goal(part, setup.response, setup.roster) for part in objective.split(setup)]
    problem, search = Synthesis(goals, setup, Canvas(setup.space), size).surrogate, cv.Gradient()
    states = stack([search.init(problem, 0, None)])
    given = torch.randn(size, *getattr(space, "codes", (3, 224, 224)), device=DEVICE)

    def ours() -> None:
        nonlocal states
        states = jax.block_until_ready(search.step(problem, states))

    def bare() -> None:
        for some in given.split(setup.batch):
            inputs = some.contiguous(memory_format=torch.channels_last).requires_grad_()
            images = (
                inputs if generate is None else interpolate(generate(inputs), 224, mode="bicubic")
            )
            sum(network(images).log_softmax(1)[:, 0].sum() for network in networks).backward()
        inputs.grad[0, 0, 0, 0].item()

    slow = DEVICE == "cpu" and (generate is not None or size > 8)
    times = side_by_side({"ours": ours, "bare": bare}, rounds=5 if slow else max(15, 60 // size))
    print(
        f"| {getattr(space, 'name', type(space).__name__)}, {type(objective).__name__}, {size} | "
        f"{1000 * times['bare']:.1f} | {1000 * times['ours']:.1f} | "
        f"{times['ours'] / times['bare']:.2f} |",
        flush=True,
    )


def tuned(network: torch.nn.Module) -> torch.nn.Module:
    return network.eval().requires_grad_(False).to(DEVICE, memory_format=torch.channels_last)


def through_generators(ensemble: cv.Ensemble, networks: list) -> None:
    """The bare diffusion keeps every step's activations, and so recomputes nothing."""
    vae = diffusers.AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    space, vae = cv.generators.diffusers(vae), tuned(vae)
    compare(ensemble, networks, PAIR, 1, space, lambda codes: vae.decode(codes).sample)
    pipeline = diffusers.DDIMPipeline.from_pretrained("google/ddpm-cifar10-32")
    space, unet, scheduler = (
        cv.generators.diffusers(pipeline),
        tuned(pipeline.unet),
        pipeline.scheduler,
    )
    scheduler.set_timesteps(6)

    def diffuse(noise: torch.Tensor) -> torch.Tensor:
        for time in scheduler.timesteps:
            noise = scheduler.step(unet(noise, time.to(DEVICE)).sample, time, noise).prev_sample
        return noise

    compare(ensemble, networks, PAIR, 1, space, diffuse)


def main(pretrained: bool = True) -> None:
    describe_machine("torch")
    plain = [timm.create_model(name, pretrained=pretrained).eval() for name in RESNETS]
    networks, config = [tuned(fuse(network)) for network in plain], plain[0].pretrained_cfg
    declared = cv.models.ImageInput(
        224, 3, mean=config["mean"], std=config["std"], interpolation="bicubic"
    )
    models = [cv.models.torch(network, input=declared, output="logits") for network in plain]
    ensemble = cv.Ensemble(dict(zip(RESNETS, models, strict=True)), cv.Categorical())
    print(
        "| space, objective, images | bare torch, ms | controversy, ms | ratio |\n"
        + "|---" * 4
        + "|"
    )
    compare(ensemble, networks, PAIR, 1)
    compare(ensemble, networks, PAIR, 1, cv.Fourier())
    for size in (8, 64, 256) if DEVICE == "cuda" else (8, 24):
        compare(ensemble, networks, cv.InformationGain(), size)
    if pretrained:
        through_generators(ensemble, networks)


if __name__ == "__main__":
    main()
