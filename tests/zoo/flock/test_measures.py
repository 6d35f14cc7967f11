"""The statistics of leadership, on inputs whose answers are known."""

import itertools

import numpy as np
import pytest
from scipy import stats

from movezoo.flock.departures import Sampled, onsets
from movezoo.flock.initiations import initiations
from movezoo.flock.outings import MINUTE, Path
from movezoo.flock.steps import Steps, own_steps, thinned
from movezoo.flock.travel import Travel, front_shares, heading_network


@pytest.mark.parametrize("interval", [5, 2, 0.5])
@pytest.mark.parametrize("phase", [0, 1.2, 3.3, 4.9])
def test_an_onset_is_exact_on_any_clock_even_if_the_state_is_a_step_late(phase, interval):
    minutes = np.arange(phase, 100, interval)
    path = Path("a", MINUTE * minutes, (3 + 4j) * (minutes - 41.7).clip(0), minutes > phase)
    steps = own_steps(thinned(path, 5 * MINUTE))
    assert np.median(steps.end - steps.start) / MINUTE == pytest.approx(5, abs=1.01)
    first = np.argmax(steps.speed > 0)
    np.testing.assert_allclose(steps.onset[first : first + 2] / MINUTE, 41.7)


def sampled(*rows):
    """Sequences written as text, a step to a letter: m for moving."""
    start = np.arange(len(rows[0]), dtype=float)
    steps = Steps(start, start + 1, start == 0, start, start, 1 + 0 * start)
    return Sampled(steps, np.array([[letter == "m" for letter in row] for row in rows]))


def test_departures_are_matched_with_own_switches():
    group = sampled(*["......mmmm......mmm...."] * 2, "......mmmm.............")
    animals = [
        sampled(*["..m..mmmm.......mmm...."] * 3),  # a false start, then first; later, alone
        sampled(*[".......mmm............."] * 2, "........mm............."),
        sampled(*["mmmmmmmmmm............."] * 3),  # never rested
        sampled(*["......................."] * 3),
    ]
    expected = [[[-1, second, np.nan, np.nan]] for second in (1, 1, 2)]
    np.testing.assert_equal(onsets(group, animals, 1.0), expected)


def test_p_values_are_those_of_every_permutation_and_shares_are_binomial():
    winners = [0, 0, 0, 0, 0, 1, 2]
    times = np.broadcast_to(-10.0 * np.eye(3)[winners], (64, 7, 3))
    table = initiations(times, 5.0, np.random.default_rng(0))
    best = np.array([np.bincount(w).max() for w in itertools.product(range(3), repeat=7)])
    assert list(table["p_value"]) == pytest.approx([(best >= 5).mean(), 1, 1], abs=0.025)
    assert table["score"][0] == pytest.approx((5 - 7 / 3) / np.sqrt(7 * 2 / 9))
    assert list(table["lead"]) == pytest.approx([40 / 7, -20 / 7, -20 / 7])
    exact = stats.binomtest(5, 7).proportion_ci()
    found = table.loc[0, ["share", "share_lower", "share_upper", "chance"]]
    assert list(found) == pytest.approx([5 / 7, *exact, 1 / 3], abs=0.04)


def test_doubt_about_the_sequences_widens_the_intervals():
    sure = np.tile([-5.0, 0, 0], (64, 200, 1))
    with_log_odds_shift = sure * np.linspace(0, 2, 64)[:, None, None]
    tables = [
        initiations(times, 5.0, np.random.default_rng(0)) for times in (sure, with_log_odds_shift)
    ]
    assert [table["lead"][0] for table in tables] == pytest.approx([5, 5])
    widths = [table["lead_upper"][0] - table["lead_lower"][0] for table in tables]
    assert widths == pytest.approx([0, 9.5], abs=0.5)


def test_neither_a_small_bias_nor_absent_animals_make_a_leader():
    rng = np.random.default_rng(0)
    times = rng.normal(size=(1, 3000, 4)) - [0.2, 0, 0, 0]
    times[:, 100:, 3] = np.nan
    table = initiations(times, 5.0, rng)
    assert table["score"][0] > 3 and (table["p_value"] > 0.05).all()


def test_the_front_and_the_network_follow_a_file_of_walkers():
    rng, number = np.random.default_rng(0), np.arange(2000)
    turns = np.cumsum(rng.normal(0, 0.2, 8100))
    angles = [np.interp(4 * (number + 9 - lag), np.arange(8100), turns) for lag in (2.5, 0, 0)]
    angles = np.column_stack([*angles, rng.uniform(0, 7, 2000)]) + rng.normal(0, 0.1, (2000, 4))
    velocity = np.exp(1j * angles[:, 1])
    places = velocity[:, None] * np.where(number[:, None] % 4, [0, 9, 5, 30j], [0, 5, 9, 30j])
    travels = [Travel(number, velocity, places, np.exp(1j * angles))]
    assert list(front_shares(travels)) == [0, 0.75, 0.25, 0]
    network = heading_network(travels)
    assert np.argwhere(network.linked).tolist() == [[1, 0], [2, 0]]
    assert network.lag[1, 0] == pytest.approx(2.5, abs=0.2) and np.isnan(network.lag[3]).all()
