"""Rounds of controversial stimuli beside rounds of random ones, with networks fitted end to end.

A teacher network with one activation gives noisy responses. Three students, one for each
activation, are fitted to 60 natural stimuli and then to three rounds of 10. The figure is the
teacher's activation's lead over the best other, in nats, on rounds that the fits had not seen.
"""

import tempfile

import jax.numpy as jnp
import numpy as np
from flax import nnx

import controversy as cv

ACTIVATIONS = {"relu": nnx.relu, "tanh": jnp.tanh, "sine": jnp.sin}
NOISE, TEACHERS = 0.2, 9


def network(name: str, width: int, seed: int) -> nnx.Module:
    rngs = nnx.Rngs(seed)
    return nnx.Sequential(
        nnx.Linear(3, width, rngs=rngs), ACTIVATIONS[name], nnx.Linear(width, 4, rngs=rngs)
    )


STUDENTS = {name: cv.Trainable(network(name, 8, 0), steps=1000) for name in ACTIVATIONS}


def lead(seed: int, controversial: bool) -> float:
    rng, truth = np.random.default_rng(seed), list(ACTIVATIONS)[seed % 3]
    bank = rng.normal(size=(1000, 3)).astype(np.float32)
    responses = np.asarray(network(truth, 4, seed + 1)(bank)) + NOISE * rng.normal(size=(1000, 4))
    with tempfile.TemporaryDirectory() as folder:
        rounds = cv.Rounds(folder, STUDENTS, cv.Gaussian(NOISE), cv.Bank(bank))
        rounds.tell(responses[:60], stimuli=np.arange(60))
        for rows in np.arange(60, 90).reshape(3, 10):
            if controversial:
                rows = np.load(rounds.ask(10, cv.ErrorBound(), precision=0.5) / "stimuli.npy")
            rounds.tell(responses[rows], stimuli=None if controversial else rows)
        scores = {name: 120 * own.score for name, own in rounds.compare().models.items()}
    return scores.pop(truth) - max(scores.values())


if __name__ == "__main__":
    for controversial in (True, False):
        leads = np.array([lead(seed, controversial) for seed in range(TEACHERS)])
        kind = "controversial" if controversial else "random"
        print(
            f"{kind}: right {np.sum(leads > 0)} of {TEACHERS}, median lead {np.median(leads):.1f}",
            leads.round(1),
        )
