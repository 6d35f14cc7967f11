"""Hamiltonian Monte Carlo on a density that is near a standard normal along given axes."""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 32


def hamiltonian(
    density: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    axes: np.ndarray,
    step_size: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, float]]:
    """One HMC update: the next point, and its statistics by ArviZ's names.

    `density` gives a log density and gradient. For a standard normal, a trajectory of a quarter
    period would make draws independent, and a little more makes up for rejections. The length and
    the step size are jittered, to avoid periodic trajectories and to let some enter narrow regions.
    """
    step_size *= rng.uniform(0.5, 1.0)
    steps = int(np.clip(round(np.pi / 2 * rng.uniform(0.8, 1.5) / step_size), 1, _MOST_STEPS))
    momentum, position = rng.normal(size=len(point)), point
    first, slope = density(point)
    energy = momentum @ momentum / 2 - first
    for _ in range(steps):
        momentum = momentum + step_size / 2 * (slope @ axes)
        position = position + step_size * (axes @ momentum)
        value, slope = density(position)
        momentum = momentum + step_size / 2 * (slope @ axes)
        error = momentum @ momentum / 2 - value - energy
        if not np.isfinite(error):
            break
    chance = float(np.exp(min(0.0, -error))) if np.isfinite(error) else 0.0
    accepted = rng.uniform() < chance
    stats = {"lp": value if accepted else first, "acceptance_rate": chance, "n_steps": steps}
    return position if accepted else point, stats
