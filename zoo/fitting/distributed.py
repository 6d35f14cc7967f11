"""When a fit may be shared among processes."""

import jax

from movezoo.catalogue import DEFAULT_METHOD, SHAREABLE
from movezoo.fitting.identity import Identity, differences
from movezoo.inference.execution import sharing
from movezoo.inference.execution.processes import Team
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts.errors import InputError


def check_shareable(method: str | None) -> None:
    if (method or DEFAULT_METHOD) not in SHAREABLE:
        raise InputError(
            f"{method} runs in one process. Leave out --coordinator, or use "
            f"{' or '.join(SHAREABLE)}, which can use several."
        )


def lead(team: Team, target: Target, identity: Identity) -> None:
    """Share the passes over `target`, if every process has the same run in hand."""
    for rank in team.followers:
        wording = f"{{}} in process 0, {{}} in process {rank}"
        if changed := differences(_placed(identity), team.receive(rank, "identity"), wording):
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
    sharing.lead(team, target)


def follow(team: Team, target: Target, identity: Identity) -> None:
    team.send(0, "identity", _placed(identity))
    announce("Working for process 0")
    announce(f"Took part in {sharing.follow(team, target):,} passes. Process 0 writes the result")


def _placed(identity: Identity) -> Identity:
    """A GPU cuts the rows into other windows than a CPU does."""
    return identity | {"the kind of device": [jax.default_backend()]}
