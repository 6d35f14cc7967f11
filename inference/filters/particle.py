"""A particle filter over sequences of states, at one value of the parameters.

A particle holds its state, the row at which its run began, and any Kalman filter. It evaluates
every possible next state before it samples one, which is the locally optimal proposal.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from movezoo.inference.filters.kalman import restarts
from movezoo.inference.filters.resampling import LEAST_SHARE
from movezoo.inference.kernels.posterior import Posterior
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import Target
from movezoo.models.parts.chains.base import NEVER, log_leave
from movezoo.models.parts.emissions.kalman import Motion, start


@compiled(static=("count",))
def filtered(target: Target, point: Array, seed: Array, count: int) -> tuple[Array, Array]:
    """The log of an unbiased estimate of the likelihood, and the (row,) states of one particle."""
    run = target.run(point)
    assert run.hidden
    total, states = particle_pass(
        Posterior(run.hidden, target.cutoffs), jax.random.key(seed), count
    )
    return total + run.plain_log_likelihood(), states


def particle_pass(posterior: Posterior, key: Array, count: int) -> tuple[Array, Array]:
    """Filter `count` particles. Returns the log likelihood estimate and one (row,) sequence."""
    law, (step, opens), stream = posterior.law, posterior.clock, posterior.hidden.recursive
    each, options, kalman_states = jnp.arange(count), jnp.arange(posterior.states), None
    even = jnp.full(count, 1 / count)
    if stream:
        emission = stream.site.emission
        motion = emission.process(posterior.states).motion(step)
        moves, restart = (
            emission.moves(stream.value, stream.site.clock),
            restarts(stream.site, opens),
        )

        def motion_at(t: Array) -> Motion:
            shape = count, posterior.states
            return jax.tree.map(lambda x: jnp.broadcast_to(x[:, t % x.shape[1]], shape), motion)

        kalman_states = jax.tree.map(lambda x: x[..., 0], start(motion_at(each[0])))

    def row(carry: tuple, t: Array) -> tuple:
        weight, state, began, kalman_states = carry
        uniform = jax.random.uniform(jax.random.fold_in(key, t), (count + 1,))
        hazard = jnp.broadcast_to(law.hazard(t[None], began[None])[0], (count, len(options)))
        hazard = jnp.where(opens[began, None], law.first_hazard(t[None]), hazard)[each, state, None]
        stays = state[:, None] == options
        ways = jnp.where(stays, -hazard, log_leave(hazard) + law.destination(t[None])[0, state])
        ways = jnp.where(opens[t], law.opening(t[None]), ways) + posterior.scores[t]
        if stream:
            now, afresh = motion_at(t), restart[t] | (~stays & (not posterior.carries))
            kalman_states = jax.tree.map(lambda x: x[..., None], kalman_states)
            kalman_states = stream.site.emission.entering(kalman_states, now, ~stays, afresh)
            kalman_states, scores, _ = kalman_states.update(now, moves[t])
            ways += jnp.where(opens[t] & emission.anchored, 0.0, scores)
        ways = jnp.nan_to_num(ways, nan=NEVER).clip(NEVER) + jnp.log(weight)[:, None]
        below = jnp.cumsum(jnp.exp(ways - ways.max()), axis=1)
        total = below[:, -1].sum()
        weight = below[:, -1] / total

        def resampled() -> tuple[Array, Array]:
            places = (each + uniform[-1]) / count
            return jnp.searchsorted(jnp.cumsum(weight)[:-1], places, "right"), even

        few = 1 / (weight**2).sum() < LEAST_SHARE * count
        parent, weight = lax.cond(few, resampled, lambda: (each.astype(jnp.int32), weight))
        new = (below[parent, :-1] <= uniform[:-1, None] * below[parent, -1:]).sum(axis=1)
        began = jnp.where(opens[t] | (new != state[parent]), t, began[parent])
        kalman_states = jax.tree.map(lambda x: x[..., parent, new], kalman_states)
        term = ways.max() + jnp.log(total)
        return (weight, new, began, kalman_states), (term, parent, new.astype(jnp.int8))

    first = even, 0 * each, 0 * each, kalman_states
    scanned: tuple = lax.scan(row, first, jnp.arange(len(step)))
    (weight, *_), (terms, parents, states) = scanned
    last = jax.random.choice(jax.random.fold_in(key, len(step)), count, p=weight).astype(jnp.int32)

    def back(particle: Array, t: Array) -> tuple[Array, Array]:
        return parents[t, particle], states[t, particle]

    return terms.sum(), lax.scan(back, last, jnp.arange(len(step)), reverse=True)[1]
