"""The reversible rescaling kernel: redraw a patch, stretch one run, or shuffle the runs' states."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr

from movezoo.inference.kernels.patches import Proposal, Propose, Spans, patchwise, pick
from movezoo.inference.kernels.posterior import IMPOSSIBLE, Posterior

MOVES = ("random", "stretch", "shuffle")


def random(posterior: Posterior, key: Array, states: Array, _: Spans, patches: Spans) -> Proposal:
    """Draw each patch afresh from the chain's prior, which the Hastings ratio then cancels."""
    law, clock, rows = posterior.law, posterior.clock, jnp.arange(len(states))
    pinned, keys = patches.begins & ~clock.opens, jax.random.split(key)

    def step(run: tuple[Array, Array], row: tuple[Array, ...]) -> tuple:
        (state, began), (t, first_hazard, begins, waiting, following) = run, row
        later_hazard = law.hazard(t[None], began[None, None])
        hazard = jnp.where(clock.opens[began], first_hazard, later_hazard).ravel()[state]
        ends = begins | (waiting < hazard)
        run = jnp.where(ends, following[state], state), jnp.where(ends, t, began)
        return run, run[0]

    odds = jnp.where(clock.opens[:, None, None], law.opening(rows)[:, None], law.destination(rows))
    following = jnp.argmax(odds + jax.random.gumbel(keys[0], odds[:, :1].shape), axis=-1)
    following = jnp.where(pinned[:, None], states[:, None], following)
    waiting = jax.random.exponential(keys[1], rows.shape)
    inputs = rows, law.first_hazard(rows), patches.begins, waiting, following
    new: Array = lax.scan(step, (rows[0], rows[0]), inputs)[1]

    # A patch that ends in another state is invalid. Restore it, so the next still starts at a
    # switch.
    unpins = patches.total((new != states) & jnp.roll(pinned, -1)) > 0
    new = jnp.where(unpins[patches.of], states, new)
    back, forth = (jnp.maximum(law.terms(z, clock), IMPOSSIBLE) for z in (states, new))
    return Proposal(new, patches.total(jnp.where(pinned, 0.0, back - forth)), _all(0, states))


def stretch(key: Array, states: Array, runs: Spans, patches: Spans) -> Proposal:
    """Scale one run's length by exp(z) and round. Later runs slide, and the last absorbs it."""
    keys, (first, k) = jax.random.split(key), runs.within(patches)
    which, size = jax.random.uniform(keys[0], (2, len(states)))
    run, spread = first + pick(which, k - 1), 0.01**size  # no one scale suits every length
    length = jnp.diff(runs.edges)
    old = length[run]
    new = jnp.round(old * jnp.exp(spread * jax.random.normal(keys[1], old.shape))).astype(int)
    sound = (k > 1) & (new > 0) & (new - old < length[first + k - 1])

    def log_chance(start: Array, end: Array) -> Array:
        low, high = (jnp.log((end + half) / start) / spread for half in (-0.5, 0.5))
        return jnp.log(ndtr(high) - ndtr(low))

    rows, patch = jnp.arange(len(states)), patches.of
    start, slide = runs.edges[run][patch], (new - old)[patch]
    source = jnp.clip(rows - slide, start, patches.edges[patch + 1] - 1)
    source = jnp.where(rows < start + new[patch], jnp.minimum(rows, start), source)
    log_hastings = jnp.where(sound, log_chance(new, old) - log_chance(old, new), -jnp.inf)
    return Proposal(states[source], log_hastings, _all(1, states))


def shuffle(
    posterior: Posterior, key: Array, states: Array, runs: Spans, patches: Spans
) -> Proposal:
    """Give another state to every run that touches no pin. It is symmetric if no two runs merge."""
    count, pinned = posterior.states, patches.begins & ~posterior.clock.opens
    loose = runs.total(pinned | jnp.roll(pinned, -1)) == 0
    turn = loose * jax.random.randint(key, states.shape, 1, count)
    new = (states + turn[runs.of]) % count
    merges = patches.total(runs.begins & ~patches.begins & (new == jnp.roll(new, 1))) > 0
    return Proposal(new, jnp.where(merges, -jnp.inf, 0.0), _all(2, states))


def _all(move: int, states: Array) -> Array:
    return jnp.full(states.shape, move)


def proposers(posterior: Posterior) -> list[Propose]:
    """The three moves, in the order of `MOVES`."""
    return [partial(random, posterior), stretch, partial(shuffle, posterior)]


rescaling = patchwise("rescaling", MOVES, proposers)
