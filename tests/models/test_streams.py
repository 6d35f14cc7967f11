"""The emissions of further streams, and what is made of their columns."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from short_tracks import quick_jit

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.groups.stream_histograms import histograms
from movezoo.inference.target import Target
from movezoo.models.parts.emissions.measured import Measured
from movezoo.models.parts.handlers.streams import streaming, streams_in
from movezoo.models.parts.handlers.varying import varying

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")

SPREAD = np.sqrt(np.log(1.25))
CASES = {  # mean, spread, masses at 0 and 1, and the same in SciPy
    "normal": (4.0, 2.0, None, None, stats.norm(4, 2)),
    "lognormal": (4.0, 2.0, 0.2, None, stats.lognorm(SPREAD, scale=4 / np.sqrt(1.25))),
    "gamma": (4.0, 2.0, 0.2, None, stats.gamma(4)),
    "beta": (0.25, 8.0, 0.2, 0.3, stats.beta(2, 6)),
    "poisson": (1.5, None, None, None, stats.poisson(1.5)),
    "bernoulli": (0.3, None, None, None, stats.bernoulli(0.3)),
}


@quick_jit
def scores(emission, values):
    return emission.log_prob(values), emission.cdf(values), emission.up_to(values)


@pytest.mark.parametrize("family", CASES)
def test_densities_match_scipy_and_residuals_are_uniform_even_on_masses(family):
    *parameters, frozen = CASES[family]
    rng, (zero, one) = np.random.default_rng(0), (each or 0.0 for each in parameters[2:])
    values = np.where(rng.random(2000) < one, 1.0, frozen.rvs(2000, random_state=rng))
    values = np.where(rng.random(2000) < zero, 0.0, values)
    emission = Measured(family, *parameters, rng.random(2000))
    density, quantiles, below = jax.device_get(scores(emission, values))
    expected = (1 - zero) * (1 - one) * (frozen.pdf if parameters[1] else frozen.pmf)(values)
    expected += zero * (values == 0) + (1 - zero) * one * (values == 1)
    np.testing.assert_allclose(np.exp(density), expected, rtol=1e-9)
    np.testing.assert_allclose(below, stats.ecdf(values).cdf.evaluate(values), atol=0.04)
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-3


def test_draws_fall_on_the_masses_as_often_as_they_should():
    emission = Measured("lognormal", *CASES["lognormal"][:-1], None)
    draws = np.asarray(quick_jit(lambda key: emission.sample(key, (4000,)))(jax.random.key(0)))
    assert stats.binomtest(int((draws == 0).sum()), 4000, 0.2).pvalue > 1e-3
    assert stats.kstest(draws[draws > 0], CASES["lognormal"][-1].cdf).pvalue > 1e-3


def series(**columns):
    level = np.sin(np.arange(len(next(iter(columns.values())))))
    return movezoo.read_series(pd.DataFrame({"level": level, **columns}), columns="level")


def bound(data, streams, memories=None):
    settings = {"streams": streams, "dwell": "markov"}
    return bind(find_model("gaussian-hsmm"), data, settings, memories=memories)


@pytest.mark.parametrize(
    ("values", "streams", "message"),
    [
        ([1, 2, -3], "a:gamma", "Row 3, column 'a': '-3' cannot come from a gamma stream"),
        ([1, 2.5, 3], "a:poisson", "Row 2, column 'a': '2.5' cannot"),
        ([0, 0.5, 1.5], "a:beta", "Row 3, .* from 0 to 1"),
        (["yes", "No", 2], "a:bernoulli", "Row 3, .* 0 and 1"),
        ([1, np.inf, 3], "a:normal", "Row 2, .* finite"),
        (["1,5", "deep", "2,5"], "a:normal", "Row 2, column 'a': 'deep' is not one clear number"),
        ([0, 2, 2], "a:gamma", "'a' is empty or constant"),
        ([1, 2, 3], "b:normal", "no such column"),
        ([1, 2, 3], "a", "COLUMN:FAMILY"),
        ([1, 2, 3], "a:cauchy", "families are normal"),
        ([1, 2, 3], "a:normal,a:gamma", "second a_mean"),
    ],
)
def test_bad_streams_get_a_message(values, streams, message):
    with pytest.raises(movezoo.InputError, match=message):
        bound(series(a=values), streams)


def test_new_data_keep_the_fitted_streams_parameters_and_may_lack_the_column():
    fitted = bound(series(a=[0, 2, 3], b=[1, 2, 4]), "a:gamma,b:gamma")
    memories = {name: made.memory for name, made in fitted.data.derived.items()}
    new = bound(series(a=[7, 8, 9]), "a:gamma,b:gamma", memories)
    assert list(new.structure.sites) == list(fitted.structure.sites)
    assert list(new.structure.hidden.streams) == ["value", "a"]
    assert streams_in(new.data)[0].constants[0] == 2.5
    with pytest.raises(movezoo.InputError, match="Row 2, column 'b': '0' never occurred"):
        bound(series(b=[1, 0, 2]), "a:gamma,b:gamma", memories)


def test_the_histogram_follows_a_mean_that_differs_between_rows():
    def plain(data):
        z = numpyro.sample("states", movezoo.MarkovChain(np.full((2, 2), 0.5), data.clock))
        emission = movezoo.Switching(z, dist.Normal(), data.clock)
        numpyro.sample("level", emission, obs=data.values[:, 0])

    def model(data):
        shifts = {"calls_mean": np.log([[1, 1], [1, 1], [3, 1], [1, 2], [1, 1]])}
        varying(lambda d: streaming(plain, d, streams="calls:poisson"), data, [lambda *_: shifts])

    data = series(calls=[0, None, 2, 1, 1])
    data = replace(data, derived=bound(data, "calls:poisson").data.derived)
    target = Target(model, data, fixed={"calls_mean": np.array([1.0, 4.0])})
    table = histograms(target, np.zeros(0), np.eye(2)[[0, 0, 0, 1, 1]]).to_dataframe()
    assert table["lower"].tolist() == [-0.5, -0.5, 0.5, 0.5, 1.5, 1.5]
    assert table["observed"].tolist() == [0.25, 0, 0, 0.5, 0.25, 0]
    chances = stats.poisson([[1, 3], [8, 4]]).pmf(np.arange(3)[:, None, None])
    np.testing.assert_allclose(table["fitted"], chances.sum(axis=-1).ravel() / 4)


def test_the_histogram_of_a_positive_stream_without_zeros_has_no_mass():
    depth = np.random.default_rng(0).lognormal(size=50).round(1) + 0.1
    target = bound(series(depth=depth), "depth:lognormal")
    point, states = np.zeros(target.structure.free), np.full((50, 2), 0.5)
    table = histograms(target, point, states).to_dataframe()
    assert (table["lower"] < table["upper"]).all()
    assert table["observed"].sum() == pytest.approx(1)
