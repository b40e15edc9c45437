"""A diffusers autoencoder, diffusion model, or both, as one PyTorch module."""

from typing import Any

import diffusers
import torch
from torch.utils.checkpoint import checkpoint

from controversy.errors import InputError

KEPT_BYTES = 2**30
"""Activations that are held for the gradient. Steps beyond that are computed again."""


class Generator(torch.nn.Module):
    """Takes codes through any diffusion, and then through any decoder, to images from -1 to 1."""

    unet: Any
    text: Any

    def __init__(self, vae: Any, pipeline: Any, steps: int, prompt: str | None, guidance: float):
        super().__init__()
        self.vae, self.unet, self.guidance = vae, getattr(pipeline, "unet", None), guidance
        self.register_buffer("text", None if prompt is None else _embedded(pipeline, prompt))
        self.schedules = []
        for kind in (diffusers.DDIMScheduler, diffusers.DDIMInverseScheduler) if pipeline else ():
            # Trailing steps start from pure noise, however few they are.
            self.schedules.append(
                kind.from_config(pipeline.scheduler.config, timestep_spacing="trailing")
            )
            self.schedules[-1].set_timesteps(steps)

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        latents = self._diffuse(codes, self.schedules[0]) if self.schedules else codes
        if self.vae is None:
            return latents
        config = self.vae.config
        return self.vae.decode(latents / config.scaling_factor + (config.shift_factor or 0)).sample

    def invert(self, images: torch.Tensor) -> torch.Tensor:
        latents = images
        if self.vae is not None:
            config, mean = self.vae.config, self.vae.encode(images).latent_dist.mean
            latents = (mean - (config.shift_factor or 0)) * config.scaling_factor
        return self._diffuse(latents, self.schedules[1]) if self.schedules else latents

    def _diffuse(self, latents: torch.Tensor, schedule: Any) -> torch.Tensor:
        # A step holds roughly 120 float32 maps of its first block's size, or twice that if guided.
        maps = latents[:, 0].numel() * self.unet.config.block_out_channels[0]
        kept = max(1, KEPT_BYTES // (480 * maps * (1 + (self.text is not None))))
        for left, time in zip(
            range(len(schedule.timesteps), 0, -1), schedule.timesteps, strict=True
        ):
            given = (latents, time.to(latents.device))
            noise = (
                self._noise(*given)
                if left <= kept
                else checkpoint(self._noise, *given, use_reentrant=False)
            )
            latents = schedule.step(noise, time, latents).prev_sample
        return latents

    def _noise(self, latents: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        if self.text is None:
            return self.unet(latents, time).sample

        def given(text: torch.Tensor) -> torch.Tensor:
            return self.unet(latents, time, text.expand(len(latents), -1, -1)).sample

        prompted = given(self.text[1])
        return (
            prompted
            if self.guidance == 1
            else torch.lerp(given(self.text[0]), prompted, self.guidance)
        )


def _embedded(pipeline: Any, prompt: str) -> torch.Tensor:
    """Give the empty prompt's embedding, and then the prompt's."""
    longest = pipeline.tokenizer.model_max_length
    if len(pipeline.tokenizer(prompt, verbose=False)["input_ids"]) > longest:
        raise InputError(f"The prompt is longer than the generator's {longest} tokens. Shorten it.")
    with torch.no_grad():
        return torch.cat(pipeline.encode_prompt(prompt, pipeline.device, 1, True)[1::-1])
