"""The variance of dependent scores, against sums whose variance is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from movezoo.inference.posterior.blocks import Blocks, variance
from movezoo.results.grouping import named_cells, time_cells

ROWS, COLUMNS, TRIALS = 400, 4, 60


def cells_for(animals, minutes=30.0, unit="min"):
    time = np.tile(np.arange(ROWS) * minutes, animals)
    table = pd.DataFrame({"id": np.repeat(np.arange(animals), ROWS), "time": time})
    return time_cells(table, unit, np.ones(len(table), bool))


def judged(draw, cells):
    """The share of 95% intervals that hold the sum's mean of 0, their sds, and the groupings."""
    rng, inside, sds, used = np.random.default_rng(0), [], [], []
    for _ in range(TRIALS):
        scores = draw(rng).reshape(-1, COLUMNS)
        found, groupings = variance(Blocks(cells.of_terms, "cell").sums(scores), cells)
        sds.append(np.sqrt(np.diag(found)))
        inside.append(abs(scores.sum(axis=0)) < 1.96 * sds[-1])
        used.append(groupings[-1].by)
    return np.mean(inside), np.array(sds), pd.Series(used).value_counts(normalize=True)


def noise(rng, animals):
    return rng.normal(size=(animals, ROWS, COLUMNS))


def jumps(rng, animals):
    """As the score of a rate of switching is: a slow drift, and a jump at each switch."""
    return ((rng.random((animals, ROWS, COLUMNS)) < 0.03) - 0.03) / np.sqrt(0.03 * 0.97)


@pytest.mark.parametrize("scores", [noise, jumps])
def test_independent_scores_get_their_own_variance(scores):
    coverage, sds, used = judged(lambda rng: scores(rng, 5), cells_for(5))
    assert used["cell"] > 0.9 and 0.91 < coverage < 0.99
    assert sds.mean() == pytest.approx(np.sqrt(5 * ROWS), rel=0.04)


@pytest.mark.parametrize(
    ("draw", "animals", "minutes", "by"),
    [
        (lambda rng: signal.lfilter([1], [1, -0.8], noise(rng, 1), axis=1), 1, 0.5, "time"),
        (lambda rng: noise(rng, 4) + noise(rng, 1), 4, 30.0, "time"),
        (lambda rng: noise(rng, 2) + np.repeat(noise(rng, 1), 48, 1)[:, :ROWS], 2, 30.0, "time"),
        (lambda rng: noise(rng, 10) + noise(rng, 10)[:, :1] / 3, 10, 30.0, "id"),
    ],
    ids=["one animal for three hours", "a flock", "days that differ", "animals that differ"],
)
def test_dependent_scores_are_covered(draw, animals, minutes, by):
    coverage, _, used = judged(draw, cells_for(animals, minutes))
    assert used[by] > 0.9 and 0.91 < coverage < 0.995


def test_equal_clusters_give_students_interval():
    rng, cluster = np.random.default_rng(1), np.arange(1200) // 200
    scores = rng.choice([-1.0, 1.0], 1200) + rng.normal(size=6)[cluster] / 10
    cells = named_cells(cluster, "herd", np.ones(1200, bool))
    found = variance(Blocks(cells.of_terms, "cell").sums(scores[:, None]), cells)[0].item()
    low, high = stats.ttest_1samp(np.bincount(cluster, scores), 0).confidence_interval()
    assert 1.96 * np.sqrt(found) == pytest.approx(6 * (high - low) / 2, rel=0.01)


def test_blocks_are_whole_days_and_animals_without_a_clock_share_none():
    cells = cells_for(3)
    assert (cells.ladder[-1].length, cells.ladder[-1].number) == (1440.0, 9)
    first = Blocks(cells.of_terms, "cell")
    assert (cells.ladder[-1].codes[first.codes] == np.tile(np.arange(ROWS) // 48, 3)).all()
    apart = cells_for(3, 1.0, "step")
    assert (np.diff(apart.ladder[-1].codes[apart.of_terms]) >= 0).all()
