"""Independent streams of random numbers from one seed."""

import enum

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray


class Stream(enum.IntEnum):
    """What random numbers are for. No two purposes share any, so checks are never flattered."""

    PRIOR = enum.auto()
    REFERENCE = enum.auto()
    NOISE = enum.auto()
    START = enum.auto()
    SEARCH = enum.auto()
    CONFIRM = enum.auto()
    PRESENT = enum.auto()
    RECOVERY = enum.auto()
    BASELINE = enum.auto()


def rng_for(seed: int, stream: Stream, *indices: int) -> np.random.Generator:
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(stream, *map(int, indices)))
    )


def key_from(rng: np.random.Generator) -> PRNGKeyArray:
    bits = jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


def fold(key: PRNGKeyArray, *indices: ArrayLike) -> PRNGKeyArray:
    for index in indices:
        key = jax.random.fold_in(key, index)
    return key
