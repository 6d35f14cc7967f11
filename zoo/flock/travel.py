"""Leadership during travel: time spent in front, and time-lagged correlation of headings."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from movezoo.flock.initiations import RESOLUTION

LAGS = 12  # the longest lag tried, in windows
ALIGNED = 0.3  # the correlation below which a pair's lag means nothing
_BLOCKS, _FEWEST = 20, 30


class Travel(NamedTuple):
    """An outing's windows in which the group is moving."""

    number: np.ndarray  # (window,) counted in windows, so that neighbours differ by 1
    velocity: np.ndarray  # (window,) the group's
    places: np.ndarray  # (window, animal) NaN where unseen
    headings: np.ndarray  # (window, animal) 0 where unseen or still


class Network(NamedTuple):
    """(leader, follower) matrices. Lags are in windows, and NaN for a pair that is not aligned."""

    lag: np.ndarray
    correlation: np.ndarray
    linked: np.ndarray


def front_shares(travels: list[Travel]) -> np.ndarray:
    """(animal,) the share of its moving windows in which each is foremost, or NaN if none."""
    ahead = np.vstack([(t.places * t.velocity.conj()[:, None]).real for t in travels])
    first = ahead == np.fmax.reduce(ahead, axis=1, keepdims=True)
    seen = (~np.isnan(ahead)).sum(axis=0)
    return (first / first.sum(axis=1, keepdims=True)).sum(axis=0) / np.where(seen, seen, np.nan)


def heading_network(travels: list[Travel]) -> Network:
    """The lag at which each pair's headings agree best, after Nagy et al. (2010).

    A pair is linked if its lag can be resolved and if, across blocks of time, the correlation at
    that lag is greater than with the roles reversed, at a false discovery rate of 5%.
    """
    animals, windows = travels[0].headings.shape[1], sum(len(t.number) for t in travels)
    total, count, blocks, gains, squares = np.zeros((5, LAGS + 1, animals, animals))
    for travel in travels:
        share = _BLOCKS * len(travel.number) // max(windows, 1)
        for rows in np.array_split(np.arange(len(travel.number)), max(share, 1)):
            cosines, pairs = _lagged(travel, rows)
            mean, both = cosines / pairs.clip(1), (pairs > 0) & (pairs.mT > 0)
            gain = both * (mean - mean.mT)
            total, count, blocks = total + cosines, count + pairs, blocks + both
            gains, squares = gains + gain, squares + gain**2

    ahead = np.where(count >= (count[0] / 4).clip(_FEWEST), total / count.clip(1), np.nan)
    curve = np.concatenate([ahead.mT[:0:-1], ahead])
    peak = np.nan_to_num(curve, nan=-2).argmax(axis=0)
    padded = np.pad(curve, [(1, 1), (0, 0), (0, 0)], constant_values=np.nan)
    before, best, after = np.take_along_axis(padded, peak + np.arange(3)[:, None, None], axis=0)
    lag = peak - LAGS + (after - before) / (2 * (2 * best - before - after).clip(1e-12))
    lag = np.where((best >= ALIGNED) & ~np.eye(animals, dtype=bool), lag, np.nan)

    at = (peak - LAGS).clip(1)[None]
    n, gain, square = (np.take_along_axis(x, at, axis=0)[0] for x in (blocks, gains, squares))
    t = gain * np.sqrt((n - 1).clip(0) / (n * square - gain**2).clip(1e-12))
    p_value = np.where(lag >= RESOLUTION, LAGS * stats.t.sf(t, (n - 1).clip(1)), 1.0).clip(max=1)
    adjusted = stats.false_discovery_control(p_value.ravel()).reshape(p_value.shape)
    return Network(lag, best, adjusted <= 0.05)


def _lagged(travel: Travel, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(lag, i, j) the sum and count of cosines between i's heading in `rows` and j's later."""
    number, cosines, pairs = travel.number, [], []
    for lag in range(LAGS + 1):
        now = rows[rows + lag < len(number)]
        now = now[number[now + lag] - number[now] == lag]
        earlier, later = travel.headings[now], travel.headings[now + lag]
        cosines.append((earlier.conj().T @ later).real)
        pairs.append(abs(earlier).round().T @ abs(later).round())
    return np.array(cosines), np.array(pairs)
