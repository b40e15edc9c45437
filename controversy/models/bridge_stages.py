"""Reconstruction through diffusers' own image-to-image pipeline."""

from typing import Any

import diffusers
import numpy as np
import torch

from controversy.models.bridge_diffusers import Generator


class Stages:
    def __init__(self, source: Any, size: Any, strength: float, steps: int, guidance: float):
        self._vae = Generator(getattr(source, "vae", source), None, 0, None, 1.0)
        self._settings = {
            "strength": strength,
            "num_inference_steps": steps,
            "guidance_scale": guidance,
        }
        self._device = self._vae.vae.device
        with torch.no_grad():
            self._shape = self._vae.invert(torch.zeros(1, 3, *size, device=self._device)).shape
        if hasattr(source, "unet"):
            self._pipeline: Any = diffusers.StableDiffusionImg2ImgPipeline.from_pipe(source)
            self._pipeline.set_progress_bar_config(disable=True)

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    @torch.no_grad()
    def latents(self, images: np.ndarray) -> np.ndarray:
        each = (
            self._vae.invert(2 * self._tensor(own).permute(2, 0, 1)[None] - 1) for own in images
        )
        return torch.cat(list(each)).flatten(1).cpu().numpy()

    @torch.no_grad()
    def text(self, captions: np.ndarray) -> np.ndarray:
        states = self._pipeline.encode_prompt(captions.tolist(), self._device, 1, False)[0]
        return states.flatten(1).cpu().numpy()

    @torch.no_grad()
    def image(
        self, seed: int, latents: np.ndarray | None = None, text: np.ndarray | None = None
    ) -> np.ndarray:
        start = self._tensor(np.zeros(self._shape) if latents is None else latents).reshape(
            self._shape
        )
        first = (self._vae(start) / 2 + 0.5).clamp(0, 1)
        if text is None:
            return first[0].permute(1, 2, 0).cpu().numpy()
        return self._pipeline(
            image=first,
            prompt_embeds=self._tensor(text).reshape(
                1, self._pipeline.tokenizer.model_max_length, -1
            ),
            generator=torch.Generator().manual_seed(seed),
            output_type="np",
            **self._settings | ({"strength": 1.0} if latents is None else {}),
        ).images[0]
