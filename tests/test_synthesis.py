"""Continuous spaces and their searches."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special

import controversy as cv
from controversy.objectives.objective import Goal
from controversy.problem.canvas import Canvas
from controversy.problem.setup import prepare
from controversy.problem.synthesis import Synthesis
from controversy.search.loop import climb
from controversy.search.protocol import stack


def problem_for(ensemble, space, objective, size):
    setup = prepare(ensemble, space, size, None, 0)
    parts = objective.split(setup)
    goals = [Goal(part, setup.response, setup.roster) for part in parts]
    return Synthesis(goals, setup, Canvas(setup.space), size)


def bump(degrees, library=jnp):
    return library.exp(2 * library.cos(library.deg2rad(2 * (degrees[:, :1] - 2)))) * degrees[:, 1:]


@pytest.mark.parametrize(
    "search",
    [
        cv.Evolution(),
        cv.Gradient(),
        cv.Gradient(optax.chain(optax.clip(0.1), optax.sgd(optax.linear_schedule(0.3, 0, 150)))),
        cv.Gradient(optax.rmsprop(optax.cosine_decay_schedule(0.02, 150))),
    ],
    ids=["evolution", "adam", "sgd", "rmsprop"],
)
def test_each_search_finds_a_peak_across_the_seam_and_on_a_wall(search):
    ensemble = cv.Ensemble({"bump": bump, "flat": lambda x: 0 * x[:, 0]}, cv.Gaussian(1.0))
    space = cv.Box([0, 0.2], [180, 1], periodic=[True, False])
    problem = problem_for(ensemble, space, cv.InformationGain(), 4)
    found = problem.render(0, climb(search, problem)[0][0])
    np.testing.assert_allclose(found[:, 0], 2, atol=1)
    np.testing.assert_allclose(found[:, 1], 1, atol=1e-3)


def test_an_optimiser_with_a_line_search():
    models = {"hill": lambda x: 2 - (x - 0.3) ** 2, "flat": lambda x: 0 * x}
    problem = problem_for(cv.Ensemble(models, cv.Gaussian(1.0)), cv.Box(0, 1), cv.ErrorBound(), 2)
    found = problem.render(0, climb(cv.Gradient(optax.lbfgs(), steps=15), problem)[0][0])
    np.testing.assert_allclose(found, 0.3, atol=2e-3)


def test_a_black_box_gets_evolution_and_may_be_mixed_with_jax():
    def box(stimuli):
        stimuli[:] = np.round(stimuli, 1)  # In place, and with no gradient.
        return bump(stimuli, np)

    ensemble = cv.Ensemble({"box": box, "flat": lambda x: jnp.zeros(len(x))}, cv.Poisson())
    design = cv.design(ensemble, cv.Box([0, 0.2], [180, 1], names=["angle", "contrast"]), size=1)
    assert design.settings["search"]["kind"] == "Evolution"
    assert design.table()[0]["angle"] == pytest.approx(2, abs=1)


def classifier(seed, side, channels):
    """A linear classifier of four quadrants' brightness, which jitter hardly affects."""
    weights = 25 * np.random.default_rng(seed).normal(size=(4, 4))

    def logits(images, library=jnp):
        quadrants = images.reshape(len(images), 2, side // 2, 2, side // 2, -1).mean(axis=(2, 4, 5))
        return library.matmul(quadrants.reshape(-1, 4) - 0.5, weights - weights.mean(axis=0))

    return cv.models.function(logits, input=cv.models.ImageInput(side, channels), output="logits")


@pytest.fixture(scope="module")
def classifiers():
    return {"large": classifier(0, 32, 3), "small": classifier(3, 16, 1)}


@pytest.mark.parametrize("response", [cv.Categorical(), cv.Bernoulli()], ids=["softmax", "sigmoid"])
def test_class_pairs_hold_under_an_independent_jitter(classifiers, response):
    pairs = [(0, 1), (2, 3)]
    design = cv.design(
        cv.Ensemble(classifiers, response), cv.Pixels(), cv.ClassPair(pairs), precision=0.05
    )
    assert design.stimuli.shape == (2, 32, 32, 3)
    squash = (
        special.expit if isinstance(response, cv.Bernoulli) else lambda z: special.softmax(z, 1)
    )
    for image, (a, b), row in zip(design.images, pairs, design.table(), strict=True):
        padded = np.pad(image / 255, ((1, 1), (1, 1), (0, 0)), constant_values=0.5)
        shifted = np.stack([padded[y : y + 32, x : x + 32] for y, x in np.ndindex(3, 3)])
        first, second = (squash(np.asarray(model(shifted))) for model in classifiers.values())
        score = np.min(
            [first[:, a], 1 - first[:, b], second[:, b], 1 - second[:, a]], axis=0
        ).mean()
        assert score == pytest.approx(row["score"], abs=0.02)
        assert (row["status"], score > 0.85) == ("accepted", True)


def test_an_unreachable_target_is_marked(classifiers):
    ensemble = cv.Ensemble(
        {"one": classifiers["small"], "shy": lambda x: 0.01 * x[:, 0, :4, 0] - 1}, cv.Categorical()
    )
    design = cv.design(
        ensemble, cv.Pixels(), cv.ClassPair([(0, 1)]), search=cv.Gradient(steps=10), precision=0.05
    )
    assert design.status == "missed"
    assert "missed their target" in design.notes[0]


def test_information_gain_in_pixels_beats_the_reference(classifiers):
    grey = np.random.default_rng(0).integers(120, 136, (20, 40, 40), dtype=np.uint8)
    ensemble = cv.Ensemble(classifiers, cv.Categorical(lapse=0.1))
    design = cv.design(ensemble, cv.Pixels((24, 36), 1), size=3, reference=grey, precision=0.05)
    assert design.stimuli.shape == (3, 24, 36, 1)
    np.testing.assert_allclose(design.stimuli, np.array(design.images) / 255, atol=1e-7)
    assert design.recovery.accuracy > 0.98
    assert design.baseline.accuracy < 0.6


def test_parts_do_not_recompile_and_do_not_depend_on_the_batch(classifiers, monkeypatch):
    traces = []

    def counted(images):
        traces.append(len(images))
        return classifiers["large"](images)

    def run(pairs, batch):
        monkeypatch.setattr(Synthesis, "batch", batch)
        ensemble = cv.Ensemble(
            {
                "counted": cv.models.function(counted, output="logits"),
                "small": classifiers["small"],
            },
            cv.Categorical(),
        )
        problem = problem_for(ensemble, cv.Pixels(32), cv.ClassPair(pairs), 1)
        return [problem.render(*own) for own in enumerate(climb(cv.Gradient(steps=25), problem)[0])]

    pairs = [(0, 1), (2, 3), (1, 0), (3, 2), (0, 3)]
    together = run(pairs, 2)
    assert len(traces) <= 5
    np.testing.assert_allclose(together, run(pairs, 1), atol=1.01 / 255)


def test_a_set_that_is_taken_a_batch_at_a_time_has_the_same_gradient(classifiers, monkeypatch):
    def gradient(batch):
        monkeypatch.setattr(cv.Ensemble, "batch", lambda self, shape: batch)
        problem = problem_for(
            cv.Ensemble(classifiers, cv.Categorical()), cv.Pixels(), cv.ErrorBound(), 11
        )
        at = (stack([problem.start(0)]), *np.zeros((2, 1), np.int32))
        return problem.landscape.gradient(*at, problem.landscape.remembered(*at))[:3]

    for kept, recomputed in zip(*map(jax.tree.leaves, (gradient(16), gradient(2))), strict=True):
        np.testing.assert_allclose(kept, recomputed, rtol=1e-3, atol=1e-6)


def test_jitter_is_a_whole_shift_of_the_rounded_image_over_grey():
    image = np.random.default_rng(0).uniform(size=(6, 8, 3)).astype(np.float32)
    shown = cv.Presentation(jitter=2)(jnp.tile(image, (400, 1, 1, 1)), jax.random.key(0))
    padded = np.pad(np.round(image * 255) / 255, ((2, 2), (2, 2), (0, 0)), constant_values=0.5)
    every = np.stack([padded[y : y + 6, x : x + 8] for y, x in np.ndindex(5, 5)])
    gaps = np.abs(np.asarray(shown)[:, None] - every).max(axis=(2, 3, 4))
    assert gaps.min(axis=1).max() < 1e-6
    assert len(set(gaps.argmin(axis=1))) == 25
    assert cv.Presentation().reach((224, 224)) == 8
