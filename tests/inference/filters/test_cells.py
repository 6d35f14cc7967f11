import jax
import numpy as np
import pytest
from short_tracks import quick_jit

from movezoo.inference.filters.cells import Cutoffs, beginnings, shuffle

pytestmark = [
    pytest.mark.usefixtures("x64"),
    pytest.mark.parametrize("cutoffs", [Cutoffs(), Cutoffs(40, 5, 2), Cutoffs(9, 9, 9)], ids=str),
]
ROWS = np.arange(1024, 1600, dtype=np.int32)
_beginnings = quick_jit(beginnings, static_argnums=1)


def test_cells_hold_every_recent_row_and_thin_out_to_the_depth(cutoffs):
    ages = ROWS[:, None] - np.asarray(_beginnings(ROWS, cutoffs))
    assert (ages[:, : cutoffs.detail] == np.arange(cutoffs.detail)).all()
    gaps = np.diff(ages)
    assert (gaps > 0).all()
    assert (gaps <= np.maximum(1, ages[:, 1:] / (cutoffs.detail // 2))).all()
    assert (ages[:, -1] + gaps[:, -1] >= cutoffs.depth).all()


def test_a_shuffle_gives_up_one_cell_and_keeps_its_mean_start(cutoffs):
    start = np.cumsum(np.random.default_rng(0).uniform(0.5, 8, ROWS[-1] + 1))
    old, new = (np.asarray(_beginnings(rows, cutoffs)) for rows in (ROWS - 1, ROWS))
    moves = jax.device_get(quick_jit(shuffle, static_argnums=2)(ROWS, start[:, None], cutoffs))
    moves = moves._replace(shares=moves.shares[..., 0])
    for row, before, after, moved, retired, shares in zip(ROWS, old, new, *moves, strict=True):
        assert set(before) - set(after) == {before[retired]}
        assert (after == np.where(moved, [row, *before[:-1]], before)).all()
        if retired == len(before) - 1:
            assert shares.tolist() == [1, 0]
        else:
            assert shares.sum() == pytest.approx(1)
            mean_start = shares @ start[after[retired : retired + 2]]
            assert mean_start == pytest.approx(start[before[retired]], abs=1e-9)
