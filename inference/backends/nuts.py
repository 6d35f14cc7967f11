"""The No-U-Turn sampler on the density with the states summed out."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from movezoo.inference.estimate import Estimate
from movezoo.inference.mode import around_mode, objective_for
from movezoo.inference.objective import side_by_side
from movezoo.inference.progress import Counter
from movezoo.inference.target import Target

_WARM_UP, _ROUND = 200, 10
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "num_steps",
    "acceptance_rate": "accept_prob",
}


def nuts(target: Target, seed: int, *, chains: int = 4, draws: int = 500) -> Estimate:
    """Sample in coordinates where Laplace's approximation is a standard normal."""
    start = around_mode(target, seed, use_prior=True)
    if not len(start.point):
        return start
    objective, rng = objective_for(start.target, use_prior=True), np.random.default_rng(seed)
    axes, warm_up = np.linalg.cholesky(start.spread), min(_WARM_UP, draws)
    frame = start.target, start.point, axes

    def begin(key: Array) -> HMCState:
        """Apart from the other chains, but not where the posterior has fallen away."""
        z, least = 1.5 * rng.normal(size=len(axes)), objective(start.point)[0]
        while (found := objective(start.point + axes @ z))[0] > least + 10 + 3 * len(z):
            z /= 2
        return _begin(*frame, ParamInfo(z, np.float64(found[0]), found[1] @ axes), key, warm_up)

    def advance(history: list[HMCState]) -> None:
        for _ in range(min(_ROUND, warm_up + draws + 1 - len(history))):
            history.append(jax.block_until_ready(_step(*frame, history[-1], warm_up)))

    histories = [[begin(key)] for key in jax.random.split(jax.random.key(seed), chains)]
    counter = Counter("Sampling", warm_up + draws)
    while len(histories[0]) <= warm_up + draws:
        counter.reached(len(histories[0]) - 1)
        side_by_side(advance, histories)

    def kept(read: Any) -> np.ndarray:
        return np.array([[read(state) for state in history[-draws:]] for history in histories])

    stats = {name: kept(lambda s, field=field: getattr(s, field)) for name, field in _STATS.items()}
    stats["lp"] = -kept(lambda state: state.potential_energy)
    stats["step_size"] = kept(lambda state: state.adapt_state.step_size)
    points = start.point + kept(lambda state: state.z) @ axes.T
    record = start.record | {"warm_up": warm_up}
    return replace(start, draws=points, sampled=True, stats=stats, record=record)


def _sampler(
    target: Target, centre: Array, axes: Array, at: ParamInfo, key: Array, warm_up: int
) -> tuple[HMCState, Any]:
    def potential(z: Array) -> Array:
        run = target.run(centre + axes @ z)
        return -run.log_prior - run.log_likelihood()

    init, step = hmc(potential)
    settings = {"step_size": 0.5, "max_tree_depth": 8, "regularize_mass_matrix": False}
    # A short warm-up measures the scales worse than the curvature did.
    return init(at, warm_up, rng_key=key, adapt_mass_matrix=warm_up >= 150, **settings), step


@partial(jax.jit, static_argnames="warm_up")
def _begin(
    target: Target, centre: Array, axes: Array, at: ParamInfo, key: Array, warm_up: int
) -> HMCState:
    return _sampler(target, centre, axes, at, key, warm_up)[0]


@partial(jax.jit, static_argnames="warm_up")
def _step(target: Target, centre: Array, axes: Array, state: HMCState, warm_up: int) -> HMCState:
    at = ParamInfo(state.z, state.potential_energy, state.z_grad)
    return _sampler(target, centre, axes, at, state.rng_key, warm_up)[1](state)
