"""Non-negative weights for a few component RDMs."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

MOST_COMPONENTS = 10


def non_negative(
    products: Float[Array, "component component"], targets: Float[Array, "target component"]
) -> Float[Array, "target component"]:
    """Minimise w'Qw - 2 w'b over w >= 0 exactly, by solving for every subset of components."""
    count = len(products)
    subsets = np.indices((2,) * count).reshape(count, -1).T
    masks = subsets[:, :, None] * subsets[:, None]
    ridge = 1e-6 * jnp.diag(products) + 1e-20
    inverses = jnp.linalg.inv(masks * products + jnp.eye(count) * (ridge + 1 - masks)) * masks
    weights = jnp.einsum("sij,tj->tsi", inverses, targets, precision="highest")
    gains = jnp.where((weights >= 0).all(axis=2), jnp.sum(weights * targets[:, None], axis=2), -1)
    return weights[jnp.arange(len(targets)), gains.argmax(axis=1)]
