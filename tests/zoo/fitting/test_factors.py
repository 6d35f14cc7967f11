"""A `numpyro.factor` shapes the estimates, and is no observation."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference import passes

pytestmark = pytest.mark.usefixtures("quick_compiling")
Y = np.random.default_rng(0).normal(3.0, 1.0, 30)


def penalised(data):
    mean = numpyro.sample("mean", dist.Normal(0.0, 1e3))
    numpyro.factor("shrink", -10 * mean**2 / 2)
    numpyro.sample("y", dist.Normal(mean), obs=data)


@pytest.mark.parametrize("method", ["mle", "laplace"])
def test_a_penalty_moves_the_estimate_and_is_not_in_the_likelihood(method, brief_checks):
    fit = movezoo.fit(penalised, Y, method=method, progress=False)
    mean = Y.sum() / (len(Y) + 10)
    assert fit.tree["estimate"]["mean"] == pytest.approx(mean, abs=1e-3)
    assert fit.parameters["sd"].item() == pytest.approx(40**-0.5, rel=0.05)
    assert fit.summary["log_likelihood"] == pytest.approx(
        stats.norm.logpdf(Y, mean).sum(), abs=0.05
    )
    assert fit.summary["observed"] == ["y"]
    assert fit.tree["log_likelihood"]["y"].shape[2:] == Y.shape


def test_a_factor_is_likelihood_if_it_scores_each_row_or_stands_alone(x64):
    def alone(data):
        numpyro.factor("y", -((data - numpyro.sample("mean", dist.Normal())) ** 2))

    def by_row(series):
        alone(series.values[:, 0])
        numpyro.sample("again", dist.Normal(), obs=series.values[:, 0])

    found = passes.terms(bind(find_model(alone), Y, {}), np.zeros(1))
    np.testing.assert_allclose(found, -(Y**2))
    series = movezoo.read_series(pd.DataFrame({"y": Y}))
    found = passes.terms(bind(find_model(by_row), series, {}), np.zeros(1))
    np.testing.assert_allclose(found, stats.norm.logpdf(Y) - Y**2)
