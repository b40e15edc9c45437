"""Generators, Fourier images, starts, penalties, presentations and CMA-ES."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import ndimage, special, stats

import controversy as cv
from controversy.analysis.typicality import atypical

KEY = jax.random.key(0)
WEIGHTS = ndimage.gaussian_filter(
    np.random.default_rng(0).normal(size=(2, 3, 16, 16)), (0, 0, 2, 2)
)
WEIGHTS = (WEIGHTS - WEIGHTS.mean(axis=(2, 3), keepdims=True)).astype(np.float32)
MODELS = {
    name: cv.models.function(
        lambda x, w=w: 4 * jnp.einsum("nhw,chw->nc", x.mean(axis=3), w),
        input=cv.models.ImageInput(16),
        output="logits",
    )
    for name, w in zip("ab", WEIGHTS, strict=True)
}
ENSEMBLE = cv.Ensemble(MODELS, cv.Categorical())
PAIR, QUICK = cv.ClassPair([(0, 1)]), {"precision": 0.1}
BASIS = ndimage.gaussian_filter(
    np.random.default_rng(1).normal(size=(24, 16, 16, 1)), (0, 1.5, 1.5, 0)
).astype(np.float32)
PHOTOS = np.round(255 * special.expit(8 * BASIS[:2].repeat(3, axis=3))).astype(np.uint8)


def blobs(codes):
    return jax.nn.sigmoid(jnp.tensordot(codes, BASIS, 1))


def opaque_blobs(codes):
    return special.expit(np.tensordot(np.asarray(codes), BASIS, 1))


def score(images, a=0, b=1):
    p, q = (
        special.softmax(4 * np.einsum("nhw,chw->nc", images.mean(axis=3), w), axis=1)
        for w in WEIGHTS
    )
    return np.min([p[:, a], 1 - p[:, b], q[:, b], 1 - q[:, a]], axis=0)


SPACES = {
    "fourier": lambda: cv.Fourier(),
    "jax": lambda: cv.Latent(blobs, 24),
    "flax": lambda: cv.Latent(
        nnx.Sequential(
            nnx.Linear(64, 256, rngs=nnx.Rngs(0)), lambda x: jnp.tanh(x).reshape(-1, 16, 16)
        ),
        64,
        range=(-1, 1),
    ),
    "black box": lambda: cv.Latent(opaque_blobs, 24),
    "gratings": lambda: cv.generators.gratings(16),
    "shapes": lambda: cv.generators.shapes(16),
}


@pytest.mark.parametrize("name", SPACES)
def test_every_space_yields_a_controversial_image(name):
    design = cv.design(ENSEMBLE, SPACES[name](), PAIR, **QUICK)
    assert design.status == "complete"
    assert score(np.array(design.images) / 255) > 0.85
    assert design.settings["search"]["kind"] == ("CMA" if name == "black box" else "Gradient")


def test_fourier_samples_have_a_natural_spectrum():
    images = special.logit(
        np.clip(cv.Fourier(64, 1).render(0.1 * jax.random.normal(KEY, (64, 1, 64, 64))), 1e-6, 1)
    )
    amplitude = np.sqrt(np.mean(np.abs(np.fft.fft2(images[..., 0])) ** 2, axis=0))[0, 1:32]
    assert np.polyfit(np.log(np.arange(1, 32)), np.log(amplitude), 1)[0] == pytest.approx(
        -1, abs=0.05
    )


@pytest.mark.parametrize("space", [cv.Pixels(16), cv.Fourier(16)])
def test_encoding_inverts_rendering(space):
    images = np.random.default_rng(0).uniform(0.05, 0.95, (2, 16, 16, 3))
    np.testing.assert_allclose(space.render(space.encode(images)), images, atol=1e-5)


def test_codes_stay_in_the_typical_set_unless_they_are_let_go():
    def furthest(typical):
        space = cv.Latent(
            lambda z: 0.5 + z.reshape(-1, 4, 6) / 40,
            24,
            typical=typical,
            presentation=cv.Presentation(0),
        )
        ensemble = cv.Ensemble(
            {"sum": lambda x: (x - 0.5).sum(axis=(1, 2)), "none": lambda x: 0 * x[:, 0, 0]},
            cv.Gaussian(9.0),
        )
        return np.sum(
            (40 * (cv.design(ensemble, space, cv.ErrorBound(), size=1, **QUICK).stimuli - 0.5)) ** 2
        )

    assert furthest(True) == pytest.approx(stats.chi2.ppf(0.995, 24), rel=0.1)
    assert furthest(False) > 1000


def test_strained_images_are_flagged_and_plain_ones_seldom_are():
    samples = np.asarray(cv.generators.shapes(24).sample(KEY, 332))
    assert np.mean([bool(flag) for flag in atypical(samples[32:], samples[:32])]) < 0.04
    grainy = np.clip(samples[:1] + np.random.default_rng(0).normal(0, 0.2, samples[:1].shape), 0, 1)
    assert "high fine detail" in atypical(grainy, samples[:32])[0]


@pytest.mark.parametrize("name", ["fourier", "jax"])
def test_stimuli_stay_within_reach_of_their_starts(name):
    pairs = cv.ClassPair([(0, 1), (1, 2)], accept=0.999)
    design = cv.design(
        ENSEMBLE, SPACES[name](), pairs, start=PHOTOS, within=0.05, retries=0, **QUICK
    )
    images, starts = np.array(design.images) / 255, PHOTOS / 255
    distances = np.sqrt(np.mean((images - starts) ** 2, axis=(1, 2, 3)))
    assert 0.04 < distances.max() <= 0.05
    assert score(images[:1]) > score(starts[:1])


def test_each_penalty_lowers_what_it_measures():
    def made(penalties):
        options = {
            "start": PHOTOS[:1],
            "penalties": penalties,
            "size": 1,
            "search": cv.Gradient(steps=60),
        }
        return cv.design(ENSEMBLE, cv.Pixels(), cv.ErrorBound(), **options, **QUICK).stimuli

    free = made(None)
    for penalty, measure in (
        ("variation", lambda x: np.abs(np.diff(x, axis=1)).mean()),
        ("distance", lambda x: np.std(x - PHOTOS[:1] / 255)),
        (lambda x: x[..., 0].mean(axis=(1, 2)), lambda x: x[..., 0].mean()),
    ):
        assert measure(made({penalty: 300})) < 0.6 * measure(free)


def test_the_saved_image_has_its_aperture_luminance_and_contrast():
    presentation = cv.Presentation(
        aperture=1.0,
        luminance=0.4,
        contrast=0.2,
        background=0.2,
        rotation=5,
        scale=0.05,
        noise=0.02,
    )
    design = cv.design(ENSEMBLE, cv.Pixels(16, 1, presentation), PAIR, **QUICK)
    image, inside = design.images[0][..., 0] / 255, np.hypot(*np.indices((16, 16)) - 7.5) <= 8
    assert design.status == "complete"
    assert (image[~inside] == 0.2).all()
    np.testing.assert_allclose([image[inside].mean(), image[inside].std()], [0.4, 0.2], atol=0.002)


def test_turns_sizes_and_noise_cover_their_ranges():
    dot = np.exp(
        -np.sum((np.indices((41, 41)) - np.array([20, 30])[:, None, None]) ** 2, axis=0) / 4
    )
    shown = cv.Presentation(0, 0.0, rotation=30, scale=0.2)(
        jnp.tile(dot[..., None], (300, 1, 1, 1)), KEY
    )
    centres = np.array([ndimage.center_of_mass(own[..., 0]) for own in np.asarray(shown)]) - 20
    np.testing.assert_allclose(
        np.percentile(np.degrees(np.arctan2(*centres.T)), [0, 100]), [-30, 30], atol=1
    )
    np.testing.assert_allclose(
        np.percentile(np.hypot(*centres.T), [0, 100]), [10 / 1.2, 12], atol=0.15
    )
    assert cv.Presentation(0, noise=0.05)(
        jnp.full((9, 41, 41, 1), 0.4), KEY
    ).std() == pytest.approx(0.05, rel=0.03)


def test_a_screen_resamples_as_pillow_does():
    from PIL import Image

    image = np.random.default_rng(0).uniform(size=(12, 16)).astype(np.float32)
    enlarged = Image.fromarray(image).resize((48, 36), Image.Resampling.BILINEAR)
    found = cv.Presentation(0, rounding=False, display=36)(image[None, ..., None], KEY)
    np.testing.assert_allclose(found[0, ..., 0], enlarged.reduce(3), atol=1e-5)


def test_the_search_goes_on_until_an_image_survives_a_screen_or_marks_it():
    board = np.indices((16, 16)).sum(axis=0) % 2 - 0.5

    def design(gain, display=None):
        def logits(x, sign):
            drive = gain * jnp.mean(x[..., 0] * board, axis=(1, 2)) - 8
            return sign * jnp.stack([drive, 0 * drive], axis=1)

        models = {
            str(s): cv.models.function(lambda x, s=s: logits(x, s), output="logits")
            for s in (1, -1)
        }
        space = cv.Pixels(16, 1, cv.Presentation(0, display=display))
        return cv.design(
            cv.Ensemble(models, cv.Categorical()), space, PAIR, retries=0, **QUICK
        ).scores

    assert design(250)["status"] == design(250, 40)["status"] == ["accepted"]
    faint = design(100)
    assert faint["status"] == ["fragile"]
    assert faint["screen_score"][0] < 0.85 < faint["score"][0]


def test_a_nan_restarts_one_stimulus_and_spoils_no_other(monkeypatch):
    """The model fails in a region where some stimuli of the set start."""

    def patchy(x):
        return 5 * x[:, :1] + 0 * jnp.sqrt(x[:, 1:] - 0.3)

    ensemble = cv.Ensemble({"patchy": patchy, "flat": lambda x: 0 * x[:, :1]}, cv.Gaussian(9.0))
    options = {"size": 12, "search": cv.Gradient(), "reference": np.full((8, 2), 0.5)}
    monkeypatch.setattr(cv.Box, "sample", lambda self, key, count: jnp.full((count, 2), 0.5))
    design = cv.design(ensemble, cv.Box([0, 0], [1, 1]), cv.ErrorBound(), **options, **QUICK)
    assert (design.stimuli[:, 0] == 1).all()
    assert design.stimuli[:, 1].min() > 0.3
    assert np.isfinite(design.history[0].figures).all()


@pytest.mark.parametrize(
    "space", [cv.Box([-1] * 3, [1] * 3), cv.Box([0] * 3, [2] * 3, periodic=True)]
)
def test_cma_finds_a_peak_of_a_black_box(space):
    def bump(x):
        return np.exp(np.cos(np.pi * (np.asarray(x) - [0.3, 0.1, 0.7])).sum(axis=1) - 3)

    ensemble = cv.Ensemble({"bump": bump, "flat": lambda x: 0 * x[:, 0]}, cv.Gaussian(1.0))
    design = cv.design(ensemble, space, cv.InformationGain(), size=2, search=cv.CMA(), **QUICK)
    np.testing.assert_allclose(design.stimuli, [[0.3, 0.1, 0.7]] * 2, atol=0.02)


@pytest.mark.parametrize("response", [cv.Geometry(3.0, 20), cv.Linear(3.0, 10)])
def test_designs_on_features_work_through_a_generator(response, monkeypatch):
    monkeypatch.setattr(cv.Ensemble, "batch", lambda self, shape: 4)
    design = cv.design(
        cv.Ensemble(MODELS, response),
        SPACES["jax"](),
        size=10,
        search=cv.Gradient(steps=30),
        precision=0.02,
    )
    assert 1 - design.recovery.accuracy < 0.3 * (1 - design.baseline.accuracy)


@pytest.mark.parametrize(
    ("generator", "options", "message"),
    [
        (lambda z: 2 * blobs(z) - 1, {}, r"from -0\.\d+ to 0\.\d+, but its range is 0 to 1"),
        (lambda z: 255 * blobs(z), {}, "Declare its black and white"),
        (blobs, {"range": (0, 255)}, "its range is 0 to 255"),
        (blobs, {"range": (-1, 1)}, "its range is -1 to 1"),
        (lambda z: blobs(z).transpose(0, 3, 1, 2), {}, 'Declare layout="CHW"'),
        (blobs, {"size": 32}, "are 16 x 16, but size is"),
        (lambda z: z, {}, "not an image for each"),
        (lambda z: blobs(z[:, :3]), {}, r"must take a batch of codes, each of shape \(24,\)"),
        (lambda z: jnp.log(blobs(z) - 0.5), {}, "NaN"),
        (lambda z: jnp.round(blobs(z)), {}, "has no gradient.*cv.CMA"),
    ],
)
def test_a_faulty_generator_is_caught_by_the_probe(generator, options, message):
    with pytest.raises(cv.InputError, match=message):
        cv.design(ENSEMBLE, cv.Latent(generator, 24, **options), PAIR)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": 0.1}, "needs images to start from"),
        ({"penalties": {"variaton": 1}}, "Did you mean 'variation'"),
        ({"penalties": {jnp.mean: 1}}, "one finite number for each stimulus"),
        ({"start": PHOTOS.astype(float)}, "from 0 to 1"),
    ],
)
def test_bad_starts_and_penalties_are_named(options, message):
    with pytest.raises(cv.InputError, match=message):
        cv.design(ENSEMBLE, cv.Pixels(), PAIR, **options)


def test_a_search_that_keeps_reaching_nan_ends_just_short_of_it():
    def cliff(x):
        return 5 * x + 0 * jnp.sqrt(0.99999 - x)

    ensemble = cv.Ensemble({"cliff": cliff, "flat": lambda x: 0 * x}, cv.Gaussian(9.0))
    design = cv.design(
        ensemble, cv.Box(0, 1), cv.ErrorBound(), size=8, search=cv.Gradient(), **QUICK
    )
    assert len(design) == 8
    assert design.stimuli.min() > 0.95


def test_a_bystanders_nan_costs_only_that_stimulus():
    def fussy(x):
        logits = np.asarray(MODELS["a"](x))
        both = (logits[:, 0] > logits[:, 1] + 1.5) & (
            np.asarray(MODELS["b"](x)) @ [1, -1, 0] < -1.5
        )
        return np.where(both[:, None], np.nan, -logits)

    ensemble = cv.Ensemble(
        MODELS | {"fussy": cv.models.black_box(fussy, output="logits")}, cv.Categorical()
    )
    space = cv.Latent(lambda z: 0.5 + jnp.tensordot(z, BASIS[:6], 1) / 9, 6, typical=False)
    design = cv.design(
        ensemble,
        space,
        PAIR,
        search=cv.CMA(steps=40),
        retries=0,
        reference=np.full((2, 16, 16, 1), 0.5),
        **QUICK,
    )
    assert design.scores["model_b"] == ["fussy", "fussy"]
    assert any("1 stimuli were left out" in note for note in design.notes)


def test_each_pair_of_models_takes_its_own_start():
    ensemble = cv.Ensemble(MODELS | {"c": lambda x: -MODELS["a"](x)}, cv.Categorical())
    starts = np.array([0.2, 0.5, 0.8])[:, None, None, None] * np.ones((16, 16, 3))
    options = {"start": starts, "within": 0.05, "retries": 0, "search": cv.Gradient(steps=3)}
    design = cv.design(ensemble, cv.Pixels(), PAIR, **options, **QUICK)
    np.testing.assert_allclose(design.stimuli.mean(axis=(1, 2, 3)), [0.2, 0.5, 0.8], atol=0.05)


@pytest.mark.parametrize(("luminance", "contrast"), [(0.5, 0.27), (0.2, 0.21), (0.1, 0.16)])
def test_the_highest_contrasts_are_reached(luminance, contrast):
    images = cv.Pixels(16, 1, cv.Presentation(luminance=luminance, contrast=contrast)).sample(
        KEY, 20
    )
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), luminance, atol=0.004)
    np.testing.assert_allclose(images.std(axis=(1, 2, 3)), contrast, atol=0.004)
