"""Inner products between stimuli in each member's features, and a set's Gram matrices."""

import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from controversy.roster import Predictions, Roster
from controversy.statistic import Trials, Weights

Grams = Float[Array, "member stimulus stimulus"]


class Patterns(eqx.Module):
    """Some stimuli as each member sees them.

    Attributes:
        features: For each member, `[row, feature]`. Widths differ.
        signed: The same times their signs, for members that have any.
        norms: Each row's product with itself.
        means: The expected responses, where pilot data give any.
        table: Every product, where the rows are few enough. It replaces the features.
        running: During a sweep, a statistic's running totals for each row.
    """

    features: list[Array]
    signed: list[Array | None]
    norms: Float[Array, "row member"]
    means: Float[Array, "row member channel"] | None = None
    table: Float[Array, "row member row"] | None = None
    running: Any = None

    def products(self, first: Any, second: Any) -> Float[Array, "member first ..."]:
        """Multiply some rows with some others, or with a single one."""
        if self.table is not None:
            return jnp.swapaxes(self.table[first], 0, 1)[:, :, second]
        each = [
            jnp.inner((own if signed is None else signed)[first], own[second], precision="highest")
            for own, signed in zip(self.features, self.signed, strict=True)
        ]
        return jnp.stack(each)

    def paired(self, first: Array, second: Array) -> Float[Array, "... member"]:
        """Multiply each of some rows with its own partner."""
        if self.table is not None:
            return self.table[first, :, second]
        each = [
            jnp.sum((own if signed is None else signed)[first] * own[second], axis=-1)
            for own, signed in zip(self.features, self.signed, strict=True)
        ]
        return jnp.stack(each, axis=-1)

    def tabulated(self) -> Self:
        table = jnp.swapaxes(self.products(slice(None), slice(None)), 0, 1)
        return dataclasses.replace(self, features=[], signed=[], table=table)


class OverPatterns(eqx.Module):
    """What statistics of inner products share."""

    roster: Roster

    def rows(self, predictions: Predictions) -> Patterns:
        features, signed, norms, means = [], [], [], []
        for source, prediction in zip(self.roster.sources, predictions, strict=True):
            signs = getattr(source.view, "signs", None)
            for member in jnp.unstack(source.expand(prediction).astype(float), axis=1):
                own = member if source.view is None else source.view(member)
                features.append(own)
                signed.append(None if signs is None else own * signs)
                norms.append(jnp.sum(own**2 * (1 if signs is None else signs), axis=1))
                if hasattr(source.view, "mean"):
                    means.append(source.view.mean(member))
        return Patterns(
            features, signed, jnp.stack(norms, 1), jnp.stack(means, 1) if means else None
        )

    def pooled(self, rows: Patterns) -> Patterns:
        return rows.tabulated()

    @property
    def members(self) -> int:
        return len(self.roster.hypothesis)


class Kernels(NamedTuple):
    """A set's Gram matrices and expected responses. An empty place holds zeros."""

    grams: Grams
    means: Float[Array, "member stimulus channel"] | None


class SetKernels(OverPatterns):
    """The statistic that holds `Kernels`. A swap changes one row and one column."""

    def summarise(self, rows: Patterns, trials: Trials, weights: Weights) -> Kernels:
        return _masked(rows, rows.products(trials.ravel(), trials.ravel()), trials, weights)

    def swap(
        self, rows: Patterns, trials: Trials, weights: Weights, place: Any, row: Array
    ) -> Kernels:
        chosen = trials.ravel()
        here = jnp.arange(len(chosen)) == place[0] * trials.shape[1] + place[1]
        new = jnp.where(here, rows.norms[row][:, None], rows.products(chosen, row))
        grams = jnp.where(here, new[:, :, None], rows.products(chosen, chosen))
        grams = jnp.where(here[:, None], new[:, None], grams)
        return _masked(rows, grams, trials.at[place].set(row), weights)

    def work(self, stimuli: int) -> float:
        return self.members * stimuli**2


def _masked(rows: Patterns, grams: Grams, trials: Trials, weights: Weights) -> Kernels:
    present = jnp.repeat(weights, trials.shape[1])[:, None]
    means = None if rows.means is None else jnp.swapaxes(rows.means[trials.ravel()], 0, 1) * present
    return Kernels(grams * present * present.T, means)


class Bordered(NamedTuple):
    """The Gram matrices of a set with one more stimulus, as [[base, edge], [edge', corner]]."""

    base: Grams
    edge: Float[Array, "member stimulus"]
    corner: Float[Array, " member"]


def border(
    rows: Patterns, chosen: Int[Array, " stimulus"], others: Weights, row: Array, centre: bool
) -> Bordered:
    """Add `row` to the chosen rows whose weight in `others` is 1.

    With `centre`, the base is centred on those n rows alone, and the new one enters as
    sqrt(n / (n + 1)) times its offset from their mean. The result is the whole set's centred Gram
    matrix in rotated axes, and its base does not depend on the new row.
    """
    base, edge, corner = rows.products(chosen, chosen), rows.products(chosen, row), rows.norms[row]
    if centre:
        shares = others / jnp.maximum(others.sum(), 1)
        to_mean = jnp.sum(base * shares, axis=2)
        of_mean, new = jnp.sum(to_mean * shares, axis=1), jnp.sum(edge * shares, axis=1)
        shrink = others.sum() / (others.sum() + 1)
        base = base - to_mean[:, :, None] - to_mean[:, None] + of_mean[:, None, None]
        edge = (edge - to_mean - (new - of_mean)[:, None]) * jnp.sqrt(shrink)
        corner = (corner - 2 * new + of_mean) * shrink
    return Bordered(base * others * others[:, None], edge * others, corner)
