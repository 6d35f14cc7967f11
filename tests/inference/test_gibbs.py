from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import two_levels
from arviz_stats.base import array_stats
from interruptions import assert_resumes

from movezoo import InputError, Kernel
from movezoo.inference.backends.gibbs import gibbs
from movezoo.inference.kernels.catalogue import KERNELS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64")]


def assert_is_the_posterior(estimate, least_size):
    _, mean, sd = two_levels.posterior()
    draws = np.moveaxis(estimate.draws, -1, 0)
    assert array_stats.ess(draws).min() > least_size
    assert (abs(draws.mean(axis=(1, 2)) - mean) < 4 * array_stats.mcse(draws)).all()
    assert (abs(draws.std(axis=(1, 2)) - sd) < 4 * array_stats.mcse(draws, method="sd")).all()


def counted(step):
    traces = []
    return traces, lambda *arguments: (traces.append(1), step(*arguments))[1]


def test_draws_the_posterior_and_mixes_although_bouts_are_short():
    estimate = gibbs(two_levels.target(), 0, chains=2, draws=600)
    assert_is_the_posterior(estimate, least_size=500)
    assert estimate.sampled and estimate.draws.shape == (2, 600, 2)
    assert estimate.sequences.shape == (2, 500, two_levels.ROWS)
    assert {stat.shape for stat in estimate.stats.values()} == {(2, 600)}
    assert estimate.record["kernel"] == "exact"
    assert set(estimate.record["acceptance"]) == {"filter", "parameters", "summed out"}


@pytest.fixture
def short_warm_up(monkeypatch):
    monkeypatch.setattr("movezoo.inference.backends.gibbs.WARM_UP", 30)


def test_the_seed_decides_the_draws(short_warm_up):
    first, again, other = (gibbs(two_levels.target(), s, chains=2, draws=5) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.draws, again.draws)
    np.testing.assert_array_equal(first.sequences, again.sequences)
    assert not np.array_equal(first.draws, other.draws)


def test_goes_on_from_any_save_with_the_same_draws(tmp_path, short_warm_up):
    assert_resumes(partial(gibbs, two_levels.target(), 1, chains=2, draws=60), tmp_path)


@pytest.mark.full
def test_a_local_kernel_draws_the_posterior_and_is_traced_once():
    traces, step = counted(KERNELS["mutation"].step)
    estimate = gibbs(two_levels.target(), 0, kernel=Kernel("mutation", step), chains=1)
    assert_is_the_posterior(estimate, least_size=25)
    assert set(estimate.record["acceptance"]) == {"shift", "add", "remove", "parameters"}
    assert len(traces) == 1


def test_a_users_own_kernel_draws_the_posterior_and_is_traced_once():
    def flip(key, states, posterior):
        def one(states, key):
            where, judge = jax.random.split(key)
            row = jax.random.randint(where, (), 0, len(states))
            new = states.at[row].set(1 - states[row])
            gain = jnp.sum(posterior.terms(new) - posterior.terms(states))
            accepted = jnp.log(jax.random.uniform(judge)) < gain
            return jnp.where(accepted, new, states), accepted

        states, accepted = jax.lax.scan(one, states, jax.random.split(key, 200))
        return states, {"flip": (accepted.sum(), len(accepted))}

    traces, step = counted(flip)
    estimate = gibbs(two_levels.target(), 0, kernel=Kernel("mine", step), chains=1)
    assert_is_the_posterior(estimate, least_size=25)
    assert estimate.record["kernel"] == "mine" and 0 < estimate.record["acceptance"]["flip"] < 1
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [(lambda key, z, _: z, "must return .states"), (lambda key, z, _: (z / 1, {}), "as integers")],
)
def test_a_kernel_that_returns_the_wrong_thing_is_told_so(step, message):
    with pytest.raises(InputError, match=message):
        gibbs(two_levels.target(), 0, kernel=Kernel("wrong", step))


def test_one_state_gives_the_conjugate_posterior():
    draws = gibbs(two_levels.target(1, leave=0.5), 0, kernel="virtual", chains=1).draws[..., 0]
    precision = two_levels.ROWS + 0.4**-2 + 0.3**-2
    mean = (two_levels.series().values.sum() + 2.0 / 0.4**2 + 1.0 / 0.3**2) / precision
    assert abs(draws.mean() - mean) < 4 * array_stats.mcse(draws)
    assert abs(draws.std() - precision**-0.5) < 4 * array_stats.mcse(draws, method="sd")


@pytest.mark.parametrize("options", [{"kernel": "nuts"}, {"chains": 0}, {"draws": 1.5}])
def test_bad_options_are_refused_before_the_target_is_touched(options):
    with pytest.raises(InputError):
        gibbs(None, 0, **options)
