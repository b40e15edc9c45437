"""Tiny generators of diffusers' own classes, against its own pipelines."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

import controversy as cv
from controversy.cli.main import main

diffusers = pytest.importorskip("diffusers", reason="needs the `pretrained` extra")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

KEY = jax.random.key(0)
SMALL = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 4}


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def autoencoder():
    blocks = {
        "down_block_types": ["DownEncoderBlock2D"] * 2,
        "up_block_types": ["UpDecoderBlock2D"] * 2,
    }
    return diffusers.AutoencoderKL(**blocks, **SMALL)


def scheduler():
    return diffusers.DDIMScheduler(timestep_spacing="trailing", steps_offset=1)


def unconditional():
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    return diffusers.DDIMPipeline(diffusers.UNet2DModel(16, **blocks, **SMALL), scheduler())


def conditioned():
    blocks = {
        "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D"],
        "up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D"],
    }
    unet = diffusers.UNet2DConditionModel(
        8, cross_attention_dim=8, attention_head_dim=2, **blocks, **SMALL
    )
    words = ["<|startoftext|>", "<|endoftext|>", "a</w>", "b</w>"]
    tokeniser = transformers.CLIPTokenizer(
        {word: i for i, word in enumerate(words)}, [], model_max_length=6
    )
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    reader = transformers.CLIPTextModel(
        transformers.CLIPTextConfig(vocab_size=4, bos_token_id=0, eos_token_id=1, **sizes)
    )
    own = diffusers.DDIMScheduler(timestep_spacing="trailing", steps_offset=1, clip_sample=False)
    return diffusers.StableDiffusionPipeline(
        autoencoder(), reader, tokeniser, unet, own, None, None, None, False
    )


def test_an_autoencoder_reconstructs_as_diffusers_does():
    vae, images = autoencoder(), np.random.default_rng(0).random((2, 16, 24, 3), np.float32)
    space = cv.generators.diffusers(vae, (16, 24))
    expected = (vae(2 * torch.tensor(images).permute(0, 3, 1, 2) - 1).sample / 2 + 0.5).clamp(0, 1)
    found = space.render(space.encode(images))
    np.testing.assert_allclose(found, expected.permute(0, 2, 3, 1).detach(), atol=1e-3)
    photo = load_sample_images().images[0][:384:24, :576:24] / np.float32(255)
    assert 0.5 < space.encode(photo[None]).std() < 2


def test_a_diffusion_samples_as_its_pipeline_does():
    pipeline = unconditional()
    expected = pipeline(
        2, torch.Generator().manual_seed(1), num_inference_steps=4, output_type="np"
    ).images
    noise = torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(1)).numpy()
    np.testing.assert_allclose(
        cv.generators.diffusers(pipeline, steps=4).render(noise), expected, atol=5e-3
    )


@pytest.mark.parametrize("guidance", [1, 3])
def test_a_text_conditioned_diffusion_samples_as_its_pipeline_does(guidance, monkeypatch):
    monkeypatch.setattr("controversy.models.bridge_diffusers.KEPT_BYTES", 2**30 * (guidance > 1))
    pipeline, noise = conditioned(), torch.randn(2, 4, 8, 8)
    expected = pipeline(
        ["a b"] * 2, latents=noise, num_inference_steps=3, guidance_scale=guidance, output_type="np"
    ).images
    space = cv.generators.diffusers(pipeline, prompt="a b", steps=3, guidance=guidance)
    np.testing.assert_allclose(space.render(noise.numpy()), expected, atol=1e-3)

    def brightness(amount):
        return space.render(noise.numpy() + amount * jnp.cos(noise.numpy())).mean()

    assert jax.grad(brightness)(0.0) == pytest.approx(
        float(brightness(0.003) - brightness(-0.003)) / 0.006, rel=0.05
    )
    for prompt, message in ((None, "needs a prompt"), ("a " * 9, "longer than the generator's 6")):
        with pytest.raises(cv.InputError, match=message):
            cv.generators.diffusers(pipeline, prompt=prompt)


def test_more_steps_keep_only_their_latents(monkeypatch):
    monkeypatch.setattr("controversy.models.bridge_diffusers.KEPT_BYTES", 0)

    def kept(steps):
        space, sizes = cv.generators.diffusers(unconditional(), steps=steps), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.numel()) or x, lambda x: x
        ):
            jax.vjp(space.render, space.init(KEY, 1))
        return sum(sizes)

    assert (kept(22) - kept(2)) / 20 < 4 * 3 * 16 * 16


def test_a_bare_module_is_a_generator():
    network = torch.nn.Sequential(torch.nn.ConvTranspose2d(5, 3, 8), torch.nn.Sigmoid())
    space = cv.Latent(network, (5, 1, 1))
    codes = space.init(KEY, 2)
    np.testing.assert_allclose(
        space.render(codes),
        network(torch.tensor(np.array(codes))).permute(0, 2, 3, 1).detach(),
        atol=1e-5,
    )


MODELS = """
import jax.numpy as jnp
import controversy as cv

def both():
    def halves(axis):
        def logits(x):
            first, second = (own.mean(axis=(1, 2, 3)) for own in jnp.split(x, 2, axis))
            return 60 * jnp.stack([first, second], axis=1)
        return cv.models.function(logits, output="logits")
    return {"rows": halves(1), "columns": halves(2)}
"""


@pytest.mark.parametrize(
    ("make", "flags"),
    [(autoencoder, "--pixels 16 --start start.png"), (unconditional, "--diffusion-steps 2")],
)
def test_synthesis_through_a_saved_generator(make, flags, tmp_path, monkeypatch):
    from PIL import Image

    monkeypatch.chdir(tmp_path)
    make().save_pretrained("made")
    Image.new("RGB", (30, 20), "grey").save("start.png")
    (tmp_path / "m.py").write_text(MODELS)
    flags += " --space diffusers:made --classes 0:1 --precision 0.1 --out a"
    assert main(["synthesize", "m.py:both", *flags.split()]) == 0
    (row,) = json.loads((tmp_path / "a/result.json").read_text())["stimuli"]
    image = np.asarray(Image.open(tmp_path / "a" / row["file"])) / 255
    assert row["status"] == "accepted"
    assert image[:8].mean() - image[8:].mean() > 0.03 < image[:, 8:].mean() - image[:, :8].mean()
    assert main(["recover", "m.py:both", "--design", "a", "--precision", "0.1", "--out", "b"]) == 0


def test_two_stages_equal_the_image_to_image_pipeline():
    whole, images = conditioned(), np.random.default_rng(0).random((1, 16, 16, 3), np.float32)
    pipeline = cv.reconstruction.Pipeline(cv.reconstruction.TwoStage(whole, 16, steps=4))
    features = pipeline.encode(images, [["a", "b"]])
    with torch.no_grad():
        first = (
            whole.vae(2 * torch.tensor(images).permute(0, 3, 1, 2) - 1).sample / 2 + 0.5
        ).clamp(0, 1)
        text = whole.encode_prompt(["a", "b"], "cpu", 1, False)[0].mean(0, keepdim=True)
    seeded = torch.Generator().manual_seed(int(np.random.default_rng(0).integers(2**31)))
    expected = diffusers.StableDiffusionImg2ImgPipeline.from_pipe(whole)(
        image=first,
        prompt_embeds=text,
        strength=0.75,
        num_inference_steps=4,
        generator=seeded,
        output_type="np",
    ).images
    assert pipeline.generator(features, 0) == pytest.approx(expected, abs=1e-3)
    alone = pipeline.generator({"latents": features["latents"]}, 0)
    assert alone == pytest.approx(first.permute(0, 2, 3, 1).numpy(), abs=1e-4)
