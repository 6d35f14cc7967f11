"""`simulate` draws a model that reads earlier rows in order, and refuses one that reads others."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import movezoo

pytestmark = pytest.mark.usefixtures("quick_compiling")


def homing(tracks):
    step = dist.Normal(0.9 * jnp.roll(tracks.xy, 1, axis=0), 10.0).to_event(1)
    numpyro.sample("position", step, obs=tracks.xy)


def excitable(series):
    """A large value makes the next one vary more."""
    spread = jnp.where(jnp.roll(series.values[:, 0], 1) > 50, 9.0, 1.0)
    numpyro.sample("value", dist.Normal(50.0, spread), obs=series.values[:, 0])


def scaled(series):
    mean = numpyro.sample("mean", dist.Normal(series.values.mean() + 7, 1e-3))
    numpyro.sample("value", dist.Normal(mean, 0.1), obs=series.values[:, 0])


def foreseeing(series):
    y = series.values[:, 0]
    numpyro.sample("value", dist.Normal(jnp.roll(y, -1)), obs=y)


def transformed(series):
    y = series.values[:, 0]
    numpyro.sample("value", dist.Normal(jnp.roll(y, 1)), obs=jnp.log(y))


@pytest.mark.slow
def test_a_model_that_reads_its_own_past_is_drawn_in_order():
    x = movezoo.simulate(homing, animals=20, fixes=500)["x"]
    assert x.var() == pytest.approx(100 / (1 - 0.81), rel=0.15)
    assert x.autocorr() == pytest.approx(0.9, abs=0.015)
    value = movezoo.simulate(excitable, animals=20, fixes=100)["value"]
    np.testing.assert_allclose(value.groupby(value.shift() > 50).std(), [1, 9], rtol=0.15)


@pytest.mark.parametrize("model", [foreseeing, transformed])
def test_a_model_that_cannot_be_drawn_in_order_is_refused(model):
    with pytest.raises(movezoo.InputError, match=f"{model.__name__} cannot be simulated.*'value'"):
        movezoo.simulate(model, animals=1, fixes=30)


def test_a_prior_may_measure_the_data():
    np.testing.assert_allclose(movezoo.simulate(scaled, animals=1, fixes=30)["value"], 7, atol=0.5)
