"""The No-U-Turn sampler (NUTS), on the posterior with the states summed out."""

from dataclasses import replace
from typing import Any, NamedTuple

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
from movezoo.inference.optimise.starts import dispersed
from movezoo.inference.posterior import diagnostics
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import Target

_WARM_UP, _FEWEST, _MOST = 100, 200, 1000  # iterations of each chain
_ADAPTING = 300  # a shorter warm-up would estimate the mass matrix less well than the Hessian did


class _Tuning(NamedTuple):
    warm_up: int
    target_accept: float


def nuts(
    target: Target,
    seed: int,
    *,
    chains: int = 4,
    draws: int | None = None,
    warm_up: int | None = None,
    target_accept: float | None = None,
    checkpoint: Checkpoint = NOWHERE,
) -> Estimate:
    """Sample in coordinates where Laplace's approximation is a standard normal.

    Unless `draws` is given, the chains stop once they pass the convergence checks with some room.
    A hierarchy of the user's own, whose tails are long, gets a longer warm-up and smaller steps.
    """
    start = checkpoint.estimate(
        "mode", target, lambda: laplace_approximation(target, seed, use_prior=True)
    )
    if not len(start.point):
        return start
    start = whitened(start)
    objective, rng = objective_for(start.target, use_prior=True), np.random.default_rng(seed)
    axes = np.linalg.cholesky(start.spread)
    usual = (
        _Tuning(_ADAPTING, 0.9) if target.latent else _Tuning(min(_WARM_UP, draws or _MOST), 0.8)
    )
    tuning = _Tuning(warm_up or usual.warm_up, target_accept or usual.target_accept)
    fewest = _MOST if target.latent and not target.structure.hidden else _FEWEST
    frame = stacked(start.target), start.point, axes

    def begin(chain: int, key: Array) -> HMCState:
        value, slope = objective(point := dispersed(start, chain, rng))
        at = ParamInfo(np.linalg.solve(axes, point - start.point), np.float64(value), slope @ axes)
        return jax.device_get(_begin(*frame, at, key, tuning))

    def step(state: HMCState, _: int) -> tuple[HMCState, dict[str, Any]]:
        state = jax.device_get(_step(*frame, state, tuning))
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
        if draws or count < fewest or count % 50:
            return False
        found = diagnostics.mixing(dict(enumerate(np.moveaxis(kept["z"] @ axes.T, -1, 0))))
        room = found["r_hat"] < diagnostics.MOST_R_HAT - 0.001
        return bool(room and found["ess"] > 1.2 * diagnostics.LEAST_ESS)

    sampler = Sampler(lambda: list(map(begin, range(chains), keys)), step, enough)
    _, stats = run_chains(sampler, tuning.warm_up, draws or _MOST, checkpoint)
    points = start.point + stats.pop("z") @ axes.T
    record = start.record | {"warm_up": tuning.warm_up}
    return replace(start, draws=points, sampled=True, stats=stats, record=record)


def _sampler(
    whole: Stacked, centre: Array, axes: Array, at: ParamInfo, key: Array, tuning: _Tuning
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
    settings["adapt_mass_matrix"] = tuning.warm_up >= _ADAPTING
    settings["target_accept_prob"] = tuning.target_accept
    return init(at, tuning.warm_up, rng_key=key, **settings), step


@compiled(static=("tuning",))
def _begin(
    whole: Stacked, centre: Array, axes: Array, at: ParamInfo, key: Array, tuning: _Tuning
) -> HMCState:
    return _sampler(whole, centre, axes, at, key, tuning)[0]


@compiled(static=("tuning",))
def _step(whole: Stacked, centre: Array, axes: Array, state: HMCState, tuning: _Tuning) -> HMCState:
    at = ParamInfo(state.z, state.potential_energy, state.z_grad)
    return _sampler(whole, centre, axes, at, state.rng_key, tuning)[1](state)


BACKEND = Backend("nuts", nuts, (needs_exact_likelihood, needs_set_states))
