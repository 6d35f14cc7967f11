"""Add rows with no fix to tracks, at missed attempts and within long steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from movezoo.gaps.missed import Attempts, with_ends
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Derived, Tracks
from movezoo.models.parts.unobserved import UNOBSERVED, Rows
from movezoo.reading.bursts import GAP
from movezoo.reading.screening.jumps import FASTEST

PARTS, _MOST_PARTS = 4, 16


class Plan(NamedTuple):
    """Which rows to add. A fit stores it, so that new data are treated alike.

    Attributes:
        missed: whether missed attempts become rows, with a chance of a fix for each state.
        longest_gap: minutes up to which a long run of missed attempts stays within a burst.
        grain: other steps are cut into parts of about so many minutes. None leaves them whole.
    """

    missed: bool = False
    longest_gap: float = 0.0
    grain: float | None = None


def steps_and_misses(tracks: Tracks, attempts: Attempts, plan: Plan) -> tuple[np.ndarray, ...]:
    """(fix,) each step's minutes with gaps bridged, and its missed attempts that count as data."""
    step, missed = attempts.step, attempts.missed * plan.missed
    explained = (missed > 0) & (step <= plan.longest_gap)
    if (
        tracks.record["time_unit"] == "min"
    ):  # a burst that began after an impossible jump stays apart
        gaps = np.flatnonzero(explained & tracks.clock.opens)
        explained[gaps] = (
            np.hypot(*(tracks.xy[gaps] - tracks.xy[gaps - 1]).T) <= FASTEST * step[gaps]
        )
    missed = missed * (explained | ((missed < GAP) & ~tracks.clock.opens))
    return np.where(explained, step, tracks.clock.step), missed


def parts(step: np.ndarray, grain: float | None) -> np.ndarray:
    """How many parts each step is cut into: at most `PARTS`, or one an hour, and never over 16."""
    most = np.round(step / 60).clip(PARTS, _MOST_PARTS)
    return np.floor(step / (grain or np.inf) + 0.25).clip(1, most).astype(int)


def filled(tracks: Tracks, plan: Plan) -> Tracks:
    """The tracks with the plan's rows. Each repeats the other columns of the fix before it."""
    tracks, real = with_ends(tracks, plan.longest_gap / 2)
    attempts = Attempts.of(tracks)
    step, missed = steps_and_misses(tracks, attempts, plan)
    cuts = np.where(missed > 0, 0, parts(step, plan.grain) - 1)
    cut = np.repeat(np.arange(len(step)), cuts)
    cut_share = (1 + np.arange(len(cut)) - (np.cumsum(cuts) - cuts)[cut]) / (cuts[cut] + 1)
    gap, number, count = _missed_rows(missed)
    gap_minutes = attempts.time_of(attempts.number[gap - 1] + number) - attempts.minutes[gap - 1]

    # Each row lies a share of the way through the step that ends at a fix.
    fix = np.r_[np.arange(len(step)), cut, gap]
    share = np.r_[np.ones(len(step)), cut_share, gap_minutes / step[gap]]
    tried = np.r_[np.ones(len(step)), np.zeros(len(cut)), count].astype(int)
    order = np.lexsort((share, fix))
    fix, share, tried, own = fix[order], share[order], tried[order], order < len(step)
    before, observed = fix - ~own, own & real[fix]

    opens = step[fix] == 0
    clock = Clock(step[fix] * (share - np.roll(share * ~own, 1)), opens)
    time = tracks.table["time"].array
    table = tracks.table.iloc[before].reset_index(drop=True)
    table["time"] = time[before] + (time[fix] - time[before]) * share
    table["burst"] = np.cumsum(opens) - 1
    xy = tracks.xy[before] + (tracks.xy[fix] - tracks.xy[before]) * share[:, None]
    notes = [
        f"Fixes fail more often in some behaviours than in others, so {tried[~observed].sum():,} "
        "missed attempts count as data, and each state has its own fix_chance."
    ] * plan.missed
    if cuts.any():
        notes.append(
            f"{np.count_nonzero(cuts):,} long steps were cut into parts, so that behaviour can "
            "change within them."
        )
    rows = Rows(observed, tried)
    made = Derived(rows, labels=plan.missed, memory=plan._asdict(), notes=tuple(notes))
    return replace(
        tracks,
        clock=clock,
        xy=xy,
        table=table,
        record=tracks.record | {"bursts": int(opens.sum())},
        derived=tracks.derived | {UNOBSERVED: made},
        failed=pd.DataFrame(),
    )


def _missed_rows(missed: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each new row: the next fix, its last attempt's number in the run, and its attempts.

    A switch is likeliest near the ends of a run of failures. So rows hold one attempt there, and
    twice as many each time towards the middle, up to an eighth of the run.
    """
    gaps = np.flatnonzero(missed)
    size = missed[gaps, None]
    doubling = 2 ** np.arange(int(size.max(initial=1)).bit_length())
    doubling = np.where(8 * doubling <= size, doubling, 1)
    eighths = -(-size * np.arange(1, 9) // 8)
    numbers = np.sort(np.hstack([doubling, eighths, size - doubling + 1]), axis=1)
    counts = np.diff(numbers, prepend=0)
    return gaps[np.nonzero(counts)[0]], numbers[counts > 0], counts[counts > 0]
