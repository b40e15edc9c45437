"""Layers of PyTorch networks against each library's own way to run them."""

import json
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import controversy as cv
from controversy.cli.main import main

torch = pytest.importorskip("torch", reason="needs the `pretrained` extra")
nn = torch.nn

IMAGES = np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype=np.uint8)
SENTENCES = ["A dog!", "Nobody knew why the very old harbour bell rang twice that night.", "Yes"]


def close(found, expected):
    expected = np.asarray(expected.detach())
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


def loaded(*arguments, **options):
    try:
        return cv.models.encoder(*arguments, **options)
    except cv.InputError as error:
        if "could not be loaded" not in str(error) and "extra" not in str(error):
            raise
        pytest.skip(f"needs pretrained weights: {error}")


def test_layers_share_one_pass_that_stops_early_and_has_a_gradient():
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 5, 3),
        nn.BatchNorm2d(5),
        nn.Tanh(),
    ).eval()
    network[1].running_mean.normal_()
    calls = []
    for index in (2, 5):
        network[index].register_forward_hook(lambda *_, index=index: calls.append(index))
    layers = cv.models.encoder(network, ["1", "3"], pool=3)
    ensemble = cv.Ensemble({"both": layers}, cv.Geometry())
    images = jnp.asarray(IMAGES[:, :13, :18] / 255)
    ensemble.predict(images)
    calls.clear()
    found, pull_back = jax.vjp(ensemble.predict, images)
    assert calls == [2]
    tensor = torch.tensor(np.array(images), requires_grad=True)
    maps = [network[:end](tensor.permute(0, 3, 1, 2)) for end in (2, 4)]
    expected = [
        nn.functional.adaptive_avg_pool2d(m, 3).permute(0, 2, 3, 1).flatten(1) for m in maps
    ]
    for pair in zip(found, expected, strict=True):
        close(*pair)
    sum((own**2).sum() / 2 for own in expected).backward()
    close(pull_back(found)[0], tensor.grad)


def test_maps_that_have_channels_last_already():
    timm = pytest.importorskip("timm", reason="needs the `pretrained` extra")
    swin = timm.create_model("swin_tiny_patch4_window7_224", depths=(1, 1), num_heads=(1, 1)).eval()
    given = torch.tensor(IMAGES / 255).float().permute(0, 3, 1, 2)
    close(
        cv.models.encoder(swin, "patch_embed")(IMAGES / 255),
        swin.patch_embed(given).mean(dim=(1, 2)),
    )


def test_timm(resnets):
    import timm

    network = timm.create_model(resnets[0], pretrained=True, num_classes=0).eval()
    given = (IMAGES / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    close(
        cv.features(f"timm:{resnets[0]}", IMAGES),
        network(torch.tensor(given).float().permute(0, 3, 1, 2)),
    )


def test_both_towers_of_open_clip():
    name = "open_clip:ViT-B-32-quickgelu/openai"
    sees, reads = loaded(name), loaded(name, text=True)
    import open_clip
    from PIL import Image

    network, _, prepare = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    close(
        cv.features(sees, IMAGES),
        network.eval().encode_image(torch.stack([prepare(Image.fromarray(i)) for i in IMAGES])),
    )
    close(
        cv.features(reads, SENTENCES),
        network.encode_text(open_clip.get_tokenizer("ViT-B-32")(SENTENCES)),
    )
    with pytest.raises(cv.InputError, match=r"1 to 77 tokens.*has 102"):
        cv.features(reads, ["word " * 100])
    with pytest.raises(cv.InputError, match="does not read text"):
        cv.features(sees, SENTENCES)


def test_a_transformers_image_model():
    name = "facebook/dinov2-small"
    layer = loaded(f"hf:{name}", "encoder.layer.2", pool=2)
    import transformers

    inputs = transformers.AutoImageProcessor.from_pretrained(name)(
        list(IMAGES), do_resize=False, return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(name)(
        **inputs, output_hidden_states=True
    ).hidden_states
    close(
        cv.features(layer, IMAGES),
        states[3][:, 1:].reshape(2, 2, 8, 2, 8, -1).mean(dim=(2, 4)).flatten(1),
    )


@pytest.mark.parametrize(
    ("name", "pool"),
    [("distilbert/distilgpt2", "last"), ("sentence-transformers/all-MiniLM-L6-v2", "mean")],
)
def test_padding_leaves_a_sentence_as_it_is_alone(name, pool):
    found = cv.features(loaded(f"hf:{name}", pool=pool), SENTENCES)
    import transformers

    network, tokenise = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    each = [network(**tokenise(one, return_tensors="pt")).last_hidden_state[0] for one in SENTENCES]
    close(found, torch.stack([own[-1] if pool == "last" else own.mean(dim=0) for own in each]))


def test_sentences_are_selected_and_stay_text(tmp_path):
    name = "hf:sentence-transformers/all-MiniLM-L6-v2"
    loaded(name)
    lines = ["=1+1 <script>x</script>"] + [
        f"The {a} {b}." for a in ("cat", "idea", "storm") for b in ("slept", "grew", "left town")
    ]
    (tmp_path / "s.txt").write_text("\n".join(lines))
    flags = f"--sentences {tmp_path}/s.txt --response geometry --size 4 --keep 0"
    flags += f" --precision 0.05 --objective decorrelation --out {tmp_path}/out"
    assert main(["select", name, f"{name}@embeddings", *flags.split()]) == 0
    assert json.loads((tmp_path / "out/result.json").read_text())["stimuli"][0]["text"] == lines[0]
    assert "'=1+1" in (tmp_path / "out/design.csv").read_text()
    assert "=1+1 &lt;script&gt;" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("file", "factory", "widths"),
    [
        ("imagenet", "classifiers", [1000] * 3),
        ("training_goals", "embeddings", [768, 384, 512]),
        ("training_goals", "best_blocks", [768] * 3 + [384] * 3 + [768] * 3),
    ],
)
def test_ready_made_ensembles(resnets, file, factory, widths):
    from controversy.models.probe import probe

    ensemble = runpy.run_path(str(Path(__file__).parents[1] / "models" / f"{file}.py"))[factory]()
    predictions = probe(ensemble, IMAGES / 255).predict(IMAGES / 255)
    assert [own.shape[1] for own in predictions] == widths


def test_zero_shot_clip_agrees_with_open_clip():
    name, classes = "open_clip:ViT-B-32-quickgelu/openai", ["tabby, tabby cat", "oak"]
    loaded(name)
    import open_clip
    from PIL import Image

    network, _, prepare = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    images = torch.stack([prepare(Image.fromarray(image)) for image in IMAGES])
    texts = open_clip.get_tokenizer("ViT-B-32")(["a photo of a tabby.", "a photo of a oak."])
    close(cv.zero_shot(name, classes)(IMAGES / 255), network.eval().get_logits(images, texts)[0])
