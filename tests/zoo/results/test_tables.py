import collars
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from synthetic_fit import fit_of, fixes, synthetic_fit

from movezoo import InputError, read_series, tables

pytestmark = pytest.mark.filterwarnings("error")


def test_bouts_run_from_fix_to_fix_and_say_whether_they_are_whole():
    data = fixes([0, 10, 40, 45, 60, 500, 520, 0], ids=[*"aaaaaaab"], max_gap=60)
    first = np.array([1, 1, 0.6, 0.1, 0.8, 0.5, 0.5, 1])
    found = tables.bouts(fit_of(data, [1, 1, 1, 2, 1, 2, 2, 1], 2, np.c_[first, 1 - first]))
    for name in ("start", "end"):
        found[name] = found[name].dt.strftime("%H:%M")
    assert found.round(9).to_numpy().tolist() == [
        ["a", 0, 1, "00:00", "00:40", 2, 40, False, (10 + 0.6 * 30) / 40],
        ["a", 0, 2, "00:40", "00:45", 1, 5, True, 0.9],
        ["a", 0, 1, "00:45", "01:00", 1, 15, False, 0.8],
        ["a", 1, 2, "08:20", "08:40", 1, 20, False, 0.5],
    ]


@pytest.mark.parametrize("origin", [0, pd.Timestamp("2024-05-01", tz="UTC")])
def test_a_series_first_bout_begins_a_step_before_its_first_row(origin):
    hour = pd.Timedelta("1h") if origin else 1
    table = pd.DataFrame({"time": origin + hour * np.array([2, 4, 6]), "v": [1.0, 2, 4]})
    found = tables.bouts(fit_of(read_series(table, time_unit=None if origin else "h"), [1, 1, 2]))
    assert ((found[["start", "end"]] - origin) / hour).to_numpy().tolist() == [[0, 4], [4, 6]]
    assert found[["steps", "minutes"]].to_numpy().tolist() == [[2, 240], [1, 120]]


def test_data_with_no_times_have_no_minutes_and_no_days():
    fit = synthetic_fit(columns=["v"], times=None)
    assert "minutes" not in tables.bouts(fit) and tables.bouts(fit)["steps"].sum() == 300
    assert tables.budget(fit)["observed_steps"].tolist() == [150] * 4
    with pytest.raises(InputError, match="no days"):
        tables.daily_budget(fit)
    for name in tables.__all__:
        with pytest.raises(InputError):
            getattr(tables, name)(synthetic_fit(states=0, data=None))


def days(fit, timezone=None):
    table = tables.daily_budget(fit, timezone).query("state == 1").round(9)
    return table[["id", "date", "observed_minutes", "share"]].to_numpy().tolist()


def test_steps_are_split_at_the_local_midnight_and_unobserved_days_are_left_out():
    data = fixes([0, 20, 120, 5000, 5040, 0, 40], "2024-05-01 23:20", [*"aaaaabb"], max_gap=200)
    fit = fit_of(data, [1, 1, 2, 1, 1, 2, 2])
    assert days(fit) == [
        ["a", "2024-05-01", 40, 0.5],
        ["a", "2024-05-02", 80, 0],
        ["a", "2024-05-05", 40, 1],
        ["b", "2024-05-01", 40, 0],
    ]
    assert days(fit, "-01:00")[:2] == [["a", "2024-05-01", 100, 0.2], ["a", "2024-05-02", 20, 0]]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Madrid", "2024-03-31", 23),
        ("America/Santiago", "2024-09-08", 23),  # which has no midnight
        ("America/Havana", "2024-11-03", 25),  # which has two
    ],
)
def test_a_day_follows_daylight_saving(zone, day, hours):
    fit = fit_of(fixes([-2880, 2880], day), [1, 1])
    assert ["a", day, 60 * hours, 1] in days(fit, zone)


def test_sequences_that_agree_by_chance_still_leave_an_interval():
    first, samples = np.r_[1, np.full(100, 0.99)], [[1] * 100 + [2]] * 4
    fit = fit_of(fixes(np.arange(101)), [1] * 101, 2, np.c_[first, 1 - first], samples)
    lower, upper = tables.daily_budget(fit).loc[0, ["lower", "upper"]]
    # Student's t with four degrees of freedom times the binomial's deviation.
    assert (lower, upper) == pytest.approx(
        (0.99 - 2.7764 * np.sqrt(0.99 * 0.01 / 100), 1), abs=1e-5
    )


@pytest.mark.parametrize("fast", [1, 2])
@pytest.mark.parametrize("unseen", [0, 10])
def test_the_interval_holds_the_truth_when_a_little_movement_hides_much_rest(fast, unseen):
    """A half-hour step is called moving if more than `unseen` of its minutes were."""
    inside, widths = [], []
    for seed in range(20):
        moving = collars.animal(np.random.default_rng(seed), 20)["truth"].to_numpy()[1:] == 2
        seen = np.r_[False, moving.reshape(-1, 30).sum(axis=1) > unseen]
        fit = fit_of(fixes(30 * np.arange(len(seen))), np.where(seen, fast, 3 - fast))
        fit.tree["decoded"]["speed_rank"] = xr.Variable("state", [1, 0] if fast == 1 else [0, 1])
        found = tables.budget(fit).set_index("state")
        inside.append(found["lower"][fast] < moving.mean() < found["upper"][fast])
        widths.append(found["upper"][fast] - found["lower"][fast])
        assert found["lower"][fast] == pytest.approx(1 - found["upper"][3 - fast])
        assert found["share"][fast] > moving.mean()
    assert np.mean(inside) >= 0.9 and max(widths) < 0.06
