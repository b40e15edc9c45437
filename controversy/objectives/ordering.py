"""Designs for when no candidate is the true model (review, section 5.3)."""

import dataclasses
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.encoding.products import Kernels, SetKernels
from controversy.errors import InputError, require_count, require_number
from controversy.objectives.objective import Context, Objective, Scalar
from controversy.roster import Predictions, Roster
from controversy.rsa.comparators import LINEAR, transform
from controversy.rsa.matrices import outer
from controversy.statistic import Statistic, Sum, Then, summarise_all

Products = Float[Array, "model model"]


class Ordering(Objective):
    """The chance that the set orders two models as the whole reference does, when neither is true.

        U = mean over blends and pairs of Phi(the better model's lead on the set / its SD)

    The truth is a blend of the models, with weights from a flat Dirichlet distribution, plus a
    misfit that no blend explains. For `Gaussian` and `Geometry`.

    Args:
        misfit: The SD of what is left in the data, noise included: from a pilot, the residuals of
            the best blend. For `Gaussian` it is in units of the response's noise. For `Geometry` it
            is that of an RDM's entries, where their mean is 2.
        blends: How many are drawn.

    Example:
        >>> tables = np.random.default_rng(0).normal(size=(3, 100, 4))
        >>> ensemble = cv.Ensemble(dict(zip("abc", tables)), cv.Gaussian(1.0))
        >>> cv.design(ensemble, objective=cv.Ordering(), size=20).value > 0.8
        True
    """

    misfit: float = 1.0
    blends: int = 64
    weights: Array | None = eqx.field(default=None, repr=False)
    signs: Array | None = eqx.field(default=None, repr=False)

    label: ClassVar[str] = "chance of ordering a pair rightly"
    needs: ClassVar[tuple[str, ...]] = ("whitener or rdms",)
    simulates: ClassVar[bool] = False

    def __check_init__(self) -> None:
        require_number("misfit", self.misfit, 1e-6)
        require_count("blends", self.blends, most=4096)

    def split(self, context: Context) -> list[Objective]:
        response, roster, rng = context.response, context.roster, np.random.default_rng(0)
        rows = rng.permutation(len(context.tables[0]))[: 256 if hasattr(response, "rdms") else 8192]
        tables = [
            table[rows[: len(rows) // response.slots * response.slots]] for table in context.tables
        ]
        whole = summarise_all(self.statistic(response, roster), tables, response.slots)
        weights = jnp.asarray(rng.dirichlet(np.ones(len(roster.names)), self.blends), float)
        signs = jnp.sign(_leads(whole, weights, response, roster))
        return [dataclasses.replace(self, weights=weights, signs=signs)]

    def statistic(self, response: Any, roster: Roster) -> Statistic:
        if not hasattr(response, "rdms"):
            return Sum(eqx.Partial(_of_means, response, roster))
        members = len(roster.hypothesis)
        return Then(
            SetKernels(roster), eqx.Partial(_of_rdms, response, roster), lambda n: members**2 * n**2
        )

    def value(self, stats: Products, response: Any, roster: Roster, key: PRNGKeyArray) -> Scalar:
        if self.weights is None or self.signs is None:
            raise InputError("Ordering needs a reference, so it only works inside `design`.")
        leads = self.signs * _leads(stats, self.weights, response, roster) / self.misfit
        return jax.nn.sigmoid(1.702 * leads).mean()  # Within 0.01 of Phi, and much faster.

    def work(self, numbers: int, roster: Roster) -> int:
        return self.blends * numbers


def _of_means(response: Any, roster: Roster, predictions: Predictions) -> Array:
    means = jnp.einsum(
        "smc,mh->shc", response.parameters(predictions, roster), roster.scoring, precision="highest"
    )
    return outer(means - means.mean(axis=1, keepdims=True))


def _of_rdms(response: Any, roster: Roster, kernels: Kernels) -> Products:
    name = response.comparator if response.comparator in LINEAR else "pearson"
    rdms = jnp.matmul(roster.scoring.T, response.rdms(kernels.grams), precision="highest")
    return outer(transform(name, rdms)) / (2 if name.startswith("whitened") else 1)


def _leads(
    products: Products, weights: Array, response: Any, roster: Roster
) -> Float[Array, "blend pair"]:
    """Give the first model's lead over the second, in SDs of unit noise."""
    (a, b), own = np.nonzero(np.triu(roster.rivals)), jnp.diag(products)
    scale, offset = (
        (jax.lax.rsqrt(own + 1e-12), 0)
        if hasattr(response, "rdms")
        else (jnp.ones_like(own), own / 2)
    )
    scores = jnp.matmul(weights, products, precision="highest") * scale - offset
    apart = (own * scale**2)[a] + (own * scale**2)[b] - 2 * products[a, b] * scale[a] * scale[b]
    return (scores[:, a] - scores[:, b]) * jax.lax.rsqrt(jnp.maximum(apart, 1e-12))
