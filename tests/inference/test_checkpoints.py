import errno
import os
from dataclasses import dataclass

import jax
import numpy as np
import pytest

from movezoo import InputError
from movezoo.inference.execution import checkpoints
from movezoo.inference.execution.checkpoints import Checkpoint
from movezoo.inference.filters.cells import Cutoffs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "run.npz"


def saved(path, name="state"):
    return Checkpoint(path).state(name, lambda: pytest.fail("It was not saved."))


def test_a_state_comes_back_exactly(path):
    rng = np.random.default_rng(2**62)
    rng.spawn(2)
    plain = {
        "numbers": [0.1 + 0.2, -np.inf, np.nan, 2**100, True, None, "list"],
        (1, 2): (np.float32(0.1), np.zeros(0, np.int8), np.array([True]), Cutoffs(3, 2, 1)),
        "large": [np.asfortranarray(rng.normal(size=(3, 2))), rng.normal(size=1000)],
    }
    Checkpoint(path, {"seed": 1}).state("state", lambda: (plain, rng, jax.random.key(5)))
    found, again, key = saved(path)
    assert Checkpoint(path, {"seed": 2}).identity == {"seed": 1}
    np.testing.assert_equal(found, plain)
    assert repr(found) == repr(plain) and found["large"][0].flags.f_contiguous
    assert again.random() == rng.random() and again.spawn(1)[0].random() == rng.spawn(1)[0].random()
    assert key == jax.random.key(5)


def test_a_foreign_class_is_neither_stored_nor_made(path):
    @dataclass
    class Own:
        number: int

    with pytest.raises(TypeError, match="cannot be serialised"):
        Checkpoint(path).state("state", lambda: Own(1))
    for tag in ("pathlib.Path", "movezoo.inference.execution.checkpoints.Path"):
        with path.open("wb") as file:
            np.savez(file, identity=np.frombuffer(f'["{tag}", "x"]'.encode(), np.uint8))
        with pytest.raises(InputError, match="damaged"):
            Checkpoint(path)


def test_no_damage_to_the_file_gives_another_state(path):
    state = [np.arange(300, dtype=np.int8), np.eye(2), 0.5]
    Checkpoint(path).state("state", lambda: state)
    whole, refused = path.read_bytes(), 0
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for content in [*flipped, *(whole[:i] for i in range(0, len(whole), 50))]:
        path.write_bytes(content)
        try:
            np.testing.assert_equal(saved(path), state)  # as when a date in the archive changed
        except InputError as error:
            refused += "damaged" in str(error)
    assert refused > len(whole) / 2


def test_a_full_disk_keeps_the_last_save_and_the_run(path, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    checkpoint = Checkpoint(path)
    state = checkpoint.state("state", lambda: [1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for number in (2, 3):
            state.append(number)
            checkpoint.save()
    assert saved(path) == [1] and list(path.parent.iterdir()) == [path]
    assert caplog.text.count("No space left") == 1
    checkpoint.save()
    assert saved(path) == [1, 2, 3]


@pytest.mark.parametrize(("cost", "saves"), [(0.001, 200), (2.0, 5)])
def test_saving_takes_at_most_a_hundredth_of_the_time(cost, saves, path, monkeypatch):
    clock, writes = [0.0], []

    def write(*_):
        clock[0] += cost
        writes.append(clock[0])

    monkeypatch.setattr(checkpoints, "monotonic", lambda: clock[0])
    monkeypatch.setattr(checkpoints, "_write", write)
    checkpoint = Checkpoint(path)
    checkpoint.state("state", list)
    for _ in range(999):
        clock[0] += 1.0
        checkpoint.save_if_due()
    assert len(writes) == pytest.approx(saves, rel=0.2)
