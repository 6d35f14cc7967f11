"""The stationary distribution of a simulator's summary, as a NumPyro distribution."""

import copy
import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jaxtyping import Float
from numpyro.distributions import Distribution, constraints

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.simulators import densities, lifting
from movezoo.models.parts.simulators.drift_diffusion import Dynamics, binned, learn
from movezoo.models.parts.simulators.simulator import Groups, Simulator, bounded, each, run, settle

DENSITIES = "kernel", "thesis", "direct"
_GROUPS, _STEPS = 64, 1000  # recorded, at an effort of 1
_BINS, _SHOWN = 256, 2000


class SimulatorSummary(NamedTuple):
    """The results of one simulation. Draw 0 is the estimate, and the rest show its uncertainty."""

    series: Float[Array, "step"]
    dynamics: Dynamics
    log_density: Float[Array, "draw cell"]  # on the grid of `dynamics`
    terms: Float[Array, "draw n"]  # the log density of each observation


class Stationary(Distribution):
    """Independent draws of a simulator's summary, long after its start. The density is simulated.

    Args:
        simulator: with the model's parameters already in its functions.
        density: "kernel" learns drift and diffusion from `lifting.relaxed` bursts, and takes the
            stationary density of the discrete-time chain that they define. "thesis" learns them
            from `lifting.nearest` bursts, and takes that of the Fokker-Planck equation. "direct"
            averages the simulator's `forecast`.
        effort: multiplies the length of each simulation, and so divides the variance of the log
            likelihood. The length also grows with the observations, from 200 of them to 2,000.
    """

    support = constraints.real
    pytree_data_fields = ("key",)
    pytree_aux_fields = ("simulator", "density", "effort")

    def __init__(self, simulator: Simulator, density: str = "kernel", effort: float = 1.0) -> None:
        if density not in DENSITIES:
            raise InputError(f"density must be one of {', '.join(DENSITIES)}, not {density!r}.")
        if density == "direct" and simulator.forecast is None:
            raise InputError("density=direct needs a simulator with a forecast. Use kernel.")
        if not 0.05 <= effort <= 100:
            raise InputError(f"effort must be from 0.05 to 100, not {effort:g}.")
        if not simulator.span[0] < simulator.span[1]:
            raise InputError(f"A simulator's span must rise, and {simulator.span} does not.")
        self.simulator, self.density, self.effort = simulator, density, effort
        self.key = numpyro.prng_key()
        super().__init__()

    def expand(self, batch_shape: tuple[int, ...]) -> Self:
        """Any number of observations share the one simulation."""
        wider = copy.copy(self)
        wider._batch_shape = tuple(batch_shape)
        return wider

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw each value from an independent group. All are NaN if any group diverges."""
        shape, (first, second) = self.shape(sample_shape), jax.random.split(key)
        groups, holds = settle(self.simulator, _fast(first), math.prod(shape))
        values = each(self.simulator.summary)(groups).reshape(shape).astype(float)
        if self.simulator.symmetric:
            values *= jax.random.rademacher(second, shape)
        return jnp.where(holds, values, jnp.nan)

    def log_prob(self, value: Array) -> Array:
        return self.log_probs(value, draws=0)[0]

    def log_probs(self, value: Array, draws: int = 8) -> Float[Array, "draw ..."]:
        """The estimated log density, then `draws` that show its uncertainty. -inf on divergence."""
        flat, (first, second) = jnp.ravel(value), jax.random.split(_fast(self.key))
        groups, holds = settle(self.simulator, first, _GROUPS)

        def simulated() -> Array:
            if self.density == "direct":
                return self._direct(second, groups, flat, self._effort(flat), draws)[1]
            return self._coarse(self._dynamics(second, groups, self._effort(flat), draws), flat)

        found = jax.lax.cond(holds, simulated, lambda: jnp.full((1 + draws, flat.size), jnp.nan))
        return jnp.where(jnp.isnan(found), -jnp.inf, found).reshape(-1, *jnp.shape(value))

    def summarise(self, value: Float[Array, "n"], draws: int) -> SimulatorSummary:
        """Simulate for plots. Drift and diffusion are learnt even if the density ignores them."""
        keys, effort = jax.random.split(_fast(self.key), 3), self._effort(value)
        groups, _ = settle(self.simulator, keys[0], _GROUPS)
        dynamics = self._dynamics(keys[1], groups, effort, draws)
        everywhere = jnp.r_[dynamics.grid, value]
        if self.density == "direct":
            longer = max(effort, _SHOWN / _STEPS)
            series, found = self._direct(keys[2], groups, everywhere, longer, draws)
        else:
            series = run(self.simulator, keys[2], groups, _SHOWN)[1]
            found = self._coarse(dynamics, everywhere)
        return SimulatorSummary(
            series[:_SHOWN, 0], dynamics, *jnp.split(found, [dynamics.grid.size], 1)
        )

    def _effort(self, value: Array) -> float:
        return self.effort * min(max(value.size / 200, 1), 10)

    def _dynamics(self, key: Array, groups: Groups, effort: float, draws: int) -> Dynamics:
        """Drift and diffusion from lifted bursts of burnt-in groups. NaN if any diverges."""
        lift = lifting.nearest if self.density == "thesis" else lifting.relaxed
        first, second = jax.random.split(key)
        path = lift(self.simulator, first, groups, math.ceil(_STEPS * effort)).astype(float)
        path = jnp.where(bounded(self.simulator, path), path, jnp.nan)
        pairs = path[:-1].ravel(), path[1:].ravel()
        return learn(second, *pairs, symmetric=self.simulator.symmetric, draws=draws)

    def _coarse(self, dynamics: Dynamics, value: Array) -> Array:
        """(draw, n) the stationary log density that each draw of drift and diffusion implies."""
        grid, symmetric = dynamics.grid, self.simulator.symmetric

        def density(step: tuple) -> Array:
            drift, diffusion, skewness = step
            if self.density == "thesis":
                return densities.fokker_planck(value, grid, drift, diffusion, symmetric)
            return densities.discrete_kernel(value, grid, drift, diffusion, symmetric, skewness)

        return jax.lax.map(density, dynamics[1:])

    def _direct(
        self, key: Array, groups: Groups, value: Array, effort: float, draws: int
    ) -> tuple[Array, Array]:
        """The summaries, and the log of the mean forecast density.

        The draws are a Bayesian bootstrap over the groups.
        """
        simulator, (first, second) = self.simulator, jax.random.split(key)

        def read(state: Any) -> tuple:
            assert simulator.forecast
            return simulator.summary(state), *simulator.forecast(state)

        _, (series, means, sd) = run(simulator, first, groups, math.ceil(_STEPS * effort), read)
        means = (abs(means) if simulator.symmetric else means).astype(float)
        low, width = means.min(), jnp.ptp(means) + 1e-12
        counts = jax.vmap(lambda x: binned(x, [1.0], _BINS)[0], 1)((means - low) / width)
        centres = low + width * (jnp.arange(_BINS) + 0.5) / _BINS
        terms = densities.normals(value, centres, sd[0, 0].astype(float) ** 2, simulator.symmetric)
        weights = jax.random.exponential(second, (1 + draws, _GROUPS)).at[0].set(1.0) @ counts
        top = jnp.where(weights[0] > 0, terms, -jnp.inf).max(axis=1)
        mixed = weights @ jnp.exp((terms.T - top).clip(max=0)) / weights.sum(axis=1, keepdims=True)
        return series, jnp.where(bounded(simulator, means), top + jnp.log(mixed), jnp.nan)


def _fast(key: Any) -> Array:
    """A Philox key. On a CPU, the default generator would dominate a small simulation's time."""
    if key is None:
        raise ValueError("A simulated density needs a key: make it under numpyro.handlers.seed.")
    return jax.random.key(jax.random.bits(key, dtype=jnp.uint32), impl="philox4x32")
