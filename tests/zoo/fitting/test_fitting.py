"""A fit of tracks, from the user's side."""

import json

import arviz as az
import numpy as np
import oracle
import pandas as pd
import pytest
import xarray as xr
from small_data import simulated

import movezoo

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("hsmm-iou"),
    pytest.mark.usefixtures("brief_checks"),
]


def fitted(table, **settings):
    return movezoo.fit("hsmm-iou", table, progress=False, **settings)


def said(fit, words):
    return any(words in warning for warning in fit.warnings)


@pytest.fixture(scope="module")
def table():
    return simulated("hsmm-iou", tau=(40, 60), seed=1)


@pytest.fixture(scope="module")
def fit(table):
    return fitted(table, predictive=8)


def test_parameters_are_recovered_in_order(table, fit):
    truth = table.attrs["parameters"]
    for row in fit.parameters.query("parameter != 'transition'").itertuples():
        value = truth[row.parameter]
        assert (
            abs(row.estimate - (value if pd.isna(row.state) else value[row.state - 1]))
            < 3.5 * row.sd
        )
    assert fit.summary["inference"]["starts_agreed"] >= 2
    assert not said(fit, "switch together")


@pytest.mark.full
def test_shuffled_rows_and_another_origin_change_nothing(table):
    fit = fitted(table)  # the fixture is made before `brief_checks`, so it has other draws
    moved = table.assign(x=table["x"] + 123_456, y=table["y"] - 2e6).sample(frac=1, random_state=0)
    other = fitted(moved.assign(time=moved["time"] + pd.Timedelta(days=400)))
    pd.testing.assert_frame_equal(other.parameters, fit.parameters, rtol=1e-3)
    assert other.states["state"].equals(fit.states["state"])


def test_arviz_works_on_the_stored_file(fit, tmp_path):
    fit.save(tmp_path / "fit")
    tree = az.from_netcdf(tmp_path / "fit" / "fit.nc")
    assert "tau[2]" in az.summary(tree).index
    assert 0 < fit.summary["log_likelihood"] - az.loo(tree).elpd < 20
    for plot in (az.plot_trace, az.plot_ppc_dist, az.plot_forest):
        options = {"num_samples": 4} if plot is az.plot_ppc_dist else {}
        assert plot(tree, backend="none", **options).viz


def test_predictions_start_at_each_burst_and_move_as_the_data_do(fit):
    seen, drawn = (
        fit.tree[group]["position"] for group in ("observed_data", "posterior_predictive")
    )
    assert drawn.dims == ("chain", "draw", "observation", "axis")
    assert np.allclose((drawn - seen).sel(observation=[0, 250]), 0)
    lengths = [abs(x.sel(observation=slice(249)).diff("observation")).mean() for x in (drawn, seen)]
    assert 0.6 < lengths[0] / lengths[1] < 1.6
    assert fit.tree["prior"]["tau"].std() > 3 * fit.tree["posterior"]["tau"].std()


def test_decoding_the_same_data_gives_the_same_states(table, fit, tmp_path, quick_compiling):
    fit.save(tmp_path / "fit", locations=False)
    again = movezoo.decode(tmp_path / "fit", table, progress=False)
    pd.testing.assert_frame_equal(again.states, fit.states, atol=1e-6)
    assert again.parameters.equals(fit.parameters)
    assert again.summary["log_likelihood"] == pytest.approx(fit.summary["log_likelihood"])
    with pytest.raises(movezoo.InputError, match="one is a fit and one a decoding"):
        movezoo.compare({"fit": fit, "decoded": again})


def test_held_out_animals_prefer_the_fit_to_their_like(fit, caplog):
    slower = fitted(simulated("hsmm-iou", tau=(40, 60), sigma=(4, 50), seed=2))
    new = simulated("hsmm-iou", tau=(40, 60), seed=3).assign(id=lambda t: "new " + t["id"])
    ranking = movezoo.compare({"slower": slower, "alike": fit}, held_out=new)
    assert list(ranking["name"]) == ["alike", "slower"]
    assert ranking["elpd_diff"][1] < -3 * ranking["dse"][1]
    assert "not held out" not in caplog.text
    with pytest.raises(movezoo.InputError, match="different observations"):
        movezoo.compare({"slower": slower, "alike": fit})


def test_without_locations_nothing_tells_where(table, tmp_path):
    degrees = table.assign(
        lon=12.3456 + table["x"] % 4e5 / 1e6, lat=47.6543 + table["y"] % 3.9e6 / 1e6
    )
    fit = fitted(degrees.drop(columns=["x", "y"]).round({"lon": 6, "lat": 6}), predictive=4)
    fit.save(tmp_path, locations=False)
    assert list(pd.read_csv(tmp_path / "states.csv")) == [
        "id",
        "time",
        "state",
        "p_1",
        "p_2",
        "burst",
        "row",
    ]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["data"]["projection"] is None
    assert "rounding" not in summary["scales"]
    assert "Maps of the tracks" not in (tmp_path / "report.html").read_text("utf-8")
    stored = xr.load_datatree(tmp_path / "fit.nc")
    assert "lon_0" not in stored.attrs["summary"]
    pairs = [
        v for node in stored.subtree for v in node.data_vars.values() if "observation" in v.dims
    ]
    assert {d for v in pairs for d in v.dims} == {"observation", "state", "sample", "chain", "draw"}
    assert "lon" in fit.states


def test_awkward_tracks_fit(table):
    """Fixes a second apart, a gap of months, and steps of length zero."""
    steps = np.tile(np.r_[[1800] * 100, [1] * 20, 1e7, [1800] * 129], 2)
    awkward = table.assign(time=table["time"][0] + pd.to_timedelta(steps.cumsum(), "s"))
    awkward.loc[100:119, ["x", "y"]] = table.loc[99, ["x", "y"]].to_numpy(float)
    awkward.loc[350:369, ["x", "y"]] = table.loc[349, ["x", "y"]].to_numpy(float)
    fit = fitted(awkward)
    assert fit.summary["data"]["bursts"] == 4
    error, others = (fit.parameters.query(f"parameter {sign} 'error'") for sign in ("==", "!="))
    assert np.isfinite(others[["estimate", "sd", "lower", "upper"]]).all(axis=None)
    assert error["lower"].item() == 0 and np.isfinite(error["upper"].item())
    assert np.isfinite(fit.states[["p_1", "p_2"]]).all(axis=None)
    assert said(fit, "rounding")


@pytest.mark.full
def test_far_apart_fixes_cannot_measure_tau():
    fit = fitted(simulated("hsmm-iou", tau=0.2, seed=4))
    tau, speed = (fit.parameters.query(f"parameter == '{name}'") for name in ("tau", "speed"))
    assert (tau["lower"] == 0).all() and (tau["upper"] > 0.2).all() and tau["estimate"].isna().all()
    assert np.isinf(speed["upper"]).all() and speed["estimate"].isna().all()
    assert movezoo.predict(fit, distance=True)["distance"].isna().all()


@pytest.mark.full
def test_one_state_has_the_dense_gaussians_likelihood(table, quick_compiling):
    first = table.head(60)
    fit = fitted(first, states=1, method="mle", error=5)
    tau, sigma = (fit.tree["estimate"][name].item() for name in ("tau", "sigma"))
    minutes, xy = 30.0 * np.arange(60), first[["x", "y"]].to_numpy()

    def dense(tau, sigma):
        return oracle.reset_density([tau], [sigma], 5.0)(np.zeros(59, int), minutes, xy)

    best = dense(tau, sigma)
    assert fit.summary["log_likelihood"] == pytest.approx(best, abs=1e-5)
    assert fit.summary["aic"] == pytest.approx(4 - 2 * best)
    assert fit.summary["bic"] == pytest.approx(2 * np.log(59) - 2 * best)
    for factor in (0.98, 1.02):
        assert dense(tau * factor, sigma) < best
        assert dense(tau, sigma * factor) < best


def test_priors_scale_with_the_data_and_can_be_replaced(table, quick_compiling):
    plain = movezoo.priors("hsmm-iou", table).set_index("parameter")
    wide = table.assign(x=10 * table["x"], y=10 * table["y"])
    chosen = {"priors": {"error": "Normal(50, 5)"}, "tau": 4, "shortest_bout": 60}
    other = movezoo.priors("hsmm-iou", wide, **chosen).set_index("parameter")
    assert np.allclose(
        other.loc["sigma", "median"] / plain.loc["sigma", "median"].mean(), 10, rtol=0.2
    )
    assert other.loc["error", "prior"] == "Normal(50, 5)"
    assert other.loc["error", "upper"] == pytest.approx(59.8, abs=0.5)
    assert (other.loc["tau", "prior"] == "fixed").all()
    assert other.loc["dwell_mean", "prior"].str.startswith("60 + LogNormal(").all()
