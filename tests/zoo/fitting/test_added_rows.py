"""Rows with no fix must not change what the other settings mean."""

import collars
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from synthetic_fit import fit_of, synthetic_fit

import movezoo
from movezoo.binding import trial_fits
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.cautions.of_data import about_data
from movezoo.gaps.filling import Plan, filled
from movezoo.gaps.stored import by_fix
from movezoo.groups import agreement
from movezoo.models.parts.handlers import known
from movezoo.models.parts.midpoints import at_fixes, state_rows
from movezoo.models.parts.unobserved import UNOBSERVED, fix_of_rows, holds_fix
from movezoo.results import grouping

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64")]


@pytest.fixture(scope="module")
def path():
    return collars.animal(np.random.default_rng(0), 12)


@pytest.fixture
def hourly(path):
    return collars.every(np.random.default_rng(1), path, 60)


@pytest.fixture
def den(path):
    return collars.every(np.random.default_rng(1), path, 5, success=(0.02, 0.9))


def in_parts(table, **reading):
    return filled(movezoo.read_tracks(table, **reading), Plan(grain=15.0))


def bound(model, table, priors=None, **settings):
    return trial_fits.bound(find_model(model), movezoo.read_tracks(table), settings, priors)


@pytest.mark.parametrize("most", [100, 500, 10_000])
def test_terms_fall_in_the_same_blocks_however_steps_are_cut(hourly, most, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_TERMS", most)
    monkeypatch.setattr(grouping, "BLOCKS", 25)
    table = hourly.drop(index=range(100, 130))
    whole, cut = movezoo.read_tracks(table), in_parts(table)
    expected = grouping.blocks(whole, whole.clock.step > 0)
    found = grouping.blocks(cut, cut.clock.step > 0)
    np.testing.assert_array_equal(found, expected[fix_of_rows(cut)])


def test_compare_says_that_only_one_fit_counts_the_failures():
    fits = {
        "own": synthetic_fit(),
        "default": synthetic_fit(derived={UNOBSERVED: {"missed": True}}),
    }
    with pytest.raises(movezoo.InputError, match="Fit default again with --set fill_gaps=none"):
        movezoo.compare(fits)


def test_a_samplers_scores_of_added_rows_are_named_by_their_fixes(hourly):
    rows = in_parts(hourly)
    fit = fit_of(rows, np.ones(len(rows.xy)), observed=["position"])
    scores = {"geweke_fix": ("fix", [0.1, 0.2, 0.3])}
    fit.tree["diagnostics"] = xr.Dataset(scores, {"fix": [1, 4, len(rows.xy) - 2]})
    named = movezoo.plots.geweke(by_fix(fit, rows)).table["quantity"]
    assert list(named) == [f"a at {time}" for time in hourly["time"].iloc[[1, 1, -1]]]


def test_a_discrete_chain_keeps_its_bouts_when_steps_are_cut(hourly):
    settings = {"dwell": "discrete", "dwell_mean": 240, "errors": "normal"}
    target = bind(find_model("hsmm-iou"), in_parts(hourly), settings)
    change = target.run(np.zeros(target.structure.free)).hidden.chain.change(np.arange(2, 10))
    np.testing.assert_allclose(change[:, 0, 1], 15 / 240)


@pytest.mark.parametrize("model", ["cthmm", "step-angle-hmm"])
def test_a_label_binds_the_state_that_its_fix_is_given(den, model):
    fixes = den.dropna()
    labels = fixes["truth"].where(np.arange(len(fixes)) != 1)  # the first lends its own
    target = bound(model, den.assign(seen=labels), known="seen")
    sets = target.data.derived[known.SITE].rows
    assert not holds_fix(target.data).all()
    expected = np.r_[np.nan, labels.iloc[0], labels.iloc[2:]]
    np.testing.assert_array_equal(sets[state_rows(target.data)], expected)
    np.testing.assert_array_equal(at_fixes(target.data, sets), expected)
    assert list(agreement.labels_in(target, "truth")) == list(fixes["truth"].astype(str))


def test_a_span_that_holds_only_added_rows_is_named(den):
    failed = den["x"].isna().rolling(5, center=True).min() == 1
    middle = den["time"][failed & (den.index > den["x"].first_valid_index())].iloc[0]
    starts, ends = [middle], [middle + pd.Timedelta(minutes=5)]
    last = den.dropna()["time"].iloc[-1]
    spans = pd.DataFrame({"start": [*starts, last], "end": [*ends, last], "state": [1, 2]})
    warnings = bound("cthmm", den, known=spans).data.record["warnings"]
    assert any("1 of 2 spans hold no row" in each for each in warnings)


def test_one_fix_between_failures_is_no_still_collar(den):
    lone = den.iloc[:3].assign(id="z", x=[np.nan, 5e5, np.nan], y=[np.nan, 4e6, np.nan])
    rows = filled(movezoo.read_tracks(pd.concat([den, lone])), Plan(True, 2000.0))
    (warning,) = about_data(rows)
    assert warning.fact.startswith("No two fixes of 'z'")


def test_only_fixes_count_towards_an_error_of_their_own(hourly):
    few = hourly.index % 30 == 0
    table = hourly.assign(lc=np.where(few, "G", "B"), **{"x.sd": np.where(few, 5.0, np.nan)})
    sites = bind(find_model("cthmm"), in_parts(table), {}).structure.sites
    assert few.sum() == 10
    assert not sites.keys() & {"argos_floor", "sd_scale"}


def test_missing_covariates_are_counted_at_fixes(den):
    """The reading is missing at the last fix before each long run of failures."""
    before_run = den["x"].notna() & (den["x"].isna().rolling(10).sum().shift(-10) == 10)
    table = den.assign(warmth=pd.Series(np.sin(den.index / 50)).mask(before_run))
    made = bound("cthmm", table, switching="~ warmth").data.derived["switching_effect"]
    assert made.notes[0].startswith(f"{before_run.sum()} of the {den['x'].count():,} values")


@pytest.mark.parametrize(
    "given",
    [{"wild_error": 200}, {"priors": {"wild_share": "Beta(1, 50)"}}, {"pooled": "tau,wild_error"}],
)
def test_naming_a_parameter_of_heavy_errors_asks_for_them(hourly, given):
    assert "wild_share" not in bound("cthmm", hourly).structure.sites
    assert "wild_share" in bound("cthmm", hourly, **given).structure.sites


def test_a_stored_fit_that_left_its_velocity_unsaid_carried_it(hourly):
    def velocity(memories):
        tracks = movezoo.read_tracks(hourly)
        target = bind(find_model("cthmm"), tracks, {"errors": "heavy"}, memories=memories)
        kept = {name: each.memory for name, each in target.data.derived.items()}
        return target.structure.hidden.recursive.site.emission.velocity, kept

    fitted, memories = velocity(None)
    assert (fitted, velocity(memories)[0], velocity({})[0]) == ("redraw", "redraw", "carry")
