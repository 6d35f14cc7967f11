"""Distributed fits: check that a fit can be shared among processes, and start each one's work."""

import jax

from movezoo.catalogue import METHODS
from movezoo.fitting.identity import Identity, differences
from movezoo.inference import passes
from movezoo.inference.execution import sharing
from movezoo.inference.execution.processes import Team
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError


def check_shareable(method: str | None) -> None:
    """Refuse a method that cannot use several processes."""
    able = [name for name, backend in METHODS.items() if backend.distributes]
    if method and method not in able:
        raise InputError(
            f"{method} runs in one process. Leave out --coordinator, or use {' or '.join(able)}, "
            "which can use several."
        )


def lead(team: Team, target: Target, identity: Identity) -> Target:
    """In process 0, check that all processes have the same run, and return a shared target."""
    for rank in team.followers:
        wording = f"{{}} in process 0, {{}} in process {rank}"
        if changed := differences(_placed(identity), team.links[rank].receive("identity"), wording):
            raise InputError(
                f"Processes 0 and {rank} differ in {changed}. Give each the same command and all "
                "the files."
            )
    if not target.local:
        raise InputError(
            "This model needs all the rows at once, so it runs in one process. Leave out "
            "--coordinator."
        )
    announce(f"Sharing the work among {team.size} processes")
    return sharing.lead(team, target)


def follow(team: Team, target: Target, identity: Identity) -> None:
    """In any other process, compute passes over the data for process 0 until it finishes."""
    team.links[0].send("identity", _placed(identity))
    announce("Working for process 0")
    count = sharing.follow(team, target, passes.SHARED)
    announce(f"Took part in {count:,} passes. Process 0 writes the result")


def _placed(identity: Identity) -> Identity:
    """The identity with the kind of device added, as a GPU and a CPU use different windows."""
    return identity | {"the kind of device": [jax.default_backend()]}
