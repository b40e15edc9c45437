"""Each kind of model that needs no PyTorch, and the probe."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import controversy as cv
from controversy.models.probe import probe

IMAGES = np.random.default_rng(0).uniform(size=(6, 8, 8, 3)).astype(np.float32)


class Normalised(nnx.Module):
    def __init__(self):
        self.linear = nnx.Linear(3, 4, rngs=nnx.Rngs(0))
        self.norm = nnx.BatchNorm(4, rngs=nnx.Rngs(0))
        self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))

    def __call__(self, images):
        return self.dropout(self.norm(self.linear(images.mean(axis=(1, 2)))))


class Dense(linen.Module):
    @linen.compact
    def __call__(self, images, scale=1.0):
        return scale * linen.Dense(4)(images.mean(axis=(1, 2)))


def test_an_nnx_module_runs_in_evaluation_mode_and_is_left_as_it_was():
    module = Normalised()
    expected = IMAGES.mean(axis=(1, 2)) @ module.linear.kernel[...] / np.sqrt(1 + 1e-5)
    np.testing.assert_allclose(cv.models.flax(module)(IMAGES), expected, atol=1e-5)
    assert not module.dropout.deterministic
    assert not module.norm.use_running_average


def test_a_linen_module_bound_or_with_its_variables():
    variables = Dense().init(jax.random.key(0), IMAGES)
    expected = Dense().apply(variables, IMAGES)
    np.testing.assert_allclose(cv.models.flax(Dense().bind(variables))(IMAGES), expected, atol=1e-6)
    np.testing.assert_allclose(
        cv.models.flax(Dense(), variables, scale=2.0)(IMAGES), 2 * expected, atol=1e-6
    )
    with pytest.raises(cv.InputError, match="Model dense: A Linen module needs its variables"):
        cv.Ensemble({"dense": Dense()}, cv.Categorical())


def test_one_ensemble_mixes_kinds_and_input_sizes():
    seen = []

    def box(images):
        seen.append((type(images), images.shape[1:]))
        return np.tile([0.1, 0.2, 0.3, 0.4], (len(images), 1))

    stored = np.random.default_rng(1).dirichlet(np.ones(4), 6)
    models = {
        "nnx": cv.models.flax(Normalised(), output="logits"),
        "linen": Dense().bind(Dense().init(jax.random.key(0), IMAGES)),
        "jax": cv.models.function(
            lambda x: x - 0.5, input=cv.models.ImageInput(2, 1, layout="flat")
        ),
        "numpy": cv.models.black_box(box, input=cv.models.ImageInput((5, 7), 3, layout="CHW")),
        "stored": stored,
    }
    design = cv.design(
        cv.Ensemble(models, cv.Categorical()), cv.Bank(IMAGES), size=2, precision=0.05
    )
    assert set(seen) == {(np.ndarray, (3, 5, 7))}
    np.testing.assert_allclose(design.predictions["stored"], stored[design.indices], atol=1e-6)
    expected = jax.nn.softmax(models["linen"](IMAGES[design.indices]))
    np.testing.assert_allclose(design.predictions["linen"], expected, atol=1e-6)


def test_image_input_keeps_the_whole_frame_and_normalises():
    image = np.zeros((1, 8, 8, 1), np.float32)
    image[0, :, 0] = 1
    prepared = cv.models.ImageInput(4, 3, mean=[0, 0.5, 1], std=0.5)(image)
    assert prepared[0, 0, 0, 0] > 0.5
    np.testing.assert_allclose(prepared[0, 0, -1], [0, -1, -2], atol=1e-6)
    red = cv.models.ImageInput(channels=1)(np.array([[[[1.0, 0, 0]]]]))
    assert red.item() == pytest.approx(0.299)


def test_the_probe_tells_jax_from_numpy():
    ensemble = cv.Ensemble(
        {"jax": jnp.sin, "numpy": lambda x: np.sin(np.asarray(x))}, cv.Gaussian(1.0)
    )
    assert [e.model.runs for e in probe(ensemble, IMAGES[:2]).entries] == ["jax", "numpy"]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_a_missing_extra_names_its_install_command():
    code = (
        "import sys, scipy.stats\n"  # Which cannot be imported once torch is None.
        "sys.modules['torch'] = sys.modules['timm'] = None\n"
        "from controversy.cli.main import main\n"
        "sys.exit(main(['synthesize', 'timm:resnet18', 'timm:resnet50']))"
    )
    result = python(code)
    assert result.returncode == 2
    assert 'pip install ".[pretrained]"' in result.stderr


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, controversy.cli.main as cli; cli.parser().format_help()\n"
        "print({'jax', 'numpy', 'torch'} & set(sys.modules))\n"
        "import controversy.study.run; print('torch' in sys.modules)"
    )
    assert python(code).stdout.split() == ["set()", "False"]
