"""Which state is which."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.objective import Objective
from movezoo.inference.target import Target


@jax.jit
def _relabel(target: Target, point: Array, order: Array) -> Array:
    run = target.run(point)
    values = dict(run.values)
    for name, site in run.sites.items():
        for axis in site.state_axes:
            values[name] = jnp.take(values[name], order, axis=axis)
    return target.run(given=values).flatten(values)


def relabel(target: Target, point: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The point whose state k is this one's state `order[k]`."""
    return np.asarray(_relabel(target, point, order))


def interchangeable(objective: Objective, point: np.ndarray, order: np.ndarray) -> bool:
    """Whether this relabelling changes nothing. Priors and fixed values can tell states apart."""
    other = relabel(objective.target, point, order)
    return bool(np.isclose(objective(point)[0], objective(other)[0], rtol=1e-10, atol=1e-6))


@jax.jit
def _sizes(target: Target, point: Array) -> Array:
    hidden = target.run(point).hidden
    assert hidden
    site, _ = hidden.recursive or next(iter(hidden.streams.values()))
    if site.remembers:
        return jnp.broadcast_to(
            site.emission.size(target.data.scales.interval), hidden.chain.states
        )
    try:
        mean = site.emission.mean
    except NotImplementedError:
        return jnp.zeros(hidden.chain.states)
    batch = (*site.emission.batch_shape[:-1], hidden.chain.states)
    mean = jnp.broadcast_to(mean, batch + site.emission.event_shape)
    return mean.reshape(np.prod(batch[:-1], dtype=int), hidden.chain.states, -1)[..., 0].mean(
        axis=0
    )


def ordering(objective: Objective, point: np.ndarray) -> np.ndarray | None:
    """The order by a typical step's distance or the first column's mean, if the states allow it."""
    if objective.evidence.shape[1] < 2:
        return None
    order = np.argsort(np.asarray(_sizes(objective.target, point)), kind="stable")
    return order if interchangeable(objective, point, order) else None


def in_order(objective: Objective, point: np.ndarray) -> np.ndarray:
    """The point with its states in order."""
    order = ordering(objective, point)
    return point if order is None else relabel(objective.target, point, order)
