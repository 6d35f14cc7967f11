"""spp-fpe from file to report. One fit is made, and the other tests reuse what it compiled."""

import json
from dataclasses import replace

import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, special, stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.binding.thinning import thinning
from movezoo.catalogue import find_model
from movezoo.cautions.of_estimates import about_edges
from movezoo.groups import simulator_summary
from movezoo.inference.execution import batches
from movezoo.inference.target import Target
from movezoo.results.parameters import Parameters

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spp")]
SETTINGS = {"particles": 20, "eta": 0.25, "density": "direct"}
TRUTH = special.logit([0.03, 0.2])


@pytest.fixture(scope="module")
def observed(real_data):
    return pd.read_csv(real_data / "spp" / "obs_N20.csv")


@pytest.fixture(scope="module")
def reference(real_data):
    return json.loads((real_data / "spp" / "reference.json").read_text())["cases"]["N20"]


@pytest.fixture(scope="module")
def fit(observed):
    return movezoo.fit("spp-fpe", observed, seed=5, progress=False, **SETTINGS)


def target_of(values, **settings):
    data = movezoo.read_series(pd.DataFrame({"U": values}))
    return replace(bind(find_model("spp-fpe"), data, SETTINGS | settings), seed=1)


def test_the_posterior_is_the_reference(fit, reference):
    assert fit.converged and fit.warnings == [] and fit.summary["method"] == "surrogate"
    for name, expected in reference["posterior"].items():
        found = fit.parameters.set_index("parameter").loc[name]
        assert abs(found["estimate"] - expected["q50"]) < 0.25 * expected["sd"]
        assert found["sd"] == pytest.approx(expected["sd"], rel=0.2)
    assert fit.summary["inference"]["simulations"] < fit.summary["inference"]["ess"]
    assert fit.tree["diagnostics"]["geweke"].shape == (2,)
    assert 0.3 < az.loo(fit.tree).p < 3


def test_the_fit_saves_loads_and_reports(fit, tmp_path):
    fit.save(tmp_path / "out")
    assert movezoo.load(tmp_path / "out").tree.identical(fit.tree)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "The fitted simulator" in page and "Posterior and emulator" in page
    assert f"evaluated {fit.summary['inference']['simulations']} times" in page
    assert "We fixed eta at 0.25." in page and "Fixes whose state" not in page


def test_the_likelihood_is_the_reference_and_none_where_groups_diverge(x64, observed, reference):
    points = np.r_[TRUTH + 1e-9 * np.arange(8)[:, None], special.logit([[0.21, 0.2]])]
    terms, variances = batches.simulate(target_of(observed["U"]), points)
    values = terms.sum(axis=1)
    assert values[:8].mean() == pytest.approx(reference["log_likelihood_at_truth"], abs=0.2)
    assert 0.4 < values[:8].std() / variances[:8].mean() ** 0.5 < 2
    assert values[8] == -np.inf


def slowly(values):
    memory = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=len(values)))
    return np.sort(abs(values))[memory.argsort().argsort()]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda u: np.r_[u[1:], 2.0], "cannot produce 1 of the 200"),
        (lambda u: 30 * u, "far outside the simulator's usual range, -1.5 to 1.5"),
        (lambda u: 0.85 * u, "does not reproduce"),
        (slowly, "Thin them to one in every"),
    ],
)
def test_observations_that_do_not_suit_get_a_warning(x64, observed, spoil, cause):
    (warning,) = simulator_summary.summarise(
        target_of(spoil(observed["U"].to_numpy()), thin=1), TRUTH
    )[1]
    assert cause in str(warning)


def test_thinning_goes_to_where_the_correlation_is_a_tenth():
    noise = np.random.default_rng(1).normal(size=50_000)
    assert thinning(noise[:200]) == 1
    assert abs(thinning(signal.lfilter([1], [1, -0.9], noise)) - 22) <= 3


def test_dependent_observations_are_thinned_and_missing_ones_left_out(x64):
    rng = np.random.default_rng(1)
    size = 0.7 + 0.03 * signal.lfilter([1], [1, -0.9], rng.normal(size=4000))
    values = size * rng.choice([-1, 1], len(size))  # the signs hide the dependence
    data = target_of(np.insert(values, [5, 9], np.nan)).data
    every = round(len(values) / len(data.values))
    assert 15 <= every <= 40  # the correlation falls to a tenth at a lag of 22
    np.testing.assert_array_equal(data.values[:, 0], values[::every])
    assert thinning(abs(data.values[:, 0])) == 1
    assert f"one in every {every} was kept" in data.record["fit_notes"][-1]
    assert data.record["dropped"] == {"missing_value": 2, "thinning": 4000 - len(data.values)}
    assert target_of(values, thin=1).rows == 4000
    assert target_of(rng.permutation(values)[:500]).rows == 500
    assert target_of(rng.normal(size=20_002)).rows == 10_001


def test_draws_that_crowd_an_edge_of_the_prior_are_named(x64):
    def model(data):
        for name in ("inside", "low", "high", "flat"):
            numpyro.sample(name, dist.Uniform(0.0, 10.0))

    normal = stats.norm.ppf(np.linspace(0.001, 0.999, 1000))[None]
    draws = {"inside": 0.4 + 0.1 * normal, "low": abs(normal), "high": 10 - abs(normal)}
    draws["flat"] = 10 * stats.norm.cdf(normal)
    posterior = xr.Dataset({name: (("chain", "draw"), each) for name, each in draws.items()})
    flat, high, low = about_edges(Target(model, None), Parameters(None, None, posterior))
    assert "do not identify flat" in flat.fact
    assert "high presses on its prior's upper edge, 10" in high.fact
    assert "low presses on its prior's lower edge, 0" in low.fact


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (50, {"method": "nuts"}, "Use surrogate"),
        (50, {"cluster": "id"}, "smooth likelihood"),
        (50, {"kernel": "exact"}, "not surrogate"),
        (5, {}, "Give more"),
        (20_001, {"thin": 1}, "thin them"),
        (50, {"thin": 0.5}, "whole number"),
        (50, {"thin": 6}, "needs 10"),
    ],
)
def test_what_cannot_work_is_refused_at_once(rows, options, cause):
    with pytest.raises(movezoo.InputError, match=cause):
        movezoo.fit("spp-fpe", pd.DataFrame({"U": np.sin(range(rows))}), progress=False, **options)


def test_the_listing_offers_only_surrogate():
    assert movezoo.list_models().set_index("model")["methods"]["spp-fpe"] == ["surrogate"]
