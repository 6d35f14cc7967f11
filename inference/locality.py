"""Testing whether a model is local, so that its likelihood can be computed window by window."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.mcmc.complete_data import posterior_of
from movezoo.inference.optimise.objective import prior_box
from movezoo.inference.programs.program import interpreted
from movezoo.inference.target import Target
from movezoo.models.parts.data import Tracks

_STRETCH = 1021  # rows; a prime, so that a stretch is not a whole number of days


def is_local(target: Target) -> bool:
    """Whether rows that are cut out, moved and padded keep the log densities they had in place.

    They do not if the model holds its own per-row arrays, computes summaries of the data, counts
    rows from the start of the data, or reads across bursts. A model with observed sites that depend
    on no hidden state is never local, since those sites cannot be padded. Nor is one with conjugate
    sites, whose sampler takes all the rows at once.
    """
    structure = target.structure
    if not structure.hidden or structure.observed or structure.conjugates:
        return False
    opens, (centre, spread) = target.data.clock.opens, prior_box(target)
    point = centre + spread * np.random.default_rng(0).normal(0, 0.3, structure.free)
    whole = np.arange(len(opens))
    # Test on the end of one burst, entered part-way through, and the start of another.
    starts = np.flatnonzero(opens)
    late = whole[len(whole) * 47 // 89 :][:_STRETCH]
    early = whole[starts[(len(starts) - 1) // 3] :][:_STRETCH]
    rows = np.r_[late, np.full(8, -1), early, np.full(2 * _STRETCH - len(late) - len(early), -1)]
    part = target.take(rows)
    values = part.data.xy if isinstance(part.data, Tracks) else part.data.values
    values[rows < 0] = 1e6 * (-1) ** np.arange(np.sum(rows < 0))[:, None]  # to disturb any summary
    expected, _, expected_prior = _probe(target, point, whole)
    try:
        found, scored, prior = jax.device_get(_probe(part, point, rows))
    except Exception:  # the model ran on all the data, so an error means that it needs them all
        return False
    settled = 128 if structure.hidden.recursive else 16
    judged = (rows >= 0) & (np.arange(len(rows)) >= min(settled, len(late)))
    same = np.allclose(found[judged], np.asarray(expected)[rows[judged]], 1e-6, 1e-5)
    return bool(same and not scored[rows < 0].any() and np.isclose(prior, expected_prior, 1e-9))


@interpreted
def _probe(target: Target, point: Array, rows: Array) -> tuple[Array, Array, Array]:
    """Each row's log density under a sequence of every state, the scored rows, and the prior."""
    run = target.run(point)
    posterior = posterior_of(run)
    states = jnp.maximum(rows, 0) // 8 % posterior.states
    return posterior.terms(states), posterior.hidden.scored(), run.log_prior
