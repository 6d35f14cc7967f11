"""The cluster-robust variance of a sum of dependent scores, for the sandwich estimator.

The terms are first summed in cells, which are the shortest stretches of one animal. If the model is
right, the cells' scores (gradients of the log likelihood) are uncorrelated, and joining cells into
blocks leaves the estimated variance unchanged. If it grows, the scores are dependent over the
length of those blocks.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

LEAST_BLOCKS = 5
_FIRST_LEVEL = 0.02  # the significance level of the first test for dependence
# The level of the later tests. Once dependence is found, blocks that are too short do more harm
# than blocks that are too long.
_LATER_LEVEL = 0.3
_BEYOND = 2  # doublings of the block length past that at which growth is no longer significant
_FEWEST_DEGREES = 3.0


class Blocks(NamedTuple):
    """One way to group the cells."""

    codes: np.ndarray  # (cell,) counted from 0
    by: str  # "cell", "time", "id", or the name that the user gave
    length: float = 0.0  # of a block of time

    @property
    def number(self) -> int:
        return int(self.codes.max()) + 1

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum (cell, column) values within blocks, giving (block, column)."""
        return np.column_stack([np.bincount(self.codes, column) for column in values.T])


class Cells(NamedTuple):
    """The likelihood's terms grouped in cells, and the candidate groupings of cells into blocks.

    Attributes:
        of_terms: (term,) each one's cell, or -1 if it is unscored.
        sizes: (cell,) how many observations each holds.
        ladder: nested groupings, finest first. The first is used unless its blocks are dependent.
        animals: the cells by animal, if there are enough animals to estimate a variance from.
    """

    of_terms: np.ndarray
    sizes: np.ndarray
    ladder: list[Blocks]
    animals: Blocks | None = None

    def centred(self, scores: np.ndarray) -> np.ndarray:
        """(cell, column) scores less each cell's share, by size, of their total."""
        return scores - np.outer(self.sizes / self.sizes.sum(), scores.sum(axis=0))


def enough(codes: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the effective number of blocks, given their sizes, can estimate a variance."""
    held = np.bincount(codes, sizes)
    return len(held) >= LEAST_BLOCKS and bool(
        held.sum() ** 2 / (held**2).sum() >= LEAST_BLOCKS - 0.5
    )


def variance(scores: np.ndarray, cells: Cells) -> tuple[np.ndarray, list[Blocks]]:
    """The covariance of the sum of (cell, column) scores, and the groupings used to estimate it.

    It is inflated by a quantile of Student's t, so that 1.96 standard deviations give a 95%
    interval.
    """
    scores = cells.centred(scores)
    used = [_long_enough(scores, cells.ladder)]
    found = _between(scores, used[0])
    if animals := cells.animals:
        pairs = used[0].codes.astype(np.int64) * animals.number + animals.codes
        within = Blocks(np.unique(pairs, return_inverse=True)[1], "cell")
        if _growth(scores, within, animals) < _FIRST_LEVEL:
            excess, directions = np.linalg.eigh(_between(scores, animals) - found)
            found, used = found + directions * excess.clip(0) @ directions.T, [*used, animals]
    return found, used


def _long_enough(scores: np.ndarray, ladder: list[Blocks]) -> Blocks:
    """The first grouping if its blocks are independent, and else one well beyond the dependence.

    Real animals drift over days and seasons, which a few long blocks have little power to show.
    """
    for rung, blocks in enumerate(ladder[:-1]):
        chances = [_growth(scores, blocks, longer) for longer in ladder[rung + 1 :]]
        if min(chances) * len(chances) > (_LATER_LEVEL if rung else _FIRST_LEVEL):
            return ladder[min(rung + _BEYOND, len(ladder) - 1)] if rung else blocks
    return ladder[-1]


def _growth(scores: np.ndarray, short: Blocks, long: Blocks) -> float:
    """The p-value of the largest rise in a column's sum of squares as short blocks are joined."""
    holder = np.zeros(short.number, int)
    holder[short.codes] = long.codes
    parts, joined = short.sums(scores), long._replace(codes=holder)
    parts = parts / np.sqrt((parts**2).sum(axis=0)).clip(1e-150)
    ratio = (joined.sums(parts) ** 2).sum(axis=0)
    # This is the ratio's variance if the scores are rare large jumps, as at switches. It overstates
    # the variance for normal scores.
    noise = 2 * (joined.sums(parts**2) ** 2).sum(axis=0) - (parts**4).sum(axis=0)
    degrees = 2 / noise.clip(1e-12)
    return float(stats.chi2.sf(degrees * ratio, degrees).min() * len(ratio))


def _between(scores: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The sum of the blocks' outer products, corrected for their being few or unequal.

    A block's leverage is its share of the information. Fitting shrinks its score towards zero by
    that share, and unequal shares leave fewer degrees of freedom (Bell and McCaffrey 2002).
    """
    sums = blocks.sums(scores)
    if blocks.by == "cell":
        return sums.T @ sums
    directions = np.linalg.eigh(sums.T @ sums)[1]
    if len(scores) > blocks.number:
        information = blocks.sums((scores @ directions) ** 2)
    else:
        information = np.ones_like(sums)
    leverage = information / information.sum(axis=0).clip(1e-300)
    degrees = (1 / (leverage**2).sum(axis=0).clip(1e-12) - 1).clip(_FEWEST_DEGREES)
    spread = ((sums @ directions) ** 2 / (1 - leverage.clip(max=0.5))).sum(axis=0)
    return directions * spread * (stats.t.ppf(0.975, degrees) / 1.96) ** 2 @ directions.T
