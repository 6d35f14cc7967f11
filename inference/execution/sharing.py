"""Passes over all the data, divided among a team of processes.

Rank 0 runs the ordinary fit. For each pass over the whole data it orders the same pass from the
others, works on the first share of the windows, and lays all the answers end to end. So what
follows sees just what one process would have found, in the same order.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Concatenate

from movezoo.inference.execution.processes import Team
from movezoo.inference.execution.windows import ALL, Share
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.target import Target

type Pass[**P] = Callable[Concatenate[Share, Target, P], list]

_PASSES: dict[str, Pass[...]] = {}
_led: tuple[Team, Target] | None = None  # a process can join one team in its life


def shared[**P](work: Pass[P]) -> Callable[Concatenate[Target, P], list]:
    """`work` does a share of a pass. The function returned has all of it done."""
    _PASSES[work.__name__] = work

    @wraps(work)
    def whole(target: Target, /, *arguments: P.args, **named: P.kwargs) -> list:
        if not (_led and _same(_led[1], target)):
            return work(ALL, target, *arguments, **named)
        team = _led[0]
        number = team.order(work.__name__, tuple(target.cutoffs), arguments, named)
        done = work(Share(0, team.size), target, *arguments, **named)
        return done + [each for rank in team.followers for each in team.receive(rank, number)]

    return whole


def _same(one: Target, other: Target) -> bool:
    names = (field.name for field in fields(Target) if field.name != "cutoffs")
    return all(getattr(one, name) is getattr(other, name) for name in names)


def lead(team: Team, target: Target) -> None:
    """From now on, share the passes over this target, which every follower must hold."""
    global _led
    _led = team, target


def follow(team: Team, target: Target) -> int:
    """Do this process's share of each pass until it is dismissed. Returns how many there were."""
    share, passes = Share(team.rank, team.size), 0
    for number, (name, cutoffs, arguments, named) in team.orders():
        done = _PASSES[name](share, target.with_cutoffs(Cutoffs(*cutoffs)), *arguments, **named)
        team.send(0, number, done)
        passes += 1
    return passes
