"""Joining a translator, some components' features and a generator."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from controversy.errors import InputError
from controversy.models.ensemble import Ensemble
from controversy.models.image_input import ImageInput
from controversy.models.model import Model, black_box
from controversy.models.probe import probe
from controversy.problem.setup import framed
from controversy.reconstruction.columns import as_rows, unit
from controversy.reconstruction.held_out import fitted
from controversy.reconstruction.ridge import Ridge
from controversy.responses.gaussian import Gaussian
from controversy.spaces.bank import Rows

Features = Mapping[str, np.ndarray]
Captions = Sequence[str | Sequence[str]] | None


def encoded(model: Any, stimuli: Any) -> np.ndarray:
    ensemble = Ensemble({"for features": model}, Gaussian(1.0))
    rows = Rows(framed(stimuli, *ensemble.frame))
    return probe(ensemble, rows[:2]).tabulate(rows)[0].reshape(len(rows), -1)


@dataclasses.dataclass(frozen=True)
class over_captions:
    """A component whose features are a text model's, averaged over each image's captions."""

    model: Any

    def __call__(self, captions: Captions) -> np.ndarray:
        each = [[own] if isinstance(own, str) else list(own) for own in captions or ()]
        if not each or not all(each):
            raise InputError("This pipeline has a text component, so every image needs a caption.")
        sizes = np.array(list(map(len, each)))
        rows = encoded(self.model, [one for own in each for one in own])
        return np.add.reduceat(rows, np.cumsum(sizes) - sizes) / sizes[:, None]


class Pipeline:
    """From brain data to images.

    Args:
        generator: `Inversion`, `TwoStage`, `Retrieval`, or any object with `components`
            (encoders by name) that turns some of their features and a seed into images, 0 to 1.
        translator: By default `Ridge()`. Any scikit-learn regressor will do. Each component gets
            its own copy.
        rescale: Whether predictions, which regression shrinks, are stretched about the training
            mean to the training features' spread.
    """

    def __init__(self, generator: Any, translator: Any = None, rescale: bool = True):
        if not (callable(generator) and hasattr(generator, "components")):
            raise InputError(f"{generator!r} is no generator. Use one such as Inversion(encoders).")
        self.generator, self.rescale = generator, rescale
        self.translator = Ridge() if translator is None else translator

    def pictures(self, images: Any) -> Any:
        """Give images in the generator's own frame, if it has one."""
        size, channels = getattr(self.generator, "frame", (None, None))
        if hasattr(images, "framed") or size is None:
            return framed(images, size, channels)
        own = Rows(images)[:]
        return np.asarray(ImageInput(size, channels)(own[..., None] if own.ndim == 3 else own))

    def encode(self, images: Any, captions: Captions = None) -> dict[str, np.ndarray]:
        """Give each component's true features."""
        images = self.pictures(images)
        if captions is not None and len(captions) != len(images):
            raise InputError(f"There are {len(images)} images, but captions for {len(captions)}.")
        return {
            name: own(captions) if isinstance(own, over_captions) else encoded(own, images)
            for name, own in self.generator.components.items()
        }

    def fit(self, brain: Any, images: Any, captions: Captions = None) -> Self:
        self.features_, brain = self.encode(images, captions), as_rows(brain, "The brain data")
        self._translators = {
            k: fitted(self.translator, brain, v) for k, v in self.features_.items()
        }
        if hasattr(self.generator, "fitted"):
            self.generator = self.generator.fitted(self.features_, self.pictures(images))
        return self

    def translate(self, brain: Any) -> dict[str, np.ndarray]:
        if not hasattr(self, "features_"):
            raise InputError("Fit the pipeline first: pipeline.fit(brain, images).")
        return {
            name: own(as_rows(brain, "The brain data")) for name, own in self._translators.items()
        }

    def generate(self, predicted: Features, seed: int = 0) -> np.ndarray:
        """Make images from translated features."""
        return self.generator({k: self._stretched(k, v) for k, v in predicted.items()}, seed)

    def __call__(self, brain: Any, seed: int = 0) -> np.ndarray:
        return self.generate(self.translate(brain), seed)

    def model(self, judge: Any = None) -> Model:
        """Give the pipeline as a model: from an image to its reconstruction, had translation been
        perfect, in pixels or in a judge's features."""

        def recovered(images: np.ndarray) -> np.ndarray:
            made = self.generator(self.encode(images), 0)
            return made.reshape(len(made), -1) if judge is None else encoded(judge, made)

        return black_box(recovered)

    def _stretched(self, name: str, predicted: np.ndarray) -> np.ndarray:
        mean, spread = self.features_[name].mean(axis=0), self.features_[name].var(axis=0).mean()
        own = np.mean((predicted - mean) ** 2)
        return (
            mean + (predicted - mean) * (spread / own) ** 0.5 if self.rescale and own else predicted
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Retrieval:
    """The generator that every other must beat: it gives the nearest training image.

    Args:
        components: Encoders by name. Nearness is the sum of their correlations.
    """

    components: Mapping[str, Any]
    features: Features | None = dataclasses.field(default=None, repr=False)
    images: Any = dataclasses.field(default=None, repr=False)

    def fitted(self, features: Features, images: Any) -> Self:
        return dataclasses.replace(self, features=features, images=images)

    def __call__(self, features: Features, seed: int) -> np.ndarray:
        if self.features is None:
            raise InputError("Retrieval needs training images. Fit its pipeline first.")
        nearness = sum(correlations(own, self.features[name]) for name, own in features.items())
        return Rows(self.images)[np.argmax(nearness, axis=1)]


def correlations(rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Correlate with each training row, after centring both by the training mean."""
    a, b = (own - training.mean(axis=0) for own in (rows, training))
    return unit(a - a.mean(axis=1, keepdims=True)) @ unit(b - b.mean(axis=1, keepdims=True)).T
