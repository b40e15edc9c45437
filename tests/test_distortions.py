"""Local distortions, against dense linear algebra."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import linalg, ndimage, optimize

import controversy as cv
from controversy.cli.main import main

PICTURE = np.random.default_rng(0).integers(60, 200, (5, 6, 1)).astype(np.uint8)
FLOOR = 1e-3


def network(seed, width=50):
    weights = np.random.default_rng(seed).normal(size=(30, width)) / 5
    return lambda images: jnp.tanh((images.reshape(len(images), -1) - 0.5) @ weights)


def dense(model):
    jacobian = np.asarray(jax.jacobian(model)(PICTURE[None] / 255), float).reshape(-1, 30)
    return jacobian.T @ jacobian


def floored(fisher):
    return fisher / np.linalg.eigvalsh(fisher)[-1] + FLOOR * np.eye(len(fisher))


def cosine(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


def test_eigen_distortions():
    found = cv.distort(PICTURE, {"a": network(1)})
    values, vectors = np.linalg.eigh(dense(network(1)))
    assert found.eigenvalues["a"] == pytest.approx(values[-1], rel=1e-4)
    assert cosine(found.directions[0], vectors[:, -1]) > 0.9995
    assert cosine(found.directions[1], vectors[:, 0]) > 0.999
    assert found.status == "complete"


@pytest.mark.parametrize("width", [50, 10])
def test_pairs_are_the_extreme_generalised_eigenvectors(width):
    models = {"a": network(1, width), "b": network(2, width)}
    found = cv.distort(PICTURE, models, ["pairs", "principal"], amplitude=8)
    _, vectors = linalg.eigh(*(floored(dense(model)) for model in models.values()))
    for direction, column in zip(found.directions, [-1, 0, -1, 0], strict=True):
        assert cosine(direction, vectors[:, column]) > 0.999
    first = found.table()[0]
    assert (first["sees"], first["blind"]) == ("a", "b")

    def change(name):
        return np.linalg.norm(
            np.diff(models[name](np.stack([found.images[0], PICTURE]) / 255), axis=0)
        )

    assert change("a") > 3 * change("b")


@pytest.mark.parametrize("kind", ["generic", "blurs"])
def test_pairs_on_an_image_that_is_too_large_to_solve_densely(kind):
    """The two blurs share their top direction."""
    impulses = np.eye(400).reshape(400, 20, 20)
    each = [ndimage.gaussian_filter(impulses, (0, s, s)).reshape(400, 400) for s in (0.5, 1.0)]
    each = each if kind == "blurs" else np.random.default_rng(0).normal(size=(2, 400, 60))
    models = {str(n): lambda x, w=w: x.reshape(len(x), -1) @ w for n, w in enumerate(each)}
    first, second = (floored(weights @ weights.T) for weights in each)
    own = cv.distort(np.full((20, 20), 0.5), models).directions[0].ravel()
    values, vectors = linalg.eigh(first, second)
    assert own @ first @ own / (own @ second @ own) == pytest.approx(values[-1], rel=0.03)
    assert kind == "blurs" or cosine(own, vectors[:, -1]) > 0.99


def test_principal_distortions_match_a_dense_search_from_many_starts():
    models = {str(seed): network(seed) for seed in range(4)}
    fishers = np.array([floored(dense(model)) for model in models.values()])

    def spread(flat):
        powers = jnp.einsum("di,mij,dj->dm", flat.reshape(2, -1), fishers, flat.reshape(2, -1))
        return -jnp.var(jnp.log(powers[0] / powers[1]) / 2)

    both = jax.jit(jax.value_and_grad(spread))
    starts = np.random.default_rng(0).normal(size=(20, 60))
    best = min(optimize.minimize(both, start, jac=True, method="BFGS").fun for start in starts)
    assert spread(cv.distort(PICTURE, models).directions.ravel()) < 0.97 * best


def test_torch_models_with_attention_agree_with_their_dense_jacobian():
    torch = pytest.importorskip("torch")

    class Attends(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv2d(1, 8, 2)

        def forward(self, images):
            tokens = self.conv(images).flatten(2).transpose(1, 2)[:, None]
            return torch.nn.functional.scaled_dot_product_attention(*[tokens] * 3).flatten(1)

    torch.manual_seed(0)
    module = Attends()
    model = cv.models.torch(module, input=cv.models.ImageInput(mean=0.5, std=0.2))
    image = torch.tensor(PICTURE / 255).float().permute(2, 0, 1)[None]
    jacobian = torch.autograd.functional.jacobian(lambda x: module((x - 0.5) / 0.2), image)
    jacobian = jacobian.reshape(-1, 30).double().numpy()
    found = cv.distort(PICTURE, {"torch": model, "jax": network(1)})
    _, vectors = linalg.eigh(floored(jacobian.T @ jacobian), floored(dense(network(1))))
    assert cosine(found.directions[0], vectors[:, -1]) > 0.999


def test_a_distortion_that_only_works_when_tiny_is_marked():
    def clipped(images):
        offset = images - PICTURE / np.float32(255)
        return offset.at[:, 0, 0].set(1e-4 * jnp.tanh(offset[:, 0, 0] * 1e6))

    most = cv.distort(PICTURE, {"clipped": clipped}).table()[0]
    assert most["linear_ratio"] > 3
    assert most["status"] == "missed"


def test_the_command_on_layers_of_a_network(tmp_path, resnets):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 40, 4), dtype=np.uint8)).save(
        tmp_path / "image.png"
    )
    model, out = f"timm:{resnets[0]}@layer1,layer2", tmp_path / "out"
    flags = ["--input-size", "32x40", "--floor", "0.01", "--out", str(out)]
    assert main(["distort", str(tmp_path / "image.png"), model, *flags]) == 0
    rows = json.loads((out / "result.json").read_text())["stimuli"]
    assert [row["sees"][-6:] for row in rows] == ["layer1", "layer2"]
    assert min(row["linear_ratio"] for row in rows) > 2
    assert np.load(out / "directions.npy").shape == (2, 32, 40, 3)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda x: 3 * network(1)(x), "a and b never disagree"),
        (lambda x: jnp.round(9 * x), "Model b: It has no gradient"),
        (lambda x: np.asarray(x) ** 2, "Model b: It is a black box"),
        (np.zeros((3, 3)), "no arrays"),
    ],
)
def test_a_bad_model_is_named(other, message):
    with pytest.raises(cv.InputError, match=message):
        cv.distort(PICTURE, {"a": network(1), "b": other})
