"""One sweep of blocked Gibbs sampling: the state sequence, then the parameters.

`sample_states` draws the whole sequence by forward filtering backward sampling. `sample_parameters`
updates the flat vector by slice sampling, with the conjugate sites integrated out, and then draws
those sites.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from movezoo.inference.conjugate import boundaries
from movezoo.inference.conjugate.bouts import Bouts
from movezoo.inference.filters.choice import filter_for
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import Run, Target
from movezoo.models.parts.chains.counted import CountedChain
from movezoo.models.parts.conjugate.base import Conjugate, Tally
from movezoo.models.parts.conjugate.dirichlet_process import HierarchicalDirichlet

_WIDTH = 5.0  # of a slice's first bracket


class Position(NamedTuple):
    """The values of all the parameters: the flat vector and the conjugate sites."""

    point: np.ndarray
    values: dict[str, np.ndarray]  # of the conjugate sites


class Priors(NamedTuple):
    """The conjugate priors and bout lengths that a value of the flat vector implies."""

    parts: dict[str, Any]  # each a `Conjugate`
    lengths: np.ndarray | None  # (state, length) probabilities, or None for a Markov chain
    overrun: float | None

    def named(self, kind: type, *, lengths: bool = False) -> str:
        """The name of the site of this type, or "". `lengths` picks the HDP over bout lengths."""
        found = (k for k, part in self.parts.items() if isinstance(part, kind))
        return next((k for k in found if (_kind(self.parts[k]) == "lengths") == lengths), "")


def _kind(part: Conjugate) -> str:
    return getattr(part, "kind", "")


class StateDraw(NamedTuple):
    """A state sequence, the parameters at which it was drawn, and the filter's by-products."""

    position: Position
    priors: Priors
    states: np.ndarray  # (row,) a draw
    terms: np.ndarray  # (row,) one-step log densities
    scores: np.ndarray  # (row, state) emission log densities
    reported: dict[str, np.ndarray]  # the sites that are not conjugate


class ParameterDraw(NamedTuple):
    """New parameters, with each conjugate site's sufficient statistics and log evidence."""

    position: Position
    priors: Priors
    summaries: dict[str, Any]
    evidence: dict[str, float]


def _priors(run: Run) -> Priors:
    chain = run.hidden and run.hidden.chain
    counted = (chain.lengths, chain.overrun) if isinstance(chain, CountedChain) else (None, None)
    return Priors(run.conjugates, *counted)


def neutral(target: Target) -> Position:
    """An arbitrary valid value of the parameters, from which to start."""
    structure = target.structure
    return Position(
        np.zeros(structure.free), {k: part.neutral() for k, part in structure.conjugates.items()}
    )


def sample_states(target: Target, position: Position, rng: np.random.Generator) -> StateDraw:
    """Draw a state sequence given the parameters."""
    found = _sample_states(target, *position, rng.integers(2**63))
    return StateDraw(position, *jax.tree.map(np.asarray, found))


@compiled
def _sample_states(target: Target, point: Array, values: dict[str, Array], seed: Array) -> tuple:
    run = target.run(point, values)
    assert run.hidden
    states, _, forecasts = filter_for(run.hidden, target.cutoffs).sample(jax.random.key(seed), 1)
    ((site, value),) = run.hidden.streams.values()
    reported = {name: each for name, each in run.values.items() if name not in values}
    return _priors(run), states[0], forecasts.log_density, site.scores(value), reported


def tallied(target: Target, bouts: Bouts, seen: StateDraw) -> Tally:
    """The sufficient statistics of these bouts and the target's observations."""
    lengths = 0 if seen.priors.lengths is None else seen.priors.lengths.shape[1]
    return bouts.tally(target.data.values, seen.scores.shape[1], lengths)


def sample_parameters(
    target: Target,
    seen: StateDraw,
    rng: np.random.Generator,
    shift: bool = True,
    rows: np.ndarray | slice = slice(None),
) -> ParameterDraw:
    """Draw the parameters given the sequence in `seen` and the observations in `rows`.

    With `shift`, boundaries between bouts are moved first, if their lengths have an HDP prior.
    """
    (point, values), priors = seen.position, seen.priors
    bouts, name = (
        Bouts.of(seen.states, target.data.clock),
        priors.named(HierarchicalDirichlet, lengths=True),
    )
    if priors.lengths is not None:
        bouts = bouts.completed(values[name][1:] if name else priors.lengths, rng)
    if name and shift:
        part, counts = priors.parts[name], tallied(target, bouts, seen).lengths
        bouts, weights = boundaries.shifted(bouts, counts, part, values[name][0], seen.scores, rng)
        values = values | {name: np.vstack([weights, values[name][1:]])}
    tally = tallied(target, bouts, seen)
    tally = tally._replace(states=tally.states[rows], values=tally.values[rows])
    summaries = {k: part.summary(tally, values[k], rng) for k, part in priors.parts.items()}
    found = _slices(target, point, summaries, tally.lengths, tally.overruns, rng.integers(2**63))
    point, priors, evidence = jax.tree.map(np.asarray, found)
    values = {k: part.posterior(summaries[k], rng) for k, part in priors.parts.items()}
    return ParameterDraw(Position(point, values), priors, summaries, evidence)


def sweep(target: Target, seen: StateDraw, rng: np.random.Generator) -> StateDraw:
    """Draw the parameters given the states, then new states given those parameters."""
    return sample_states(target, sample_parameters(target, seen, rng).position, rng)


@compiled
def _slices(
    target: Target, point: Array, summaries: dict, lengths: Array, overruns: Array, seed: Array
) -> tuple[Array, Priors, dict[str, Array]]:
    """Slice-sample each entry in turn (Neal 2003), in one loop so that it is compiled once."""

    def density(point: Array) -> tuple[Array, tuple]:
        run = target.run(point)
        evidence = {name: part.evidence(summaries[name]) for name, part in run.conjugates.items()}
        total = run.log_prior + sum(evidence.values())
        if run.hidden and isinstance(chain := run.hidden.chain, CountedChain):
            total += chain.tally_log_prob(lengths, overruns)
        return total, (_priors(run), evidence)

    def attempt(state: tuple) -> tuple:
        turn, entry, point, level, low, high, _ = state
        where, depth, offset = jax.random.uniform(jax.random.fold_in(key, turn), (3,))
        step = low + where * (high - low)
        tried = point + step * (jnp.arange(len(point)) == entry)
        value, found = density(tried)
        # The first iteration only evaluates the density. The bracket shrinks towards the current
        # point, so the loop ends.
        taken = (entry < 0) | (value >= level) | (high - low < 1e-10)
        fresh = entry + 1, tried, value + jnp.log(depth), -_WIDTH * offset, _WIDTH * (1 - offset)
        ends = jnp.where(step < 0, step, low), jnp.where(step < 0, high, step)
        now = (jnp.where(taken, a, b) for a, b in zip(fresh, state[1:4] + ends, strict=True))
        return turn + 1, *now, found

    key, density = jax.random.key(seed), jax.jit(density)
    blank = jax.tree.map(jnp.zeros_like, density.eval_shape(point)[1])
    start = 0, -1, point, 0.0, 0.0, 0.0, blank
    end: tuple = lax.while_loop(lambda state: state[1] < len(point), attempt, start)
    return end[2], *end[-1]
