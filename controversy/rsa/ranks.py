"""Rank correlations between many RDMs at once, in NumPy."""

import numpy as np
from jaxtyping import ArrayLike, Float, Int

RANKED = ("spearman", "rho_a", "tau_a")


def rank_scores(
    name: str, rounded: bool, data: ArrayLike, models: ArrayLike
) -> Float[np.ndarray, "data model"]:
    models = np.asarray(models)
    count = models.shape[1]
    # Far below the usual gap between entries, so that ties do not run together.
    tolerance = min(2e-5, 0.02 / count) if rounded else 0.0
    first, second = _doubled_ranks(np.asarray(data), 0.0), _doubled_ranks(models, tolerance)
    if name == "tau_a":
        leads = [_discordant(own, 2 * count - first) - _discordant(own, first) for own in second]
        return (np.transpose(leads) / max(count * (count - 1) / 2, 1)).astype(np.float32)
    a, b = first - (count - 1.0), second - (count - 1.0)
    if name == "rho_a":
        return (a @ b.T * 3 / max(count**3 - count, 1)).astype(np.float32)
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return (a @ b.T / np.maximum(lengths, 1e-30)).astype(np.float32)


def _doubled_ranks(values: np.ndarray, tolerance: float) -> Int[np.ndarray, "rdm pair"]:
    """Give each entry the first place of its tie plus the last, counting from 0."""
    order = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    steps = np.diff(ordered) > tolerance * np.abs(ordered).max(axis=1, keepdims=True)
    places, last = np.arange(values.shape[1]), values.shape[1] - 1
    starts = np.maximum.accumulate(np.pad(steps, ((0, 0), (1, 0))) * places, axis=1)
    from_end = np.maximum.accumulate(np.pad(steps[:, ::-1], ((0, 0), (1, 0))) * places, axis=1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, starts + last - from_end[:, ::-1], axis=1)
    return ranks


def _discordant(model: np.ndarray, data: np.ndarray) -> Int[np.ndarray, " data"]:
    """Count the pairs that two rankings order in opposite ways, as a merge sort does."""
    bits = (2 * len(model)).bit_length()
    ordered = (np.sort(model << bits | data, axis=1) & (2**bits - 1)).astype(np.int32)
    padded = 2 ** (len(model) - 1).bit_length()
    ordered = np.pad(ordered, ((0, 0), (0, padded - len(model))), constant_values=2**bits)
    total = np.zeros(len(data), np.int64)
    for level in range(padded.bit_length() - 1):
        half = 2**level
        places = np.arange(2 * half, dtype=np.int32)
        # The lowest bit marks the later half. Each place that one of those moves up is a pair.
        merged = np.sort(2 * ordered.reshape(len(data), -1, 2 * half) + (places >= half), axis=2)
        total += places[half:].sum() * merged.shape[1] - ((merged & 1) * places).sum(axis=(1, 2))
    return total
