"""Resume a run from its checkpoint, and refuse to overwrite the checkpoint of another run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from movezoo.fitting.identity import Identity, differences
from movezoo.inference.execution.checkpoints import Checkpoint
from movezoo.inference.progress import announce
from movezoo.models.parts.errors import InputError
from movezoo.results import folders

NAME = "movezoo-checkpoint.npz"


def opened(path: Path, identity: Identity) -> Checkpoint:
    """This run's checkpoint: the one at `path`, or a new one that will be saved there."""
    if path.is_dir():
        raise InputError(f"The checkpoint {path} is a folder. Name a file, such as {path / NAME}.")
    if home := folders.unwritable(path.parent):
        raise InputError(
            f"{home} is not a folder that can be written. Put the checkpoint elsewhere."
        )
    checkpoint = Checkpoint(path, identity)
    if changed := differences(checkpoint.identity, identity, "was {}, now {}"):
        raise InputError(
            f"This run differs from the one in the checkpoint: {changed}. Change that back to go "
            f"on, or delete {path} to start again."
        )
    if path.exists():
        announce(f"Going on from the checkpoint {path}")
    return checkpoint


def refuse_unfinished(out: Path) -> None:
    """Refuse an output folder that holds the checkpoint of an unfinished run."""
    if os.path.lexists(out / NAME):
        raise InputError(
            f"{out} holds the checkpoint of an unfinished run. Add --resume to go on with it, "
            f"or delete {out / NAME} to start again."
        )


@contextmanager
def until_written(out: Path, resume: bool) -> Iterator[Path]:
    """Yield the path of the command's checkpoint, and delete it once the fit has been written."""
    path = out / NAME
    if not resume:
        refuse_unfinished(out)
    elif not os.path.lexists(path):
        if (out / folders.SUMMARY).exists():
            raise InputError(
                f"{out} holds a finished fit and no checkpoint, so there is nothing to resume. "
                "Leave out --resume to fit again and replace it."
            )
        announce(f"{out} holds no checkpoint, so the run starts from the beginning")
    try:
        yield path
    except KeyboardInterrupt:
        if path.exists():
            announce("Interrupted. To go on, run the same command with --resume")
        raise
    except InputError as error:
        if path.exists() and isinstance(error.__cause__, OSError) and str(path) not in str(error):
            raise InputError(
                f"{error} The checkpoint is kept: --resume goes on from it."
            ) from error
        raise
    path.unlink(missing_ok=True)
