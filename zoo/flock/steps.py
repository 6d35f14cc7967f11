"""Step speeds of a group and of its members, measured over comparable intervals."""

from typing import NamedTuple

import numpy as np

from movezoo.flock.outings import MINUTE, Path
from movezoo.flock.windows import Windows
from movezoo.reading.bursts import GAP

_FEWEST = 30  # the fewest steps from which a resting speed is estimated


class Steps(NamedTuple):
    """One row for each step. Times are microseconds."""

    start: np.ndarray
    end: np.ndarray
    opens: np.ndarray  # whether the step is the first of its burst
    speed: np.ndarray  # m/min
    onset: np.ndarray  # when movement began, if this is the first step of a bout of it
    animals: np.ndarray  # how many animals' velocities were averaged


def thinned(path: Path, width: float) -> Path:
    """Keep fixes about `width` microseconds apart, so that all collars' steps are equally noisy."""
    time, last = path.time, len(path.time) - 1
    after = np.searchsorted(time, time + width).clip(max=last)
    nearest = after - (time + width - time[after - 1] < time[after] - time - width)
    following, kept = np.maximum(nearest, np.arange(1, last + 2)).tolist(), [0]
    while kept[-1] < last:
        kept.append(following[kept[-1]])
    breaks = np.cumsum(~path.joined)[kept]
    return Path(path.id, time[kept], path.place[kept], np.diff(breaks, prepend=0) == 0)


def group_steps(part: Windows) -> Steps:
    """The order parameter as `Steps`. A short run of missing windows joins the next step."""
    end, speed = part.end[part.enough], abs(part.mean_velocity()[part.enough])
    before = np.r_[-np.inf, end][:-1]
    opens = end - before > GAP * part.width
    start, animals = end - part.width, part.seen[part.enough].sum(axis=1)
    return Steps(np.where(opens, start, before), end, opens, speed, start, animals)


def own_steps(path: Path) -> Steps:
    """An animal's steps, with onset times that do not depend on when its fixes were taken.

    A bout of movement begins part-way through its first step, or so late in the step before that
    the state misses it. The displacement over those two steps, divided by the speed that the animal
    then keeps up, gives the time since it set off.
    """
    last = np.flatnonzero(path.joined)
    start, end, opens = path.time[last - 1], path.time[last], ~path.joined[last - 1]
    speed = abs(path.place[last] - path.place[last - 1]) / (end - start)
    kept_up = np.where(np.roll(opens, -1), speed, np.maximum(speed, np.roll(speed, -1)))
    first = last - 2 + opens
    under_way = abs(path.place[last] - path.place[first]) / kept_up.clip(1e-30)
    onset = np.maximum(end - under_way, path.time[first])
    return Steps(start, end, opens, MINUTE * speed, onset, np.ones(len(end), int))


def levelled(group: Steps, animals: list[Steps]) -> list[Steps]:
    """Rescale the animals' speeds to a common resting speed.

    Otherwise an animal with a noisy collar would seem to set off early.

    Each animal's speeds below the group's travelling speed are raised to a power, relative to that
    speed. The power makes their geometric mean in the group's slowest windows equal to that of the
    median animal.
    """
    calm, brisk = np.quantile(group.speed, [0.25, 0.9])
    depths = np.full(len(animals), np.nan)
    for index, steps in enumerate(animals):
        resting = np.interp(steps.end, group.end, group.speed, np.inf, np.inf) <= calm
        if len(speed := steps.speed[resting & (steps.speed > 0)]) >= _FEWEST and brisk:
            depths[index] = np.log(brisk / speed).mean()
    known = depths > 0
    powers = np.ones(len(animals))
    if known.any():
        powers[known] = (np.median(depths[known]) / depths[known]).clip(1 / 3, 3)
    ratios = (steps.speed / (brisk or 1) for steps in animals)
    return [
        steps._replace(speed=steps.speed * np.where(ratio > 0, ratio.clip(max=1), 1) ** (power - 1))
        for steps, ratio, power in zip(animals, ratios, powers, strict=True)
    ]
