"""Rank each group's animals by three measures: initiations, time in front and heading lead."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from movezoo.flock.departures import Sampled, onsets
from movezoo.flock.initiations import initiations
from movezoo.flock.movement import Movement, sample_movement
from movezoo.flock.outings import MINUTE
from movezoo.flock.steps import Steps, group_steps, levelled, own_steps
from movezoo.flock.travel import Travel, front_shares, heading_network
from movezoo.flock.windows import Windows


class Ranking(NamedTuple):
    """One group's results."""

    table: pd.DataFrame
    network: pd.DataFrame
    departures: int


def speeds(parts: list[Windows]) -> tuple[list[Steps], list[Steps]]:
    """The steps of each outing's group, and those of every animal, outing by outing."""
    groups, animals = [*map(group_steps, parts)], []
    for part, group in zip(parts, groups, strict=True):
        animals += levelled(group, [*map(own_steps, part.outing.paths)])
    return groups, animals


def rank(parts: list[Windows], group: Movement, animal: Movement, seed: int) -> dict[str, Ranking]:
    """Sample the states under these fits, and rank the animals of each group."""
    rng = np.random.default_rng(seed)
    together, alone = (
        map(Sampled, series, sample_movement(fit, series, int(rng.integers(2**62))))
        for fit, series in zip((group, animal), speeds(parts), strict=True)
    )
    groups: dict[str, list[tuple[Windows, Sampled, list[Sampled]]]] = {}
    for part, sampled in zip(parts, together, strict=True):
        members = [next(alone) for _ in part.outing.paths]
        groups.setdefault(part.outing.group, []).append((part, sampled, members))
    return {name: _ranking(own, rng) for name, own in groups.items()}


def _ranking(
    own: list[tuple[Windows, Sampled, list[Sampled]]], rng: np.random.Generator
) -> Ranking:
    ids = np.array(sorted({path.id for part, *_ in own for path in part.outing.paths}), object)
    window, times, travels = own[0][0].width / MINUTE, [], []
    for part, group, members in own:
        columns = np.searchsorted(ids, [path.id for path in part.outing.paths])
        times.append(_widened(onsets(group, members, part.width) / MINUTE, columns, len(ids)))
        rows = np.flatnonzero(part.enough)[(group.moving.mean(0) > 0.5) & (group.steps.speed > 0)]
        places, headings = (
            _widened(x, columns, len(ids)) for x in (part.places(rows), part.headings()[rows])
        )
        number = (part.end[rows] / part.width).round()
        travels.append(Travel(number, part.mean_velocity()[rows], places, np.nan_to_num(headings)))

    every, network = np.concatenate(times, axis=1), heading_network(travels)
    table = initiations(every, window, rng)
    table.insert(0, "id", ids)
    table["front"] = front_shares(travels)
    table["heading_lead"] = pd.DataFrame(window * network.lag).mean(axis=1)
    leader, follower = np.nonzero(network.linked)
    links = {
        "leader": ids[leader],
        "follower": ids[follower],
        "lag": window * network.lag[network.linked],
        "correlation": network.correlation[network.linked],
    }
    best_first = table.sort_values(["score", "lead"], ascending=False, kind="stable")
    return Ranking(best_first, pd.DataFrame(links), every.shape[1])


def _widened(values: np.ndarray, columns: np.ndarray, animals: int) -> np.ndarray:
    """Expand the last axis to all the group's animals, with NaN for those not in this outing."""
    wide = np.full((*values.shape[:-1], animals), np.nan, values.dtype)
    wide[..., columns] = values
    return wide
