"""Missing data: the marginal density of the values that are present, where NaN marks the rest."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import (
    CategoricalLogits,
    CategoricalProbs,
    Distribution,
    ExpandedDistribution,
    Independent,
    MultivariateNormal,
)


def _unexpanded(part: Distribution) -> Distribution:
    return _unexpanded(part.base_dist) if isinstance(part, ExpandedDistribution) else part


def is_categorical(part: Distribution) -> bool:
    return isinstance(_unexpanded(part), CategoricalProbs | CategoricalLogits)


def has_marginals(part: Distribution) -> bool:
    """Whether an observation of several columns can be scored with some of them missing."""
    return isinstance(_unexpanded(part), Independent | MultivariateNormal)


def log_prob_of_present(part: Distribution, value: Array) -> Array:
    """`part.log_prob`, with missing values integrated out.

    Unless the distribution `has_marginals`, an observation that lacks any column adds nothing.
    """
    value = jnp.asarray(value)
    if not (value.size and jnp.issubdtype(value.dtype, jnp.floating)):
        return part.log_prob(value)
    shape = jnp.broadcast_shapes(part.batch_shape, value.shape[: value.ndim - part.event_dim])
    part, missing = _unexpanded(part), jnp.isnan(value)
    if isinstance(part, Independent):
        terms = log_prob_of_present(part.base_dist, value)
        terms = terms.sum(axis=tuple(range(-part.reinterpreted_batch_ndims, 0)))
    elif isinstance(part, MultivariateNormal):
        terms = _normal_marginals(part, value)
    elif is_categorical(part):  # which index by their value
        level = jnp.where(missing, 0, value)
        count = part.support.upper_bound + 1
        valid = (level % 1 == 0) & (level >= 0) & (level < count)
        terms = part.log_prob(jnp.where(valid, level, 0).astype(int))
        terms = jnp.where(missing, 0.0, jnp.where(valid, terms, -jnp.inf))
    else:
        # Substitute a value in the support, so that neither the term nor its gradient is NaN.
        event = tuple(range(-part.event_dim, 0))
        lacking = missing.any(axis=event, keepdims=True)
        terms = part.log_prob(jnp.where(lacking, _stand_in(part, value, lacking), value))
        terms = jnp.where(missing.any(axis=event), 0.0, terms)
    return jnp.broadcast_to(terms, shape)


def _stand_in(part: Distribution, value: Array, lacking: Array) -> Array:
    try:
        return lax.stop_gradient(part.support.feasible_like(jnp.zeros_like(value)))
    except (AttributeError, NotImplementedError):  # a user's distribution need declare no support
        first = jnp.argmin(lacking.reshape(len(value), -1).any(axis=1)) if value.ndim else ()
        return value[first]


def _normal_marginals(part: MultivariateNormal, value: Array) -> Array:
    present = ~jnp.isnan(value)
    miss = jnp.where(present, jnp.nan_to_num(value) - part.mean, 0.0)
    whole = jnp.where(present.all(axis=-1), part.log_prob(jnp.nan_to_num(value)), 0.0)
    partial = present.any(axis=-1) & ~present.all(axis=-1)
    if not whole.ndim:
        return jnp.where(partial, _normal_marginal(part.covariance_matrix, miss, present), whole)

    def row(index: Array) -> Array:
        def own(x: Array, event: int) -> Array:
            return x[jnp.minimum(index, len(x) - 1)] if x.ndim - event == whole.ndim else x

        def marginal() -> Array:
            root = own(part.scale_tril, 2)
            found = _normal_marginal(root @ root.mT, own(miss, 1), own(present, 1))
            return jnp.where(own(partial, 0), found, whole[index])

        return lax.cond(own(partial, 0).any(), marginal, lambda: whole[index])

    # A partly missing row needs its own Cholesky factorisation, so skip that for the other rows.
    return lax.cond(partial.any(), lambda: lax.map(row, jnp.arange(len(whole))), lambda: whole)


def _normal_marginal(covariance: Array, miss: Array, present: Array) -> Array:
    """A missing column becomes an independent standard normal at 0, whose constant is left out."""
    both = present[..., None] & present[..., None, :]
    covariance = jnp.where(both, covariance, jnp.eye(miss.shape[-1]))
    root = jnp.linalg.cholesky(jnp.broadcast_to(covariance, (*miss.shape, miss.shape[-1])))
    z = solve_triangular(root, miss[..., None], lower=True)[..., 0]
    log_root = jnp.log(jnp.diagonal(root, axis1=-2, axis2=-1))
    return -(log_root + (z**2 + present * jnp.log(2 * jnp.pi)) / 2).sum(axis=-1)
