"""The elk of Morales et al. (2004), against what moveHMM 1.12 gives for them."""

import numpy as np
import pytest
from scipy import stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.binding.inputs import data_for
from movezoo.catalogue import find_model
from movezoo.inference.estimate import Estimate
from movezoo.inference.optimise.mode import objective_for
from movezoo.inference.posterior import circles, relabelling
from movezoo.results.export import without_locations

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiling")]


@pytest.fixture
def elk(real_data):
    return real_data / "tracks" / "elk.csv"


def test_the_elk_give_the_published_fit(elk):
    fit = movezoo.fit("step-angle-hmm", elk, method="mle", cluster="none", progress=False)
    assert fit.converged and fit.summary["log_likelihood"] == pytest.approx(-6935.635, abs=0.01)
    table = fit.parameters.set_index("parameter")
    np.testing.assert_allclose(table["estimate"]["step_mean"], [374, 3247], rtol=0.003)
    np.testing.assert_allclose(table["estimate"]["step_sd"], [399, 4394], rtol=0.003)
    np.testing.assert_allclose(table["estimate"]["angle_mean"], [-3.008, 0.038], atol=0.01)
    np.testing.assert_allclose(table["estimate"]["angle_concentration"], [0.592, 0.208], atol=0.003)
    np.testing.assert_allclose(np.bincount(fit.states["state"]), [0, 520, 215], atol=4)
    back = table.loc["angle_mean"].iloc[0]
    assert -3.3 < back["lower"] < -np.pi and back["estimate"] < back["upper"] < -2.7

    residuals = fit.tree["decoded"]["residual"]
    counts = residuals.count("observation").to_series().to_dict()
    assert counts == {"step": 731, "angle": 725 - 2}  # less the full reversals
    step, angle = residuals.values.T
    assert np.nanstd(step) == pytest.approx(1, abs=0.1)
    # The elk turn right round more often than the model allows, so these are wider than normal.
    turns = fit.tree["observed_data"]["angle"].values[np.isfinite(angle), None]
    each = stats.vonmises([0.592, 0.208], [-3.008, 0.038])
    mixed = stats.norm.ppf((each.cdf(turns) - each.cdf(-np.pi)) @ [0.68, 0.32])
    assert np.nanstd(angle) == pytest.approx(mixed.std(), abs=0.03)

    # Both kinds of density hold nearly all the values, and each state its share of them.
    drawn = movezoo.plots.steps(without_locations(fit)).table
    for name, axis in {"step": np.log10, "angle": np.asarray}.items():
        own = drawn[drawn["quantity"] == name]
        bars, first = own[own["kind"] == "observed"], own[own["state"] == 1]
        area = bars["density"] @ (axis(bars["to"]) - axis(bars["from"]))
        share = np.trapezoid(first["density"], axis(first["value"]))
        assert area == pytest.approx(1, abs=0.01)
        assert share == pytest.approx(fit.states["p_1"].mean(), abs=0.02)


def test_angles_are_found_from_the_far_side_and_matched_round_the_circle(elk, x64):
    model = find_model("step-angle-hmm")
    target = bind(model, data_for(model, elk), {})
    objective, sites = objective_for(target, use_prior=False), target.structure.sites
    angle, concentration = sites["angle_mean"].free, sites["angle_concentration"].free
    point = objective.box.centre.copy()
    point[sites["step_mean"].free] = point[sites["step_sd"].free] = np.log([380, 3500])
    point[angle], point[concentration] = [0.1, 3.0], -9.0
    point = circles.facing(objective, point)
    assert np.cos(point[angle] - [-3.0, 0.0]).min() > 0.9 and point[concentration].min() > -4

    # Only the angles are to tell these draws' states apart, and one has gone round twice.
    wound = point + 4 * np.pi * (np.arange(len(point)) == angle.start)
    draws = np.array([[wound, relabelling.relabel(target, wound, np.array([1, 0]))]])
    weights = np.diag(1.0 * circles.angles(target))
    found = relabelling.aligned(
        objective, Estimate(target, point, draws, weights, 0 * weights, True)
    )
    np.testing.assert_allclose(circles.wrap_angles(found).draws[0], [point, point], atol=1e-9)


@pytest.mark.full
def test_the_elk_switch_with_their_distance_from_water(elk):
    fit = movezoo.fit("step-angle-hmm", elk, method="mle", switching="~ dist_water", progress=False)
    assert fit.summary["log_likelihood"] == pytest.approx(-6927.408, abs=0.01)
    assert fit.tree["estimate"]["step_transition"].dims == ("state", "destination")
    never = fit.parameters.query("parameter == 'zero_mass'").nsmallest(1, "estimate").iloc[0]
    assert never["lower"] == 0 and 0.002 < never["upper"] < 0.05  # about 2 in the state's steps
    assert not any("hardly settle" in warning for warning in fit.warnings)


@pytest.mark.full
def test_daily_fixes_are_simulated_with_bouts_of_several_days():
    table = movezoo.simulate("step-angle-hmm", interval=1440, steps="weibull", animals=1)
    steps = np.hypot(table["x"].diff(), table["y"].diff()).groupby(table["state"]).mean()
    np.testing.assert_allclose(steps, [20, 400], rtol=0.1)
    assert 0.05 < (table["state"].diff() != 0).mean() < 0.12
