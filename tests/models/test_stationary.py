"""Stationary densities, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import handlers
from scipy import stats

from movezoo import InputError, Simulator, Stationary
from movezoo.models.parts.simulators import densities

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64", "quick_compiling")]
VALUES = np.linspace(-1.5, 2.5, 9)


@pytest.mark.parametrize("symmetric", [False, True])
def test_both_formulas_give_the_normal_of_a_linear_drift(symmetric):
    centre, grid = 0.5 * (not symmetric), (np.arange(400) + 0.5) / 40 - 5 * (not symmetric)
    functions = grid, -0.4 * (grid - centre), np.full(400, 0.5)
    variances = {densities.fokker_planck: 0.5 / 0.8, densities.discrete_kernel: 0.5 / (1 - 0.6**2)}
    for density, variance in variances.items():
        found = jax.jit(density, static_argnums=4)(VALUES, *functions, symmetric)
        np.testing.assert_allclose(
            found, stats.norm(centre, variance**0.5).logpdf(VALUES), atol=1e-3
        )


def test_fokker_planck_gives_students_t_where_diffusion_grows_outwards():
    grid = (np.arange(4000) + 0.5) / 100
    found = jax.jit(densities.fokker_planck, static_argnums=4)(
        VALUES, grid, -2 * grid, 5 + grid**2, True
    )
    np.testing.assert_allclose(found, stats.t(5).logpdf(VALUES), atol=1e-3)


def test_a_skewed_step_gives_the_cumulants_of_its_autoregression():
    grid = (np.arange(400) + 0.5) / 40 - 5
    log_density = jax.jit(densities.discrete_kernel, static_argnums=4)
    mass = np.exp(log_density(grid, grid, -0.4 * grid, np.full(400, 0.25), False, -0.7)) / 40
    expected = [1, 0, 0.25 / (1 - 0.6**2), -0.7 * 0.25**1.5 / (1 - 0.6**3)]
    np.testing.assert_allclose([mass @ grid**power for power in range(4)], expected, atol=1e-4)
    assert np.isfinite(log_density(grid, grid, -0.4 * grid, np.full(400, 0.25), False, 9.0)).all()


def autoregression(memory):
    return Simulator(
        start=lambda key: jnp.zeros(()),
        step=lambda key, u: 0.5 + memory * (u - 0.5) + jax.random.normal(key),
        summary=lambda u: u,
        lift=lambda u, target: target,
        span=(-4.0, 5.0),
    )


@pytest.mark.parametrize(("density", "variance"), [("kernel", 1 / 0.75), ("thesis", 1.0)])
def test_a_simulator_gets_its_density_with_honest_draws_or_none_if_it_diverges(density, variance):
    """The truth is 1 / (1 - 0.5^2). The continuous-time formula gives 1 / (2 (1 - 0.5))."""

    @jax.jit
    def log_probs(memory, seed):
        with handlers.seed(rng_seed=seed):
            return Stationary(autoregression(memory), density, effort=0.5).log_probs(VALUES, 16)

    found = np.array([log_probs(0.5, jax.random.key(seed)) for seed in range(6)])
    expected = stats.norm(0.5, variance**0.5).logpdf(VALUES)
    np.testing.assert_allclose(found[:, 0].mean(axis=0), expected, atol=0.03)
    stated, actual = ((found[:, 1:] - found[:, :1]) ** 2).mean(), found[:, 0].var(0, ddof=1).mean()
    assert 0.5 < np.sqrt(stated / actual) < 2
    assert (log_probs(1.5, jax.random.key(0)) == -np.inf).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"density": "exact"}, "kernel, thesis"),
        ({"density": "direct"}, "forecast"),
        ({"effort": 0}, "effort"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Stationary(autoregression(0.5), **options)
