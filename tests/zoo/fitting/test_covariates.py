"""Formulas, from the likelihood to the stored fit."""

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import linalg, stats
from short_tracks import quick_jit, track
from synthetic_fit import synthetic_fit

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.filters.cells import Cutoffs
from movezoo.results.export import without_locations

pytestmark = pytest.mark.slow

FORMULAS = {"switching": "~ warmth", "mu": "~ warmth + pen"}
LEAVING, ON_MU = np.array([0.08, -0.05]), np.array([[0.02, 0.0], [0.1, 1.0]])


def generator(mean, effect, warmth):
    return np.exp(effect * warmth)[:, None] / mean[:, None] * np.array([[-1, 1], [1, -1]])


@pytest.fixture(scope="module")
def series():
    """Simulated with none of movezoo's code."""
    rng, rows, state = np.random.default_rng(0), 1200, [0]
    warmth, pen = 20 + 10 * np.sin(np.arange(rows) / 25), np.arange(rows) >= rows // 2
    for each in warmth[1:]:
        chances = linalg.expm(generator(np.array([8.0, 12.0]), LEAVING, each - 20))[state[-1]]
        state.append(rng.choice(2, p=chances))
    mu = 6 * np.array(state) + (ON_MU[state] * np.c_[warmth - 20, pen]).sum(axis=1)
    pen = np.where(pen, "west", "east")
    table = pd.DataFrame({"value": rng.normal(mu), "warmth": warmth, "pen": pen})
    return movezoo.read_series(table, columns="value")


@pytest.fixture(scope="module")
def fit(series, tmp_path_factory):
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        found = movezoo.fit("gaussian-hsmm", series, dwell="markov", method="mle", **FORMULAS)
    finally:
        jax.config.update("jax_disable_most_optimizations", False)
    found.save(folder := tmp_path_factory.mktemp("fit"))
    assert "Covariates" in (folder / "report.html").read_text("utf-8")
    return movezoo.load(folder)


def test_effects_are_recovered_in_the_user_s_units(fit):
    found = fit.parameters.query("parameter.str.endswith('_effect')")
    assert found["term"].tolist() == ["2: warmth", "1: warmth", *["warmth", "pen[west]"] * 2]
    assert (abs(found["estimate"] - np.r_[LEAVING, ON_MU.ravel()]) < 3 * found["sd"]).all()
    assert fit.converged and (found["sd"][:2] < 0.03).all()


def test_the_switching_table_is_the_chain_at_those_values(fit, series):
    table = movezoo.tables.switching(fit, {"warmth": "12, 30"}, "warmth")
    estimate = fit.tree["estimate"]
    effect = estimate["switching_effect"].values[[0, 1], [1, 0], 0]
    for warmth, found in table.groupby("warmth"):
        rates = generator(
            estimate["dwell_mean"].values, effect, warmth - series.table.warmth.mean()
        )
        mean = -1 / np.diag(rates)
        expected = np.r_[linalg.expm(rates).ravel(), mean, mean / mean.sum()]
        np.testing.assert_allclose(found["estimate"], expected, rtol=1e-6)
        assert found["estimate"].between(found["lower"], found["upper"]).all()


def test_the_curves_follow_the_coefficients(fit):
    curves = movezoo.plots.effects(fit).table.query("quantity == 'mu' and state == 2")
    slope, step = fit.tree["estimate"]["mu_effect"].values[1]
    line = curves.query("covariate == 'warmth'")
    np.testing.assert_allclose(np.diff(line["estimate"]) / np.diff(line["value"]), slope)
    np.testing.assert_allclose(np.diff(curves.query("covariate == 'pen'")["estimate"]), step)
    shares = movezoo.plots.occupancy(fit).table.query("state == 2").groupby("quantity")
    model, decoded = (shares.get_group(name) for name in ("time_share", "decoded_share"))
    near = np.interp(decoded["value"], model["value"], model["estimate"])
    assert abs(decoded["estimate"] - near).mean() < 0.12


def test_no_formula_runs_from_a_stored_fit(fit, series, monkeypatch, tmp_path):
    monkeypatch.setattr("formulaic.Formula", None)
    without_locations(fit).save(tmp_path)
    assert len(movezoo.tables.switching(fit)) == 8
    with pytest.raises(movezoo.InputError, match="give it again: --set switching='~ warmth'"):
        movezoo.tables.switching(fit, {"warmth": 5}, "~ other")
    with pytest.raises(movezoo.InputError, match=r"--set mu='~ warmth \+ pen'"):
        movezoo.decode(fit, series, formulas={"switching": "~ warmth"})
    with pytest.raises(movezoo.InputError, match=r"one has a formula.* movezoo decode"):
        movezoo.compare({"one": fit, "other": fit}, held_out=series)


def test_new_data_keep_the_fit_s_centres(fit, series, quick_compiling):
    half = movezoo.read_series(series.table.loc[:599, ["value", "warmth", "pen"]], columns="value")
    decoded = movezoo.decode(fit, half, formulas=FORMULAS)
    terms = [each.tree["decoded"]["log_density"].values[:600] for each in (fit, decoded)]
    np.testing.assert_allclose(*terms, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dwell_mean": "~ warmth"}, 'through --set switching="~ warmth"'),
        ({"sigm": "~ warmth"}, "sigm is no parameter that can vary"),
        ({"switching": "~ warmth", "states": 1}, "With one state"),
        ({"switching": "~ daily(1)"}, "need dates and clock times"),
    ],
)
def test_a_formula_that_cannot_apply_is_refused(series, settings, message):
    with pytest.raises(movezoo.InputError, match=message):
        movezoo.fit("gaussian-hsmm", series, **settings)


def test_the_likelihood_of_tracks_with_covariates_matches_enumeration(x64):
    (times, xy), warmth = track(3, steps=6), np.array([3.0, 9, 4, 1, 8, 6, 2])
    table = pd.DataFrame({"time": times, "x": xy[:, 0] + 5e3, "y": xy[:, 1], "warmth": warmth})
    tracks = movezoo.read_tracks(table, time_unit="min", crs="metres", max_gap=99)
    tau, sigma, mean = np.array([6.0, 3.0]), np.array([4.0, 12.0]), np.array([12.0, 9.0])
    on_sigma, leaving, above = np.array([0.1, -0.05]), np.array([0.2, -0.3]), warmth[:6] - 31 / 6
    settings = {"tau": tau, "sigma": "~ warmth", "error": 3, "dwell_mean": mean, "dwell_shape": 2}
    settings |= {"sigma_effect": on_sigma, "switching_effect": [0, *leaving, 0]}
    target = bind(find_model("hsmm-iou"), tracks, settings | {"switching": "~ warmth"})
    found = quick_jit(lambda t: t.run(given={"sigma": sigma}).log_likelihood())(
        target.with_cutoffs(Cutoffs(8, 8, 8))
    )

    dwells = [stats.gamma(2, scale=each / 2) for each in mean]
    whole, under_way, _ = oracle.scipy_survival(dwells)
    middle, sigmas = (
        (times[:-1] + times[1:]) / 2,
        sigma[:, None] * np.exp(np.outer(on_sigma, above)),
    )

    def joint(states):
        total = np.log(mean[states[0]] / mean.sum())
        for k, first, end in oracle.runs(states):
            moves = oracle.carry_density(np.full(6, tau[k]), sigmas[k], 3.0)
            total += moves(np.arange(first, end), times[first : end + 1], xy[first : end + 1])
            lasts, before = whole if first else under_way, 1.0
            for step in range(first + 1, min(end + 1, 6)):
                now = lasts(k, middle[step] - times[first])
                stay, before = (now / before) ** np.exp(leaving[k] * above[step]), now
                total += np.log(stay if step < end else 1 - stay)
        return total

    np.testing.assert_allclose(found, oracle.enumerate_states(2, 6, joint)[2], atol=1e-6)


def test_a_forbidden_switch_has_no_effect_to_estimate(series, x64):
    settings = {"states": 3, "dwell": "markov", "switching": "~ warmth + pen", "forbid": "1:3"}
    target = bind(find_model("gaussian-hsmm"), series, settings)
    point = np.arange(1.0, 1 + target.structure.free)
    effect = quick_jit(lambda target: target.run(point).values["switching_effect"])(target)
    assert (effect != 0).sum(axis=-1).tolist() == [[0, 2, 0], [2, 0, 2], [2, 2, 0]]


def test_a_fix_s_error_takes_its_own_covariate_and_an_angle_takes_a_formula(x64):
    walk = 5e3 + np.random.default_rng(0).normal(0, 50, (40, 2)).cumsum(axis=0)
    table = pd.DataFrame({"time": np.arange(40), "x": walk[:, 0], "y": walk[:, 1], "sats": 9})
    table.loc[20, "sats"] = 3
    tracks = movezoo.read_tracks(table, time_unit="min")
    target = bind(find_model("cthmm"), tracks, {"error": "~ sats", "sigma": "~ sats"})
    assert [target.data.derived[f"{k}_effect"].rows.argmin() for k in ("error", "sigma")] == [
        20,
        21,
    ]
    target = bind(find_model("step-angle-hmm"), tracks, {"angle_mean": "~ sats"})
    assert target.structure.sites["angle_mean_effect"].shape == (2, 1)


@pytest.mark.parametrize("formula", ["~ lon*lat", "~ sex + utm-northing", "~ I(x_animals**2)"])
def test_a_formula_of_coordinates_is_not_shared(formula):
    with pytest.raises(movezoo.InputError, match="cannot be saved without locations"):
        without_locations(synthetic_fit(options={"sigma": formula}))


@pytest.mark.parametrize(("model", "scale"), [("step-angle-hmm", "odds"), ("cthmm", "rate")])
def test_an_effect_on_switching_is_in_the_chain_s_own_unit(model, scale, x64):
    x, y, warmth = np.random.default_rng(0).normal(0, 50, (3, 30))
    table = pd.DataFrame({"minutes": 5 * np.arange(30), "x": 5e5 + x, "y": 4e6 + y, "w": warmth})
    tracks = movezoo.read_tracks(table, time="minutes", time_unit="min")
    sites = bind(find_model(model), tracks, {"switching": "~ w"}).structure.sites
    assert sites["switching_effect"].unit == f"log {scale} per unit"


def test_a_stored_model_s_name_is_never_run_as_a_file(tmp_path):
    (tmp_path / "model.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(movezoo.InputError, match="Pass the model again"):
        movezoo.decode(synthetic_fit(model=f"{tmp_path}/model.py:f", own_model=False), None)
    assert not (tmp_path / "ran").exists()
