"""Weighted RSA: a hypothesis is any non-negative sum of its layers' RDMs."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from controversy.encoding.products import Grams
from controversy.errors import InputError
from controversy.roster import Roster
from controversy.rsa.comparators import unit
from controversy.rsa.weights import MOST_COMPONENTS, non_negative


def mixture(grams: Grams, roster: Roster, member: Array, key: PRNGKeyArray) -> Array:
    """Mix the layers of a member's own instance, with weights drawn uniformly from the simplex."""
    sources = [source for source in roster.sources for _ in range(source.members)]
    groups = [(s.hypothesis, s.generates, s.layer) for s in sources]
    instances = [(*own[:2], groups[:i].count(own)) for i, own in enumerate(groups)]
    siblings = np.array([[a == b for b in instances] for a in instances])
    weights = jax.random.exponential(key, (len(sources),)) * jnp.asarray(siblings)[member]
    return jnp.tensordot(weights / weights.sum(), grams, 1, precision="highest")


def scores(
    comparator: str,
    halves: Sequence[Float[Array, "draw pair"]],
    rdms: Float[Array, "member pair"],
    shares: Float[Array, "member candidate"],
    roster: Roster,
) -> Float[Array, "draw hypothesis"]:
    """Fit weights to the RDM of each half of the channels, and score them on the other half."""
    if (most := np.bincount(roster.owners).max()) > MOST_COMPONENTS:
        raise InputError(f"Weighted RSA takes up to {MOST_COMPONENTS} layers a model, not {most}.")
    each = []
    with jax.default_matmul_precision("highest"):
        layers = shares.T @ unit(comparator, rdms)
        fits = jnp.stack([unit(comparator, half) @ layers.T for half in halves])
        for hypothesis in range(len(roster.names)):
            own = roster.owners == hypothesis
            products, targets = layers[own] @ layers[own].T, fits[:, :, own]
            weights = jax.vmap(non_negative, (None, 0))(products, targets)
            lengths = jnp.sqrt(jnp.sum(weights @ products * weights, axis=2) + 1e-20)
            each.append(jnp.mean(jnp.sum(weights * targets[::-1], axis=2) / lengths, axis=0))
    return jnp.stack(each, axis=1)
