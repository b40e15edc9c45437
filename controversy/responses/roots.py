"""Square roots of covariance matrices that may be singular."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def cholesky(gram: Array, variance: ArrayLike) -> Array:
    """Factor a Gram matrix plus white noise, which is raised to where rounding cannot beat it."""
    floor = 1e-6 * jnp.trace(jax.lax.stop_gradient(gram), axis1=-2, axis2=-1) + 1e-30
    added = jnp.maximum(variance, floor)[..., None, None] * jnp.eye(gram.shape[-1])
    return jnp.linalg.cholesky(gram + added)


def log_determinant(factor: Array) -> Array:
    """Give that of the matrix whose Cholesky factor this is."""
    return 2 * jnp.log(jnp.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)


def inverse_factor(factor: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(factor.shape[-1]), factor.shape)
    return jax.scipy.linalg.solve_triangular(factor, identity, lower=True)


def inverse(factor: Array) -> Array:
    """Invert the matrix whose Cholesky factor this is."""
    half = inverse_factor(factor)
    return jnp.matmul(jnp.swapaxes(half, -1, -2), half, precision="highest")


@jax.custom_jvp
def square_root(matrix: Array) -> Array:
    """Give the symmetric root of a matrix that may be singular, with a finite derivative."""
    roots, vectors = _spectrum(matrix)
    return jnp.matmul(vectors * roots, vectors.T, precision="highest")


@square_root.defjvp
def _square_root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    roots, vectors = _spectrum(primals[0])
    sums = roots[:, None] + roots
    with jax.default_matmul_precision("highest"):
        change = (vectors.T @ tangents[0] @ vectors) * jnp.where(sums > 0, 1 / sums, 0)
        return (vectors * roots) @ vectors.T, vectors @ change @ vectors.T


def _spectrum(matrix: Array) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(matrix)
    return jnp.sqrt(jnp.where(values > 1e-6 * values[-1], values, 0)), vectors
