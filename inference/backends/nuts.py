"""The No-U-Turn sampler on the density with the states summed out."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from movezoo.inference.estimate import Estimate
from movezoo.inference.execution.checkpoints import NOWHERE, Checkpoint
from movezoo.inference.execution.threads import side_by_side
from movezoo.inference.optimise.mode import around_mode, objective_for
from movezoo.inference.optimise.random_effects import straightened
from movezoo.inference.progress import Counter
from movezoo.inference.target import Target

_WARM_UP, _ROUND = 200, 10


@dataclass
class _Chain:
    """Where a chain stands, and what it has drawn since its warm-up."""

    state: HMCState
    points: list[np.ndarray] = field(default_factory=list)
    stats: dict[str, list[Any]] = field(default_factory=dict)

    def record(self) -> None:
        state = self.state
        self.points.append(state.z)
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "lp": -state.potential_energy,
            "step_size": state.adapt_state.step_size,
        }
        for name, value in stats.items():
            self.stats.setdefault(name, []).append(value.item())


def nuts(
    target: Target,
    seed: int,
    *,
    chains: int = 4,
    draws: int = 500,
    checkpoint: Checkpoint = NOWHERE,
) -> Estimate:
    """Sample in coordinates where Laplace's approximation is a standard normal."""
    start = checkpoint.estimate("mode", target, lambda: around_mode(target, seed, use_prior=True))
    if not len(start.point):
        return start
    start = straightened(start)
    objective, rng = objective_for(start.target, use_prior=True), np.random.default_rng(seed)
    axes, warm_up = np.linalg.cholesky(start.spread), min(_WARM_UP, draws)
    frame = start.target, start.point, axes

    def begin(key: Array) -> _Chain:
        """Apart from the other chains, but not where the posterior has fallen away."""
        z, least = 1.5 * rng.normal(size=len(axes)), objective(start.point)[0]
        while (found := objective(start.point + axes @ z))[0] > least + 10 + 3 * len(z):
            z /= 2
        at = ParamInfo(z, np.float64(found[0]), found[1] @ axes)
        return _Chain(jax.device_get(_begin(*frame, at, key, warm_up)))

    def advance(chain: _Chain) -> None:
        for _ in range(min(_ROUND, warm_up + draws - chain.state.i)):
            chain.state = jax.device_get(_step(*frame, chain.state, warm_up))
            if chain.state.i > warm_up:
                chain.record()

    keys = jax.random.split(jax.random.key(seed), chains)
    made = checkpoint.state("chains", lambda: [begin(key) for key in keys])
    counter = Counter("Sampling", warm_up + draws)
    while (done := int(made[0].state.i)) < warm_up + draws:
        counter.reached(done)
        side_by_side(advance, made)
        checkpoint.save_if_due()
    checkpoint.save()

    stats = {name: np.array([chain.stats[name] for chain in made]) for name in made[0].stats}
    points = start.point + np.array([chain.points for chain in made]) @ axes.T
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
