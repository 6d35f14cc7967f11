"""Passes over all the data, divided among a team of processes.

Rank 0 runs the ordinary fit. For each pass over the whole data it orders the same pass from the
others, works on the first share of the windows itself, and concatenates the results. The caller
therefore gets exactly what one process would have computed, in the same order.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import wraps
from typing import Concatenate

from movezoo.inference.execution.processes import Team
from movezoo.inference.execution.windows import ALL, Share
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.target import Target

type Pass[**P] = Callable[Concatenate[Share, Target, P], list]


def shared[**P](work: Pass[P]) -> Callable[Concatenate[Target, P], list]:
    """Turn `work`, which does one share of a pass, into a function that does the whole pass."""

    @wraps(work)
    def whole(target: Target, /, *arguments: P.args, **named: P.kwargs) -> list:
        if not (target.shared_with and _same(target.shared_with[1], target)):
            return work(ALL, target, *arguments, **named)
        team = target.shared_with[0]
        number = team.order(work.__name__, tuple(target.cutoffs), arguments, named)
        done = work(Share(0, team.size), target, *arguments, **named)
        return done + [each for rank in team.followers for each in team.links[rank].receive(number)]

    return whole


def _same(one: Target, other: Target) -> bool:
    names = (field.name for field in fields(Target) if field.name not in ("cutoffs", "shared_with"))
    return all(getattr(one, name) is getattr(other, name) for name in names)


def lead(team: Team, target: Target) -> Target:
    """The target, with its passes shared among the team. Every follower must hold it too."""
    return replace(target, shared_with=(team, target))


def follow(team: Team, target: Target, passes: Iterable[Callable]) -> int:
    """Do this process's share of any of these `shared` passes. Returns how many it did."""
    works = {each.__name__: inspect.unwrap(each) for each in passes}
    share, count = Share(team.rank, team.size), 0
    for number, (name, cutoffs, arguments, named) in team.orders():
        done = works[name](share, target.with_cutoffs(Cutoffs(*cutoffs)), *arguments, **named)
        team.links[0].send(number, done)
        count += 1
    return count
