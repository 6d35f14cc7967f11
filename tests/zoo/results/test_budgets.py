"""Budgets by level and their contrasts, on states that are made up."""

import datetime
import logging

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astral import Observer, sun
from scipy import special, stats
from surface import missing
from synthetic_fit import fit_of, fixes, synthetic_fit

import movezoo
from movezoo import InputError, plots, read_tracks, tables
from movezoo.gaps.filling import Plan, filled
from movezoo.gaps.stored import by_fix
from movezoo.plots.common import across_animals, levels
from movezoo.report.page import render
from movezoo.results.categories import categories, names_in
from movezoo.results.privacy import without_locations

pytestmark = pytest.mark.filterwarnings("error")


def herd(animals, rows=101, minutes=60, start="2024-05-01", place=(-4.9, 36.8), **columns):
    """Tracks. A column has a value for each animal or for each row."""
    time = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(minutes * np.arange(rows), "min")
    degrees = place + 1e-4 * np.random.default_rng(0).normal(size=(animals * rows, 2))
    ids = np.repeat([f"a{n:04}" for n in range(animals)], rows)
    table = pd.DataFrame(degrees, columns=["lon", "lat"]).assign(
        id=ids, time=np.tile(time, animals)
    )
    columns = {k: np.repeat(v, len(table) // len(v)) for k, v in columns.items()}
    return read_tracks(table.assign(**columns), id="id", keep="all")


def with_columns(data, best=None, **more):
    fit = fit_of(data, np.ones(len(data.xy)) if best is None else best, **more)
    fit.tree["categories"] = categories(data)
    return fit


def of_counts(counts, **columns):
    """Each animal has a spell of 50 steps for each count, of which so many are in state 1."""
    best = 2 - (np.arange(50) < np.array(counts)[..., None]).reshape(len(counts), -1)
    best = np.c_[best[:, :1], best]
    return with_columns(herd(*best.shape, **columns), best.ravel())


def spells(*names):
    """For `of_counts`, a column that names each spell of each animal."""
    return np.concatenate([np.repeat([each[0], *each], [1] + [50] * len(each)) for each in names])


def first(table):
    return table[table["state"] == 1].reset_index(drop=True)


def ends(table):
    return first(table)[["lower", "upper"]].to_numpy()


@pytest.mark.parametrize("minutes", [7, 240, 2880])
@pytest.mark.parametrize("place", [(-4.9, 36.8), (179.9999, -45.0), (20.0, 60.0)])
def test_steps_are_split_at_sunrise_and_sunset(place, minutes):
    start = pd.Timestamp("2024-05-01") - pd.Timedelta(minutes=round(4 * place[0]))  # at midnight
    data = herd(1, 1 + 14 * 1440 // minutes, minutes, start, np.subtract(place, (0.001, 0)))
    zone = datetime.timezone(datetime.timedelta(hours=round(place[0] / 15)))
    days = [datetime.date(2024, 5, day) for day in range(1, 15)]
    spans = [sun.daylight(Observer(place[1], place[0]), day, zone) for day in days]
    expected = sum((dusk - dawn).total_seconds() / 60 for dawn, dusk in spans)
    found = first(tables.budget(with_columns(data), "daylight"))
    assert found["daylight"].tolist() == ["day", "night"]
    assert found["observed_minutes"].sum() == pytest.approx(14 * 1440)
    assert found["observed_minutes"][0] == pytest.approx(expected, abs=14 * 1.5)


def test_the_sun_is_that_of_the_place_reached_and_may_never_set():
    # At the equinox, from noon on the date line to 18:00 there, but flying 15 degrees east.
    time = pd.to_datetime(["2024-03-20 00:00", "2024-03-20 06:00"], utc=True)
    flight = read_tracks(
        pd.DataFrame({"time": time, "lon": [172.5, -172.5], "lat": 0.01}), keep="all"
    )
    night = first(tables.budget(fit_of(flight, [1, 1]), "daylight"))["observed_minutes"][1]
    assert night == pytest.approx((30 - 7.4 - 3.3) / (1 + 15 / 90), abs=1)  # a late sun, refracted
    polar = with_columns(herd(2, start="2024-06-20", place=(15, 78)))
    assert first(tables.budget(polar, "daylight"))["daylight"].tolist() == ["day"]
    assert "By day and night" not in render(polar)


def test_a_step_is_split_at_the_end_of_the_local_month():
    fit = fit_of(fixes([0, 60, 180], "2023-12-31 22:00"), [1, 1, 2])
    found = first(tables.budget(fit, ["year", "month"]))
    assert found[["year", "month", "observed_minutes", "share"]].to_numpy().tolist() == [
        ["2023", "December", 120, 0.5],
        ["2024", "January", 60, 0],
    ]
    found = first(tables.budget(fit, "month", "Europe/Madrid"))
    assert found[["month", "share"]].to_numpy().tolist() == [["January", 0], ["December", 1]]


def test_certain_states_give_the_textbook_intervals():
    counts = np.random.default_rng(0).integers(15, 35, (9, 2))
    fit = of_counts(counts, sex=[*"ffffmmmmm"], spell=spells(*["xy"] * 9))
    x, y = counts.T / 50
    females, males = (x + y)[:4] / 2, (x + y)[4:] / 2
    for found, each in zip(ends(tables.budget(fit, "Sex")), (females, males), strict=True):
        odds, error = each.mean() / (1 - each.mean()), stats.sem(each) / each.mean()
        bounds = np.exp(stats.t.interval(0.95, len(each) - 1, np.log(odds), error * (1 + odds)))
        np.testing.assert_allclose(found, bounds / (1 + bounds))
    np.testing.assert_allclose(first(tables.budget(fit, "all"))["sd"], ((x + y) / 2).std(ddof=1))
    welch = stats.ttest_ind(females, males, equal_var=False)
    np.testing.assert_allclose(ends(tables.contrasts(fit, "sex")), [welch.confidence_interval()])

    crossed = tables.contrasts(fit, "sex,spell")
    named = first(crossed)[["sex", "spell", "contrast", "level", "versus", "paired"]].fillna("")
    assert named.to_numpy().tolist() == [
        ["", "x", "sex", "f", "m", False],
        ["", "y", "sex", "f", "m", False],
        ["f", "", "spell", "x", "y", True],
        ["m", "", "spell", "x", "y", True],
    ]
    np.testing.assert_allclose(
        ends(crossed)[3], stats.ttest_rel(x[4:], y[4:]).confidence_interval()
    )
    assert not crossed["note"].any()


def test_animals_that_are_seen_in_only_one_level():
    counts = np.random.default_rng(1).integers(15, 35, (8, 2))
    x, y = counts.T / 50
    mostly = tables.contrasts(of_counts(counts, spell=spells(*["xy"] * 7, "xx")), "spell")
    np.testing.assert_allclose(ends(mostly), [stats.ttest_rel(x[:7], y[:7]).confidence_interval()])
    assert mostly["note"][0] == "Left out: 1 seen in only one level."
    seldom = of_counts(counts, spell=spells("xy", *["xx"] * 4, *["yy"] * 3))
    both = (x + y) / 2
    welch = stats.ttest_ind(both[1:5], [y[0], *both[5:]], equal_var=False)
    np.testing.assert_allclose(
        ends(tables.contrasts(seldom, "spell")), [welch.confidence_interval()]
    )


def test_a_sliver_of_a_level_does_not_count_as_an_animal():
    spell = spells(*["xy"] * 3, "xx")
    spell[-1] = "y"
    found = first(tables.budget(of_counts([[20, 30]] * 4, spell=spell), "spell")).iloc[1]
    assert (found["animals"], found["share"]) == (3, pytest.approx(0.6))
    assert found["note"] == "Left out: 1 with hardly any time here."


def test_one_or_two_animals_get_an_interval_and_a_plain_note():
    data, rng = herd(4, pen=["pen 10", "pen 2", "pen 2", "pen 3"]), np.random.default_rng(0)
    chance = rng.beta(2, 2, len(data.xy))
    samples = 2 - (rng.random((16, len(chance))) < chance)
    fit = with_columns(data, probability=np.c_[chance, 1 - chance], samples=samples)
    fit.tree["decoded"]["speed_rank"] = xr.Variable("state", [0, 1])
    budget, contrasts = tables.budget(fit, "pen"), tables.contrasts(fit, "pen")
    assert first(budget)["pen"].tolist() == ["pen 2", "pen 3", "pen 10"]
    assert [note[:10] for note in first(budget)["note"]] == ["Two animal", *["One animal"] * 2]
    np.testing.assert_allclose(ends(budget)[2], ends(tables.budget(fit))[0])
    assert [note[:13] for note in first(contrasts)["note"]] == [
        *["One level has"] * 2,
        "One animal in",
    ]
    assert budget[["lower", "upper"]].stack().between(0, 1).all()
    assert (contrasts["lower"] < contrasts["difference"]).all()
    assert (contrasts["difference"] < contrasts["upper"]).all()


@pytest.mark.parametrize(
    ("spread", "clarity", "shared_doubt", "least_errors"),
    [(0.7, 30, 0.0, 0.01), (0.7, 1, 0.0, 0), (0.1, 1, 0.4, 0)],
    ids=["clear states", "doubtful states", "doubtful parameters"],
)
def test_intervals_cover_and_contrasts_seldom_find_a_difference_that_is_not_there(
    spread, clarity, shared_doubt, least_errors
):
    """400 studies of three females and five males, whose true states are drawn as is the decoding.

    `shared_doubt` shifts the log odds of all a study's steps alike, as an unsure parameter does.
    """
    rng, studies = np.random.default_rng(0), 400
    own = rng.normal(-1, spread, (studies, 8, 1)) + rng.normal(0, 2, (studies, 8, 41))
    shifts, own = shared_doubt * rng.normal(size=(17, studies, 1, 1)), clarity * own
    truth, *samples = rng.random((17, *own.shape)) < special.expit(own + shifts)
    few, many = (stats.norm.ppf((np.arange(n) + 0.5) / n) for n in (20, 1000))
    chance = special.expit(own.reshape(-1, 1) + shared_doubt * few).mean(axis=1)
    # A study's target is the mean share of its population, which has its shift.
    target = special.expit(shifts[0, :, 0] + clarity * (np.hypot(spread, 2) * many - 1)).mean(
        axis=1
    )
    assert truth.mean() == pytest.approx(target.mean(), abs=0.01)

    columns = {"study": np.arange(studies).repeat(8), "sex": [*"fffmmmmm"] * studies}
    data = herd(8 * studies, 41, **columns, half=np.tile(np.arange(41) > 20, 8 * studies))
    samples = 2 - np.reshape(samples, (16, -1))
    fit = with_columns(data, probability=np.c_[chance, 1 - chance], samples=samples)
    lower, upper = ends(tables.budget(fit, "study")).T
    assert 0.925 < ((lower < target) & (target < upper)).mean() < 0.99

    for name in ("sex", "half"):  # the public table would also set every study against every other
        cells = levels.chosen(fit, ["study", name])
        pairs = zip(cells.members[::2], cells.members[1::2], strict=True)
        found = pd.DataFrame([across_animals._difference(cells, *pair) for pair in pairs])
        assert (found["paired"] == (name == "half")).all()
        errors = ((found["lower"].str[0] > 0) | (found["upper"].str[0] < 0)).mean()
        assert least_errors <= errors < 0.075


def test_the_columns_that_a_fit_keeps_follow_its_fixes_and_are_not_shared(tmp_path, caplog):
    rows = np.arange(303)
    columns = {"state": ["=f", None, "$\\m{"], "zone": rows % 101 // 60 * 2.0, "depth": rows / 7}
    data = filled(herd(3, **columns, remark=["x" * 200] * 3), Plan(grain=15.0))
    summary = {"observed": ["position"], "fingerprints": {}}
    fit = by_fix(with_columns(data, 1 + (data.table["zone"] > 0), **summary), data)
    fit.save(tmp_path)
    fit = movezoo.load(tmp_path)
    assert names_in(fit) == ["state", "zone"]
    found = first(tables.budget(fit, "zone"))
    assert found[["zone", "observed_minutes"]].to_numpy().tolist() == [["0", 10620], ["2", 7380]]
    assert found["share"].tolist() == pytest.approx([1, 0.75 / 41])
    with caplog.at_level(logging.WARNING, "movezoo"):
        figure = plots.budget(fit, "state,daylight")
    assert "'state' is empty for 33.3% of the time" in caplog.text
    figure.save(tmp_path / "figure.svg")
    assert "$\\m{, night (n = 1)" in (tmp_path / "figure.svg").read_text("utf-8")
    assert figure.table["id"].dropna().unique().tolist() == ["a0002", "a0000"]
    assert "Day less night" in (tmp_path / "report.html").read_text("utf-8")

    shared = without_locations(fit)
    assert "categories" not in shared.tree and "By day and night" not in render(shared)
    for by in ("zone", "daylight"):
        with pytest.raises(InputError, match="saved without locations"):
            tables.budget(shared, by)


def test_the_command_splits_any_stored_fit_by_a_table_of_animals(cli, monkeypatch):
    monkeypatch.setattr("movezoo.results.fit.load", lambda folder: synthetic_fit("abc"))
    pd.DataFrame({"name": [*"cbad"], "sex": ["=m", "f", "f", "m"]}).to_csv("flock.csv", index=False)
    assert "--animals FILE" in cli("table fit budget --by sex --out a.csv")[1]
    status, said = cli("table fit budget --by sex --by month --animals flock.csv --out a.csv")
    assert status == 0 and "Note: One animal" in said and "Note: Two animals" in said
    found = first(pd.read_csv("a.csv"))[["sex", "month", "animals"]]
    assert not missing("table budget by level", pd.read_csv("a.csv"))
    assert found.to_numpy().tolist() == [["'=m", "May", 1], ["f", "May", 2]]
    assert cli("table fit contrasts --set by=sex --animals flock.csv --out a.csv")[0] == 0
    assert pd.read_csv("a.csv")["animals_versus"].tolist() == [2, 2]
    assert not missing("table contrasts", pd.read_csv("a.csv"))


@pytest.mark.parametrize(
    ("settings", "by", "cause"),
    [
        ({}, "daylight", "flat grid"),
        ({"columns": ["v"]}, "daylight", "a series has none"),
        ({"times": "numbers"}, "month", "no dates"),
        ({}, "month,Month", "same thing twice"),
        ({}, [], "one or more names"),
        ({}, 3, "one or more names"),
        ({}, "id", "needs two levels"),
        ({}, "month", "needs two levels"),
        ({"states": 0}, "month", "no hidden states"),
    ],
)
def test_what_cannot_be_split_says_why(settings, by, cause):
    with pytest.raises(InputError, match=cause):
        tables.contrasts(synthetic_fit(**settings), by)
