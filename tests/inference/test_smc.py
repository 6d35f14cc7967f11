"""The particle filter against the exact one."""

import jax
import numpy as np
import oracle
import pytest
from scipy import stats
from short_tracks import case, track

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.particle import particle_pass
from movezoo.inference.kernels.posterior import Posterior

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")


@pytest.mark.parametrize(
    ("states", "chain", "velocity"),
    [
        (3, "gamma", "reset"),
        (2, "markov", "carry"),
        pytest.param(2, "gamma", "carry", marks=pytest.mark.full),
        pytest.param(3, "discrete", "reset", marks=pytest.mark.full),
    ],
)
def test_particles_give_the_likelihood_and_the_posterior(states, chain, velocity):
    """With so few particles, only an unbiased pass can be right on average."""
    exact = case(*track(5, 6), states, chain, velocity, own_survival=True)

    @jax.jit
    def passes(hidden, keys):
        posterior = Posterior(hidden, Cutoffs(256, 20, 20))
        return jax.lax.map(lambda key: particle_pass(posterior, key, 8), keys)

    logs, draws = jax.device_get(passes(exact.hidden, jax.random.split(jax.random.key(0), 20_000)))
    ratios = np.exp(logs - exact.log_likelihood)
    assert 0 < stats.sem(ratios) < 0.01
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))
    # A pass that is kept in proportion to its estimate holds an exact draw.
    kept = np.random.default_rng(0).random(len(ratios)) < ratios / ratios.max()
    assert kept.sum() > 1000
    assert oracle.p_value(draws[kept], exact.sequences, exact.posterior) > 0.001
