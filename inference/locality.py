"""Whether a model can be given its data in parts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.mcmc.complete_data import posterior_of
from movezoo.inference.optimise.objective import prior_box
from movezoo.inference.target import Target
from movezoo.models.parts.data import Tracks

_STRETCH = 1021  # a prime, so no whole number of days


def is_local(target: Target) -> bool:
    """Whether a stretch of rows, moved and padded, scores as it does within the whole.

    It does not if the model holds arrays of its own for the rows, measures the data, counts from
    their start or reads across bursts. Sites that depend on no hidden state cannot be padded.
    """
    structure = target.structure
    if not structure.hidden or structure.observed:
        return False
    opens, (centre, spread) = target.data.clock.opens, prior_box(target)
    point = centre + spread * np.random.default_rng(0).normal(0, 0.3, structure.free)
    whole = np.arange(len(opens))
    # The end of one burst, which is entered part-way, and the start of another.
    starts = np.flatnonzero(opens)
    late = whole[len(whole) * 47 // 89 :][:_STRETCH]
    early = whole[starts[(len(starts) - 1) // 3] :][:_STRETCH]
    rows = np.r_[late, np.full(8, -1), early, np.full(2 * _STRETCH - len(late) - len(early), -1)]
    part = target.take(rows)
    values = part.data.xy if isinstance(part.data, Tracks) else part.data.values
    values[rows < 0] = 1e6 * (-1) ** np.arange(np.sum(rows < 0))[:, None]  # to upset any measure
    expected, _, expected_prior = _probe(target, point, whole)
    try:
        found, scored, prior = jax.device_get(_probe(part, point, rows))
    except Exception:  # the model ran on the whole, so this is its way of refusing a part
        return False
    settled = 128 if structure.hidden.recursive else 16
    judged = (rows >= 0) & (np.arange(len(rows)) >= min(settled, len(late)))
    same = np.allclose(found[judged], np.asarray(expected)[rows[judged]], 1e-6, 1e-5)
    return bool(same and not scored[rows < 0].any() and np.isclose(prior, expected_prior, 1e-9))


@jax.jit
def _probe(target: Target, point: Array, rows: Array) -> tuple[Array, Array, Array]:
    """Each row's term under a sequence that visits every state, which are scored, and the prior."""
    run = target.run(point)
    posterior = posterior_of(run)
    states = jnp.maximum(rows, 0) // 8 % posterior.states
    return posterior.terms(states), posterior.hidden.scored(), run.log_prior
