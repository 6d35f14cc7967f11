"""Published answers from models of ten lines, under default settings."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from published import SCHOOLS, drive, hamilton, quakes, schools, switching_ar
from scipy import stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.optimise import starts
from movezoo.inference.optimise.mode import laplace_approximation, objective_for
from movezoo.inference.pointwise import values_at

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiling")]


@pytest.mark.parametrize(
    ("model", "file", "settings", "log_likelihood", "values"),
    [
        (quakes, "quakes", {}, -342.32, {}),
        pytest.param(quakes, "quakes", {"states": 3}, -329.46, {}, marks=pytest.mark.full),
        (switching_ar, "fedfunds", {}, -264.711, {"slope": [0.763, 1.061]}),
        (hamilton, "rgnp", {}, -181.263, {"mean": [-0.359, 1.164]}),
    ],
)
def test_maximum_likelihood(model, file, settings, log_likelihood, values, real_data, x64):
    columns = "count" if file == "quakes" else "y"
    series = movezoo.read_series(real_data / f"series/{file}.csv", columns=columns)
    target = bind(find_model(model), series, settings)
    found = laplace_approximation(target, 0, use_prior=False)
    assert found.converged
    at_mode = objective_for(found.target, use_prior=False).log_likelihood(found.point)
    assert at_mode == pytest.approx(log_likelihood, abs=0.01)
    for name, value in values.items():
        np.testing.assert_allclose(values_at(target, found.point[None])[name][0], value, atol=0.005)


def test_every_seed_finds_a_state_whose_prior_lies_far_from_the_data(real_data, x64):
    target = bind(find_model(drive), movezoo.read_series(real_data / "series/bball.csv"), {})
    objective = objective_for(target, use_prior=True)
    for seed in range(6):
        found = starts.search(objective, np.random.default_rng(seed))
        values = values_at(target, found.points[0][None])
        assert found.agreed >= 3
        # Stan's means, within half of its standard deviations.
        assert (abs(values["phi"][0] - [1.79, 6.74]) < [0.05, 0.3]).all()
        assert (abs(values["lambda"][0] - [0.0284, 0.076]) < [0.0008, 0.005]).all()


def spread_quantiles(y, sigma, unit=1.0):
    """The posterior of tau by quadrature, with the means integrated out in closed form."""
    taus = unit * np.geomspace(1e-4, 300, 1500)
    logs = [
        stats.multivariate_normal.logpdf(y, cov=np.diag(sigma**2 + tau**2) + 25 * unit**2)
        for tau in taus
    ]
    weights = np.exp(logs - np.max(logs)) * stats.halfcauchy.pdf(taus, scale=5 * unit) * taus
    return np.interp([0.025, 0.5, 0.975], weights.cumsum() / weights.sum(), taus)


@pytest.mark.parametrize(
    ("centred", "precision", "unit"),
    [
        (False, 1, 1.0),
        *(
            pytest.param(*each, marks=pytest.mark.full)
            for each in [(True, 1, 100.0), (False, 50, 1.0)]
        ),
    ],
)
def test_the_eight_schools_in_either_form(centred, precision, unit):
    data = {"y": unit * SCHOOLS["y"], "sigma": unit * SCHOOLS["sigma"] / precision}
    fit = movezoo.fit(schools, data, centred=centred, unit=unit, progress=False)
    assert fit.converged and fit.summary["method"] == "nuts" and fit.warnings == []
    low, middle, high = spread_quantiles(*data.values(), unit)
    draws = fit.tree["posterior"]["tau"].values
    shares = [(draws < each).mean() for each in (low, middle, high)]
    assert (abs(np.subtract(shares, [0.025, 0.5, 0.975])) < [0.015, 0.04, 0.015]).all()


def test_a_centred_hierarchy_has_a_mode_and_its_plate_is_a_dimension():
    fit = movezoo.fit(
        schools, SCHOOLS, method="laplace", predictive="all", draws=200, progress=False
    )
    ends = fit.parameters.set_index("parameter").loc["tau", ["estimate", "upper"]].to_numpy(float)
    np.testing.assert_allclose(ends, spread_quantiles(*SCHOOLS.values())[1:], rtol=0.35)
    assert fit.tree["posterior"]["theta"].dims == ("chain", "draw", "school")
    assert fit.tree["observed_data"]["y"].dims == ("school",)
    assert az.loo_pit(fit.tree)["y"].shape == (8,)
    prior = stats.halfcauchy.logpdf(fit.tree["posterior"]["tau"], scale=5)
    np.testing.assert_allclose(fit.tree["log_prior"]["tau"], prior)


def test_arviz_runs_on_a_model_of_counts(real_data):
    series = movezoo.read_series(real_data / "series/quakes.csv", columns="count")
    fit = movezoo.fit(quakes, series, predictive="all", draws=200, progress=False)
    tree = fit.tree
    assert tree["posterior"].sizes["chain"] == 1  # independent draws get no R-hat
    assert tree["observed_data"]["count"].dtype.kind == "i"
    assert tree["posterior_predictive"]["count"].dtype.kind == "i"
    az.plot_ppc_rootogram(tree, backend="matplotlib")
    plt.close("all")
    assert stats.kstest(az.loo_pit(tree)["count"], "uniform").pvalue > 0.01
    sensitivity = az.psense_summary(tree, var_names="rate")
    assert (sensitivity["prior"] < 0.05).all() and (sensitivity["likelihood"] > 0.05).all()
