"""The No-U-Turn sampler (NUTS), on the posterior with the states summed out."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from movezoo.inference.backend import Backend, needs_exact_likelihood, needs_set_states
from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.checkpoints import NOWHERE, Checkpoint
from movezoo.inference.execution.windows import Stacked, stacked
from movezoo.inference.mcmc.driver import Sampler, run_chains
from movezoo.inference.optimise.mode import laplace_approximation, objective_for
from movezoo.inference.optimise.random_effects import whitened
from movezoo.inference.posterior import diagnostics
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import Target

_WARM_UP, _FEWEST, _MOST = 100, 200, 1000  # iterations of each chain


def nuts(
    target: Target,
    seed: int,
    *,
    chains: int = 4,
    draws: int | None = None,
    checkpoint: Checkpoint = NOWHERE,
) -> Estimate:
    """Sample in coordinates where Laplace's approximation is a standard normal.

    Unless `draws` is given, the chains stop once they pass the convergence checks with some room.
    """
    start = checkpoint.estimate(
        "mode", target, lambda: laplace_approximation(target, seed, use_prior=True)
    )
    if not len(start.point):
        return start
    start = whitened(start)
    objective, rng = objective_for(start.target, use_prior=True), np.random.default_rng(seed)
    axes, warm_up = np.linalg.cholesky(start.spread), min(_WARM_UP, draws or _MOST)
    frame = stacked(start.target), start.point, axes

    def begin(key: Array) -> HMCState:
        """An overdispersed start, moved towards the mode while its density is negligible."""
        z, least = 1.5 * rng.normal(size=len(axes)), objective(start.point)[0]
        while (found := objective(start.point + axes @ z))[0] > least + 10 + 3 * len(z):
            z /= 2
        at = ParamInfo(z, np.float64(found[0]), found[1] @ axes)
        return jax.device_get(_begin(*frame, at, key, warm_up))

    def step(state: HMCState, _: int) -> tuple[HMCState, dict[str, Any]]:
        state = jax.device_get(_step(*frame, state, warm_up))
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "lp": -state.potential_energy,
            "step_size": state.adapt_state.step_size,
        }
        return state, {"z": state.z} | {name: value.item() for name, value in stats.items()}

    keys = jax.random.split(jax.random.key(seed), chains)

    def enough(kept: dict[str, np.ndarray]) -> bool:
        count = kept["z"].shape[1]
        if draws or count < _FEWEST or count % 50:
            return False
        found = diagnostics.mixing(dict(enumerate(np.moveaxis(kept["z"] @ axes.T, -1, 0))))
        room = found["r_hat"] < diagnostics.MOST_R_HAT - 0.001
        return bool(room and found["ess"] > 1.2 * diagnostics.LEAST_ESS)

    sampler = Sampler(lambda: list(map(begin, keys)), step, enough)
    _, stats = run_chains(sampler, warm_up, draws or _MOST, checkpoint)
    points = start.point + stats.pop("z") @ axes.T
    record = start.record | {"warm_up": warm_up}
    return replace(start, draws=points, sampled=True, stats=stats, record=record)


def _sampler(
    whole: Stacked, centre: Array, axes: Array, at: ParamInfo, key: Array, warm_up: int
) -> tuple[HMCState, Any]:
    def potential(z: Array) -> Array:
        """It is linear about `z`, so that only one bundle's pass is in memory at a time."""
        at = lax.stop_gradient(z)

        def share(z: Array, data: Any, counted: Array) -> Array:
            run = replace(whole.target, data=data).run(centre + axes @ z)
            return -run.log_prior / len(whole.counted) - run.log_likelihood(counted=counted)

        bundles = whole.target.data, whole.counted
        values, slopes = lax.map(lambda each: jax.value_and_grad(share)(at, *each), bundles)
        return values.sum() + slopes.sum(axis=0) @ (z - at)

    init, step = hmc(potential)
    settings = {"step_size": 0.5, "max_tree_depth": 8, "regularize_mass_matrix": False}
    # So short a warm-up would estimate the mass matrix less well than the Hessian did.
    return init(at, warm_up, rng_key=key, adapt_mass_matrix=False, **settings), step


@compiled(static=("warm_up",))
def _begin(
    whole: Stacked, centre: Array, axes: Array, at: ParamInfo, key: Array, warm_up: int
) -> HMCState:
    return _sampler(whole, centre, axes, at, key, warm_up)[0]


@compiled(static=("warm_up",))
def _step(whole: Stacked, centre: Array, axes: Array, state: HMCState, warm_up: int) -> HMCState:
    at = ParamInfo(state.z, state.potential_energy, state.z_grad)
    return _sampler(whole, centre, axes, at, state.rng_key, warm_up)[1](state)


BACKEND = Backend("nuts", nuts, (needs_exact_likelihood, needs_set_states))
