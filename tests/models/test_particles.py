"""The particle simulator, against NumPy and against long runs of another implementation."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from movezoo import InputError, Stationary
from movezoo.models.parts.simulators.self_propelled import Ring, self_propelled

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64", "quick_compiling")]
LENGTH, SPEED = 12.0, 0.7


def plain_step(x, u, alpha, delta, lone):
    new = u.copy()
    for i in range(len(x)):
        apart = np.minimum(abs(x - x[i]), LENGTH - abs(x - x[i]))
        others = [u[j] for j in range(len(x)) if j != i and apart[j] < delta]
        if others or lone != "keep":
            mean = np.mean(others or [u[i] if lone == "self" else 0.0])
            new[i] += alpha * ((mean + np.sign(mean)) / 2 - u[i])
    return (x + SPEED * u) % LENGTH, new


@pytest.mark.parametrize(("lone", "count"), [("slow", 16), ("keep", 15), ("self", 7)])
def test_a_step_with_no_noise_is_the_plain_rule_for_each_of_a_batch_of_ranges(lone, count):
    rng, deltas = np.random.default_rng(count), np.array([0.0, 0.3, 2.0, 5.9, 50.0])
    x, u = rng.uniform(0, LENGTH, count), rng.normal(-0.5, 8.0, count).astype(np.float32)
    ring = Ring((x / LENGTH * 2**32).astype(np.uint32), u, u[0])

    def step(delta):
        simulator = self_propelled(0.6, delta, 0.0, count, LENGTH, SPEED, lone)
        return simulator.step(jax.random.key(0), ring)

    found = jax.jit(jax.vmap(step))(deltas)
    for delta, place, velocity in zip(deltas, found.place, found.velocity, strict=True):
        expected = plain_step(x, u, 0.6, delta, lone)
        np.testing.assert_allclose(np.asarray(place) / 2**32 * LENGTH, expected[0], atol=1e-5)
        np.testing.assert_allclose(velocity, expected[1], atol=1e-4)


def settled(theta, particles, count):
    simulator = self_propelled(*theta, particles, 36.0, 1.0, "slow")
    return Stationary(simulator).sample(jax.random.key(1), (count,))


@pytest.mark.filterwarnings("ignore:Cannot generate JAX PRNG")
@pytest.mark.parametrize(
    ("particles", "theta", "count"),
    [(30, (0.6, 1.5, 0.5), 2048), (100, (0.8, 1.0, 1.0), 512)],
)
def test_the_long_run_density_is_the_reference(real_data, particles, theta, count):
    table = pd.read_csv(real_data / "spp" / f"density_N{particles}.csv")
    options = {"xla_backend_optimization_level": 3}
    draws = jax.jit(settled, static_argnums=(1, 2), compiler_options=options)(
        theta, particles, count
    )
    shares = np.interp(abs(draws), table["U"] + 0.0025, table["density"].cumsum() * 0.01)
    assert stats.kstest(shares, "uniform").pvalue > 0.005
    assert stats.binomtest(int((draws > 0).sum()), count).pvalue > 0.005


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"particles": 1}, "particles"), ({"length": 0.0}, "length"), ({"lone": "x"}, "slow, keep")],
)
def test_bad_options_are_refused(change, cause):
    options = {"particles": 20, "length": 36.0, "speed": 1.0, "lone": "slow"} | change
    with pytest.raises(InputError, match=cause):
        self_propelled(0.3, 2.0, 0.25, **options)
