"""Models with no hidden states, whose answers are known in closed form."""

from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from interruptions import assert_resumes
from scipy import stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import METHODS, find_model

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiling")]

RNG = np.random.default_rng(0)
X = np.c_[np.ones(80), RNG.normal(1.0, 1.0, 80)]
DATA = {"x": X, "y": X @ [1.0, 2.0] + RNG.normal(size=80)}
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(2) / 9)
MEAN, SD = COVARIANCE @ X.T @ DATA["y"], np.sqrt(np.diag(COVARIANCE))


def line(data, used=2):
    slope = numpyro.sample("slope", dist.Normal(0.0, 3.0).expand([used]))
    numpyro.sample("y", dist.Normal(data["x"][:, :used] @ slope, 1.0), obs=data["y"])


def level(series):
    mean = numpyro.sample("mean", dist.Normal(0.0, 100.0))
    numpyro.sample("y", dist.Normal(mean, 1.0), obs=series.values[:, 0])


def fitted(model=line, data=DATA, **settings):
    return movezoo.fit(model, data, progress=False, **settings)


@pytest.mark.parametrize("method", ["mle", "laplace", "nuts", "svi"])
def test_each_method_finds_the_exact_posterior(method):
    fit = fitted(method=method)
    assert fit.converged, fit.warnings
    assert fit.warnings == []
    assert (abs(fit.parameters["estimate"] - MEAN) < 0.15 * SD).all()
    np.testing.assert_allclose(fit.parameters["sd"], SD, rtol=0.1)
    np.testing.assert_allclose(fit.parameters["upper"], MEAN + 1.96 * SD, atol=0.3 * SD.min())
    draws = fit.tree["posterior"]["slope"].values
    exact = stats.norm.logpdf(DATA["y"], draws @ X.T)
    stored = fit.tree["log_likelihood"]["y"].values
    np.testing.assert_allclose(stored.mean(axis=(0, 1)), exact.mean(axis=(0, 1)), atol=0.005)
    np.testing.assert_allclose(stored.sum(axis=-1), exact.sum(axis=-1), atol=0.5)


@pytest.mark.parametrize(
    "guide", ["diagonal", *(pytest.param(g, marks=pytest.mark.full) for g in ("low-rank", "flow"))]
)
def test_guides(guide):
    fit = fitted(method="svi", guide=guide)
    # A guide with no correlations finds the spread of each slope given the other.
    sd = np.diag(np.linalg.inv(COVARIANCE)) ** -0.5 if guide == "diagonal" else SD
    assert (abs(fit.parameters["estimate"] - MEAN) < 0.25 * SD).all()
    np.testing.assert_allclose(fit.parameters["sd"], sd, rtol=0.15)


@pytest.mark.parametrize(("method", "times"), [("nuts", 4), ("svi", 1)])
def test_goes_on_from_a_save_with_the_same_draws(method, times, tmp_path, x64):
    options = {"chains": 1} if method == "nuts" else {}
    run = partial(METHODS[method].run, bind(find_model(line), DATA, {}), 0, **options)
    assert_resumes(run, tmp_path, times)


def test_comparison_equals_exact_leave_one_out():
    def left_out(x):
        spread = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / 9)
        rest = 1 - np.einsum("ij,jk,ik->i", x, spread, x)
        errors = (DATA["y"] - x @ spread @ x.T @ DATA["y"]) / rest
        return stats.norm.logpdf(errors, scale=rest**-0.5)

    ranking = movezoo.compare({"flat": fitted(used=1, method="mle"), "line": fitted()})
    better, worse = left_out(X), left_out(X[:, :1])
    assert list(ranking["name"]) == ["line", "flat"]
    np.testing.assert_allclose(ranking["elpd"], [better.sum(), worse.sum()], atol=0.6)
    assert ranking["dse"][1] == pytest.approx(np.sqrt(80) * (better - worse).std(), rel=0.03)
    assert ranking["aic"].isna().tolist() == [True, False]


def test_a_posterior_that_is_no_gaussian_is_corrected():
    def ridge(data):
        a, b = numpyro.sample("ab", dist.Normal(0.5, 2.0).expand([2]))
        numpyro.sample("y", dist.Normal(a * b, 1.0), obs=data["y"])

    fit = fitted(ridge)
    assert "corrected" in fit.summary["notes"][0]
    assert not any("--" in warning for warning in fit.warnings)
    product = fit.tree["posterior"]["ab"].prod("ab_dim_0")
    assert product.mean() == pytest.approx(DATA["y"].mean(), abs=0.05)
    assert product.std() == pytest.approx(80**-0.5, rel=0.2)


def test_clusters_give_the_spread_of_their_means():
    rng, day = np.random.default_rng(1), np.arange(40 * 24) // 24
    time = pd.date_range("2024-01-01", periods=len(day), freq="h")
    table = pd.DataFrame({"time": time, "y": rng.normal(size=40)[day] + rng.normal(size=len(day))})
    plain, clustered = fitted(level, table, cluster="none"), fitted(level, table, cluster="day")
    low, high = stats.ttest_1samp(table.groupby(day)["y"].mean(), 0).confidence_interval()
    assert plain.parameters["sd"].item() == pytest.approx(len(day) ** -0.5, rel=0.05)
    width = (clustered.parameters["upper"] - clustered.parameters["lower"]).item()
    assert width == pytest.approx(high - low, rel=0.06)
    chosen = fitted(level, table)
    # Blocks that are not told of the days are longer and fewer, so their spread is less sure.
    assert 0.75 < chosen.parameters["sd"].item() / (width / 3.92) < 2
    assert "dependence within" in chosen.summary["notes"][0] and chosen.warnings == []

    fits = {"fitted": chosen, "fixed": fitted(level, table, mean=1.0)}
    gain = stats.norm.logpdf(table["y"], table["y"].mean()) - stats.norm.logpdf(table["y"], 1.0)
    by_day = np.sqrt(40) * pd.Series(gain).groupby(day).sum().std()
    by_day *= stats.t.ppf(0.975, 39) / 1.96
    assert movezoo.compare(fits, cluster="day")["dse"][1] == pytest.approx(by_day, rel=0.06)
    assert 0.75 < movezoo.compare(fits)["dse"][1] / by_day < 2
    assert movezoo.compare(fits, cluster="none")["dse"][1] < by_day / 2
    both = {"fitted": clustered, "fixed": fitted(level, table, mean=1.0, cluster="day")}
    assert movezoo.compare(both)["dse"][1] == pytest.approx(by_day, rel=0.1)
    with pytest.raises(movezoo.InputError, match="same --cluster"):
        movezoo.compare({"plain": plain, "clustered": clustered})


def test_a_replaced_prior_is_used_and_named_as_the_source():
    fit = fitted(priors={"slope": dist.Normal(5.0, 0.001)})
    np.testing.assert_allclose(fit.parameters["estimate"], 5, atol=0.01)
    assert fit.summary["priors"] == {"slope": "Normal(5, 0.001)"}
    assert "set by the prior" in fit.warnings[0]


@pytest.mark.parametrize("method", ["gibbs", "mcem"])
def test_methods_that_need_states_name_those_that_do_not(method):
    with pytest.raises(movezoo.InputError, match=r"site 'y' .* mle, laplace, nuts, svi"):
        fitted(method=method)


@pytest.mark.parametrize(
    ("prior", "method"),
    [
        (dist.Normal(0.0, 1.0), "mle"),
        (dist.ImproperUniform(dist.constraints.real, (), ()), "laplace"),
    ],
)
def test_an_estimate_far_outside_the_priors_scale_is_reached(prior, method):
    def far(y):
        mean = numpyro.sample("mean", prior)
        numpyro.sample("y", dist.Normal(mean, 200.0), obs=y)

    y = np.random.default_rng(2).normal(900, 200, 16)
    fit = fitted(far, y, method=method, predictive=4)
    assert fit.converged
    assert fit.parameters["estimate"].item() == pytest.approx(y.mean(), abs=5)
    assert fit.parameters["sd"].item() == pytest.approx(50, rel=0.05)
    assert fit.tree["posterior_predictive"]["y"].shape == (1, 4, 16)


def test_sample_shape_is_kept_and_names_that_cannot_be_stored_are_refused():
    def model(data, name="slope"):
        slope = numpyro.sample(name, dist.Normal(0.0, 3.0), sample_shape=(2,))
        numpyro.sample("y", dist.Normal((data["x"] * slope).sum(axis=1), 1.0), obs=data["y"])

    np.testing.assert_allclose(fitted(model).parameters["estimate"], MEAN, atol=0.01)
    for name in ("a/b", "draw"):
        with pytest.raises(movezoo.InputError, match="cannot be stored"):
            fitted(model, name=name)
