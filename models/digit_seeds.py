"""Small Flax networks for scikit-learn's digits, each trained from several seeds. No download.

controversy select models/digit_seeds.py:ensemble --images models/digit_seeds.py:digits --size 12
"""

from collections.abc import Callable, Sequence

import jax
import numpy as np
import optax
from flax import linen
from sklearn.datasets import load_digits

import controversy as cv


class Trunk(linen.Module):
    depth: int
    activation: Callable

    @linen.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        hidden = images.reshape(len(images), -1)
        for _ in range(self.depth):
            hidden = self.activation(linen.Dense(32)(hidden))
        return hidden


class Classifier(linen.Module):
    depth: int
    activation: Callable

    @linen.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        return linen.Dense(10)(Trunk(self.depth, self.activation, name="hidden")(images))


ARCHITECTURES = {
    "shallow relu": Classifier(1, linen.relu),
    "shallow tanh": Classifier(1, linen.tanh),
    "deep relu": Classifier(3, linen.relu),
    "deep tanh": Classifier(3, linen.tanh),
}


def digits() -> np.ndarray:
    """Give the digits that no network is trained on."""
    return (load_digits().images[1::2, :, :, None] / 16).astype(np.float32)


def trained(network: Classifier, seeds: Sequence[int]) -> list[cv.models.Model]:
    """Give the last hidden layer of the network as trained from each seed."""
    images, labels = (own[::2] for own in load_digits(return_X_y=True))
    optimiser = optax.adam(0.01)

    def loss(variables: dict) -> jax.Array:
        logits = network.apply(variables, images / 16)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(_: int, state: tuple) -> tuple:
        changes, memory = optimiser.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], changes), memory

    @jax.jit
    def train(seed: int) -> dict:
        variables = network.init(jax.random.key(seed), images[:1])
        return jax.lax.fori_loop(0, 200, step, (variables, optimiser.init(variables)))[0]

    declared = cv.models.ImageInput(8, channels=1)
    models = (cv.models.flax(network, train(seed), input=declared) for seed in seeds)
    return [cv.models.encoder(model, "hidden") for model in models]


def ensemble() -> cv.Ensemble:
    """Give four architectures from six seeds each, of which two are held out."""
    models = {
        name: cv.Instances(*trained(network, range(6 * index, 6 * index + 6)))
        for index, (name, network) in enumerate(ARCHITECTURES.items())
    }
    return cv.Ensemble(models, cv.Geometry())
