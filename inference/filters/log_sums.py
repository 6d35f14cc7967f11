"""Log-sum-exp over the last axis of finite log weights, with cheap custom derivatives."""

import jax
import jax.numpy as jnp
from jax import Array

from movezoo.models.parts.chains.base import NEVER

_LEAST = 1e-150


@jax.custom_jvp
def log_sum(x: Array) -> Array:
    top = x.max(axis=-1)
    return top + jnp.log(jnp.exp(x - top[..., None]).sum(axis=-1))


@log_sum.defjvp
def _log_sum_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    top = primals[0].max(axis=-1, keepdims=True)
    weights = jnp.exp(primals[0] - top)
    total = weights.sum(axis=-1, keepdims=True)
    return (top + jnp.log(total))[..., 0], (weights / total * tangents[0]).sum(axis=-1)


@jax.custom_jvp
def log_dot(x: Array, chances: Array) -> Array:
    """`log_sum(x + log(chances))`, without a logarithm for each chance."""
    return _log_dot_jvp((x, chances), (x, chances))[0]


@log_dot.defjvp
def _log_dot_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    x, chances = primals
    # Mask terms of negligible probability, or one of them could set the scale.
    x = jnp.where(chances > _LEAST, x, 2 * NEVER)
    top = jnp.maximum(x.max(axis=-1, keepdims=True), NEVER)
    weights = jnp.exp(x - top)
    total = jnp.maximum((weights * chances).sum(axis=-1), _LEAST)
    change = (weights * (chances * tangents[0] + tangents[1])).sum(axis=-1)
    return top[..., 0] + jnp.log(total), change / total
