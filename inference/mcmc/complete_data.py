"""The complete-data density of a target and a state sequence, and kernel steps on the sequence."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from movezoo.inference.kernels.exact import exact
from movezoo.inference.kernels.kernel import Counts, Kernel
from movezoo.inference.kernels.posterior import Posterior
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import Run, Target
from movezoo.models.parts.errors import InputError


def posterior_of(run: Run) -> Posterior:
    """The posterior of the state sequence at this run's parameters."""
    assert run.hidden
    return Posterior(run.hidden, run.target.cutoffs)


def carries(target: Target) -> bool:
    """Whether the target's emission depends on earlier runs, so the filter's draws are inexact."""
    hidden = target.structure.hidden
    return bool(hidden and hidden.carries)


def begin(
    kernel: Kernel, target: Target, point: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(row,) the kernel's initial state sequence."""
    # The exact step ignores the old sequence, so it can serve here and save a compilation.
    if kernel is exact and not carries(target):
        return advance(kernel, target, point, np.zeros(target.rows, np.int8), rng)[0]
    return np.asarray(_init(kernel.init, target, point, rng.integers(2**63)))


def advance(
    kernel: Kernel, target: Target, point: np.ndarray, states: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Counts]:
    """One step of the kernel. Returns the new (row,) states and its counts of accepted moves."""
    return jax.device_get(_step(kernel.step, target, point, states, rng.integers(2**63)))


@compiled(static=("init",))
def _init(init: Callable, target: Target, point: Array, seed: Array) -> Array:
    posterior = posterior_of(target.run(point))
    if posterior.states == 1:
        return jnp.zeros(len(posterior.clock.step), jnp.int8)
    return _checked(init(jax.random.key(seed), posterior), posterior)


@compiled(static=("step",))
def _step(step: Callable, target: Target, point: Array, states: Array, seed: Array) -> tuple:
    posterior = posterior_of(target.run(point))
    if posterior.states == 1:
        return states, {}
    result = step(jax.random.key(seed), states.astype(int), posterior)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise InputError("A kernel's step must return (states, {move: (accepted, tried)}).")
    return _checked(result[0], posterior), result[1]


def _checked(states: Array, posterior: Posterior) -> Array:
    shape = posterior.clock.step.shape
    if jnp.shape(states) != shape or not jnp.issubdtype(states.dtype, jnp.integer):
        raise InputError(f"A kernel must return its states as integers of shape {shape}.")
    return states.astype(jnp.int8)


def tally(totals: Counts, counts: Counts) -> None:
    """Add these counts to the totals."""
    for move, (taken, tried) in counts.items():
        before = totals.get(move, (0.0, 0.0))
        totals[move] = before[0] + float(taken), before[1] + float(tried)


def acceptance(counts: Iterable[Counts]) -> dict[str, float]:
    """Each move's acceptance rate over all these counts, if it was ever tried."""
    totals: Counts = {}
    for each in counts:
        tally(totals, each)
    return {move: taken / tried for move, (taken, tried) in totals.items() if tried}


def how_many_to_keep(chains: int, rows: int) -> int:
    """The number of sequences that a chain stores."""
    return int(np.clip(20_000_000 // (chains * rows), 100, 500))


def density(target: Target, states: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray]:
    """The log density of the parameters, the states and the data, and its gradient."""
    return finite(*_density(target, states, point))


@compiled
def _density(target: Target, states: Array, point: Array) -> tuple[Array, Array]:
    def total(point: Array) -> Array:
        run = target.run(point)
        terms = posterior_of(run).terms(states.astype(int))
        return run.log_prior + run.plain_log_likelihood() + terms.sum()

    return jax.value_and_grad(total)(point)


def finite(value: Array, slope: Array) -> tuple[float, np.ndarray]:
    """Convert a log density and gradient to NumPy; -inf and zeros if either is not finite."""
    number, vector = float(value), np.asarray(slope)
    if np.isfinite(number) and np.isfinite(vector).all():
        return number, vector
    return -np.inf, np.zeros_like(vector)
