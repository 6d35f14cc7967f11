"""Runs that are taken up again from what an unbroken one saved along its way."""

from dataclasses import replace
from unittest import mock

import numpy as np

from movezoo.inference.execution.checkpoints import Checkpoint
from movezoo.inference.optimise import starts


class _Eager(Checkpoint):
    """It saves after every round, and keeps a copy of each file."""

    def __init__(self, path):
        super().__init__(path)
        self.copies = []

    def save(self):
        super().save()
        self.copies.append(self.path.read_bytes())

    save_if_due = save


def assert_resumes(run, folder, times=4):
    """From saves spread over the run, it gives the same estimate and does only the rounds left."""
    with mock.patch("os.fsync"):
        unbroken = _Eager(folder / "unbroken.npz")
        expected, saves = run(checkpoint=unbroken), len(unbroken.copies)
        for number in np.linspace(0, saves - 1, times).astype(int) if times > 1 else [saves // 2]:
            (folder / "resumed.npz").write_bytes(unbroken.copies[number])
            resumed = _Eager(folder / "resumed.npz")
            with mock.patch.object(
                starts, "guided_start", side_effect=AssertionError("searched again")
            ):
                found = run(checkpoint=resumed)
            np.testing.assert_equal(*(vars(replace(e, target=None)) for e in (found, expected)))
            assert found.target.cutoffs == expected.target.cutoffs
            assert len(resumed.copies) <= saves - number
