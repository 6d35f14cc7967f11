"""From formulas to terms."""

import json
import re

import astral.sun
import numpy as np
import pandas as pd
import pytest

import movezoo
from movezoo.models.parts.handlers.design import design, held_at
from movezoo.models.parts.sun import sun_elevation

ROWS = 48


def table(seed=0, **columns):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.repeat(["a", "b"], ROWS // 2),
            "time": np.tile(pd.date_range("2024-05-01", periods=ROWS // 2, freq="h"), 2),
            "lon": -5 + rng.normal(size=ROWS) / 1000,
            "lat": 37 + rng.normal(size=ROWS) / 1000,
            "external-temperature": rng.normal(20, 5, ROWS),
            "depth": rng.uniform(1, 9, ROWS),
            "habitat": rng.choice(["wood", "field", "marsh"], ROWS),
        }
        | columns
    )


def test_a_step_takes_the_covariates_where_it_starts_in_their_own_units():
    given = table()
    tracks = movezoo.read_tracks(given)
    found = design("~ external-temperature + daily(2) + habitat", tracks, None)
    start, hour = given.shift(1), (np.arange(ROWS) - 1) % 24
    expected = {"external-temperature": start["external-temperature"]}
    for period in (24, 12):
        turn = 2 * np.pi * hour / period
        expected |= {f"sin {period} h": np.sin(turn), f"cos {period} h": np.cos(turn)}
    expected |= {f"habitat[{level}]": start["habitat"] == level for level in ("marsh", "wood")}
    steps = tracks.clock.step > 0
    expected = pd.DataFrame(expected).astype(float)[steps]
    assert found.labels == tuple(expected)
    np.testing.assert_allclose(found.rows[steps], expected - expected.mean(), atol=1e-12)
    np.testing.assert_allclose(found.constants, expected.std())


def test_new_data_and_chosen_values_get_the_first_data_s_knots_levels_and_centres():
    text, given = "~ poly(depth, 2) + bs(external-temperature, df=3) * C(habitat)", table()
    first = design(text, movezoo.read_tracks(given), None)
    memory = json.loads(json.dumps(first.memory))
    part = design(text, movezoo.read_tracks(given[:3]), memory)
    np.testing.assert_allclose(part.rows, first.rows[:3], atol=1e-12)
    chosen = given.loc[:4, ["depth", "external-temperature", "habitat"]]
    np.testing.assert_allclose(held_at(text, memory, chosen), first.rows[1:6], atol=1e-12)
    with pytest.raises(movezoo.InputError, match=r"Row 1 .* 'habitat' that the fit never saw"):
        design(text, movezoo.read_tracks(table(habitat="beach")), memory)


def raw(text, given, memory=None):
    """The terms of every row, before they are centred."""
    found = design(text, movezoo.read_tracks(given), memory, of_fixes=True)
    return found.rows + found.memory["centre"], found


@pytest.mark.parametrize("kind", ["int8", "int64", "float64"])
def test_a_caret_is_a_power_that_binds_as_in_r(kind):
    t = np.random.default_rng(0).integers(5, 120, ROWS)
    given = table(**{"t": t.astype(kind), "m^2": t[::-1]})
    text = "~ I(t^2) + I(1 + 2 * t^-1) + np.log(m^2^2) + I(t^11) + I(t * t * t)"
    t = t.astype(float)
    expected = np.c_[t * t, 1 + 2 / t, 2 * np.log(t[::-1]), t**11, t**3]
    scale = expected.max(axis=0)
    np.testing.assert_allclose(raw(text, given)[0] / scale, expected / scale, atol=1e-12)
    assert raw("~ (t + depth)^2", given)[1].labels == ("t", "depth", "t:depth")


def test_statistics_of_a_column_are_the_fit_s_on_any_other_values():
    text = (
        "~ I(depth - depth.mean()) + I((depth / np.std(depth, ddof=1))^2)"
        " + C(external-temperature > np.quantile(external-temperature, [0.3, 0.6])[1])"
    )
    first, later = table(), table(1, depth=np.linspace(30, 40, ROWS))
    found = raw(text, first)[1]
    assert found.labels[0] == "I(depth - depth.mean())" and "np.quantile" in found.labels[2]
    memory = json.loads(json.dumps(found.memory))
    warm = later["external-temperature"] > first["external-temperature"].quantile(0.6)
    depth, fitted = later["depth"], first["depth"]
    expected = np.c_[depth - fitted.mean(), (depth / fitted.std()) ** 2, warm]
    np.testing.assert_allclose(raw(text, later, memory)[0], expected, atol=1e-9)
    one = held_at(text, memory, later.loc[:0, ["depth", "external-temperature"]])
    np.testing.assert_allclose(one + memory["centre"], expected[:1], atol=1e-9)


def test_a_formula_stored_by_the_first_release_keeps_its_meaning_or_is_refused():
    given = table(t=np.arange(ROWS))
    memory = {"covariates": {"t": {"typical": 3}}, "centre": [0.0], "spread": [1.0]}
    memory["state"] = [{}, {"pairs": []}]
    found = raw("~ I(t^2)", given, memory | {"terms": ["I(t ^ 2)"]})[0]
    np.testing.assert_array_equal(found[:, 0], np.arange(ROWS) ^ 2)
    with pytest.raises(movezoo.InputError, match=r"did not store the value of t\.mean"):
        raw("~ I(t - t.mean())", given, memory | {"terms": ["I(t - t.mean())"]})


def test_a_spline_keeps_its_end_values_outside_its_range(caplog):
    text = "~ bs(depth, knots=np.quantile(depth, [0.4, 0.6]))"
    rows, first = raw(text, table(depth=np.linspace(1, 9, ROWS)))
    later, found = raw(text, table(depth=np.r_[0.9, 9.2, 50, [5] * 45]), first.memory)
    np.testing.assert_allclose(later[:3], rows[[0, -1, -1]], atol=1e-12)
    assert not first.notes and found.notes[0].startswith("3 of the values lie outside")
    at = held_at(text, first.memory, pd.DataFrame({"depth": [9.5]}))
    np.testing.assert_allclose(at[0], first.rows[-1], atol=1e-12)
    assert "1 of the values lie outside" in caplog.text


def test_a_few_missing_values_take_the_animal_s_nearest_and_are_counted():
    whole = table()
    given, nearest = whole.copy(), {5: 4, 6: 7, 23: 22, 24: 25}
    given.loc[list(nearest), ["depth", "habitat"]] = np.nan
    filled = whole[["depth", "habitat"]].iloc[[nearest.get(row, row) for row in range(ROWS)]]
    rows, found = raw("~ depth + habitat", given)
    expected = np.c_[filled["depth"], filled["habitat"] == "marsh", filled["habitat"] == "wood"]
    np.testing.assert_allclose(rows, expected, atol=1e-12)
    assert [note[:22] for note in found.notes] == ["4 of the 48 values of "] * 2


def test_the_sun_is_where_astral_puts_it():
    rng = np.random.default_rng(0)
    times = pd.to_datetime(rng.uniform(6e8, 2.2e9, 200).round(), unit="s", utc=True)
    lon, lat = rng.uniform(-180, 180, 200), rng.uniform(-85, 85, 200)
    expected = [
        astral.sun.elevation(astral.Observer(*place), time.to_pydatetime(), with_refraction=False)
        for time, *place in zip(times, lat, lon, strict=True)
    ]
    found = sun_elevation(times.tz_localize(None).to_numpy(), lon, lat)
    np.testing.assert_allclose(found, expected, atol=0.03)
    terms = design("sun_elevation", movezoo.read_tracks(table()), None)
    assert np.argmax(terms.rows[:24]) == 13  # the step that starts at noon, at 5 degrees west


def with_fifth(value, others):
    return [value if row == 4 else each for row, each in enumerate(others)]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("~ dept", {}, "names 'dept', which is no column. Did you mean 'depth'?"),
        ("~ bs(dept, df=4)", {}, "Did you mean 'depth'?"),
        ("~ dayly(2)", {}, "Did you mean 'daily(1)'?"),
        ("~ w", {"w": np.resize([1, 2, 3, 4, np.nan], ROWS)}, "Row 5 ('a') lacks the covariate"),
        ("~ w", {"w": np.r_[:24, [np.nan] * 24]}, "as do all the rows of that animal"),
        ("~ depth + depth^2", {}, "For a power, write I(depth^2)"),
        ("~ np.log(depth)**2", {}, "For a power, write I(np.log(depth)**2)"),
        ("~ I(depth.rank())", {}, "the term I(depth.rank()) depends on other rows"),
        ("~ np.cumsum(depth)", {}, "depends on other rows"),
        ("~ I(depth - depth.groupby(id).transform('mean'))", {}, "depends on other rows"),
        ("~ C(np.argsort(depth) % 3)", {}, "depends on other rows"),
        (
            "~ w",
            {"w": with_fifth("err", range(ROWS))[:8] * 6},
            "Row 5 ('a') has 'err' among the numbers",
        ),
        ("~ np.log(w)", {"w": with_fifth(0, range(1, 49))}, "Row 5 ('a') makes np.log(w) not"),
        ("~ w", {"w": with_fifth("F", "fm" * 24)}, "Row 5 ('a') has 'F' for the covariate 'w'"),
        ("~ w", {"w": 3}, "Every row has 3 for the covariate 'w'"),
        ("~ depth + I(2 * depth)", {}, "I(2 * depth) is constant or follows from"),
        ("~ id + sex", {"sex": np.repeat(["f", "m"], 24)}, "sex[m] is constant or follows"),
        ("~ time", {}, "Use daily(1)"),
        ("~ depth +", {}, "cannot be read"),
        ("state ~ depth", {}, "must be ~ and then terms"),
        ("~ daily(0)", {}, "daily takes 1 to 12"),
        ("~ 1", {}, "has no covariate"),
    ],
)
def test_a_bad_covariate_is_named(text, columns, message):
    with pytest.raises(movezoo.InputError, match=re.escape(message)):
        design(text, movezoo.read_tracks(table(**columns)), None)
