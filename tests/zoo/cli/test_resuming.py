"""A run is killed once, for real, and each test meets a copy of what it left."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import movezoo
from movezoo.catalogue import find_model
from movezoo.cli.app import main
from movezoo.fitting import identity, job
from movezoo.fitting.resuming import NAME
from movezoo.inference.optimise import starts

pytestmark = pytest.mark.slow

OWN = """
import numpyro
import numpyro.distributions as dist

SPREAD = 2.0

def level(series, shift=0.0):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    numpyro.sample("y", dist.Normal(mu + shift, SPREAD), obs=series.values[:, 0])
"""
FIT = "fit own.py:level y.csv --out out --method nuts --chains 2 --draws 40 --prior mu=Normal(1,3)"
# It saves after every round, and dies half-way through writing its eighth checkpoint.
KILLED = """
import os, signal
from movezoo.cli.app import main
from movezoo.inference.execution import checkpoints

def fsync(file, calls=[]):
    calls.append(file)
    if len(calls) == 8:
        os.ftruncate(file, os.fstat(file).st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.PAUSE, checkpoints.SHARE, os.fsync = 0.0, float("inf"), fsync
main()
"""
CHECKPOINT = Path("out", NAME)


@pytest.fixture(scope="module")
def left(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    (folder / "own.py").write_text(OWN)
    values = np.random.default_rng(0).normal(size=50)
    pd.DataFrame({"y": values}).to_csv(folder / "y.csv", index=False)
    ended = subprocess.run([sys.executable, "-c", KILLED, *FIT.split()], cwd=folder)
    assert ended.returncode == -signal.SIGKILL
    return folder


@pytest.fixture
def run(left, tmp_path, monkeypatch, capsys):
    shutil.copytree(left, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["movezoo", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    return run


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_killed_run_goes_on_to_the_unbroken_runs_draws(run, monkeypatch):
    model = find_model("own.py:level").function
    settings = {"method": "nuts", "chains": 2, "draws": 40, "priors": {"mu": "Normal(1,3)"}}
    unbroken = movezoo.fit(model, "y.csv", checkpoint="kept.npz", **settings)
    monkeypatch.setattr(starts, "search", raising(AssertionError("It searched again.")))
    again = movezoo.fit(model, "y.csv", checkpoint="kept.npz", **settings)

    with monkeypatch.context() as patch:
        patch.setattr(movezoo.results.folders, "_flush", raising(OSError(errno.ENOSPC, "No space")))
        patch.setattr("movezoo.results.export.contents", lambda *_: ({}, {}))
        status, errors = run(f"{FIT} --resume")
    assert status == 2 and "Going on from" in errors and "The checkpoint is kept" in errors
    assert run(f"{FIT} --resume")[0] == 0
    for fit in (movezoo.load("out"), again):
        for group in ("posterior", "sample_stats", "log_likelihood"):
            assert fit.tree[group].equals(unbroken.tree[group])
    assert sorted(contents()) == sorted([*movezoo.results.fit.FILES, "summary.json"])

    before = contents()
    status, errors = run(f"{FIT} --resume")
    assert status == 2 and "finished fit" in errors and contents() == before


def edit(name, old, new):
    return lambda _: Path(name).write_text(Path(name).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("flags", "change", "cause"),
    [
        ("", None, "Add --resume"),
        ("--resume --method laplace", None, "--resume is for mcem, gibbs, nuts"),
        ("--resume --method svi", None, "--method (was nuts, now svi)"),
        ("--resume --seed 1 --draws 50", None, "--seed (was 0, now 1), --draws (was 40, now 50)."),
        ("--resume --set shift=1", None, ": the model's shift (was 0.0, now 1.0)."),
        ("--resume", edit("y.csv", "0.12", "0.13"), ": the data."),
        ("--resume", edit("y.csv", "y\n", "y\n1\n"), "the data (was 50 rows, now 51 rows)"),
        ("--resume", edit("own.py", "mu + shift", "shift + mu"), ": the model's code."),
        ("--resume", edit("own.py", "= 2.0", "= 2.000000001"), ": the model's code."),
        ("--resume", lambda patch: patch.setattr(identity, "version", str), "version of jax (was"),
        ("--resume", lambda _: os.truncate(CHECKPOINT, 100), "is damaged"),
    ],
)
def test_another_run_is_refused_and_loses_nothing(run, flags, change, cause, monkeypatch):
    if change:
        change(monkeypatch)
    before = contents()
    status, errors = run(f"{FIT} {flags}")
    assert status == 2 and cause in errors.splitlines()[-1]
    assert contents() == before


@pytest.mark.parametrize(
    ("prior", "told"),
    [("Normal(3,1)", " (was Normal(1, 3), now Normal(3, 1))."), ("Normal(1,3.00001)", ".")],
)
def test_another_prior_is_refused(run, prior, told):
    errors = run(f"{FIT.replace('Normal(1,3)', prior)} --resume")[1]
    assert f": the prior for mu{told}" in errors


@pytest.mark.parametrize(
    ("out", "said"), [("out", "with --resume"), ("new", "starts from the beginning")]
)
def test_an_interruption_leaves_the_folder_as_it_was(run, out, said, monkeypatch):
    monkeypatch.setattr(job.methods, "run_method", raising(KeyboardInterrupt))
    before = contents()
    status, errors = run(f"{FIT} --resume --out {out} --seed 0")
    assert status == 130 and said in errors
    assert contents() == before and not Path("new").exists()


@pytest.mark.parametrize(
    ("method", "path", "cause"),
    [
        ("laplace", "new.npz", "checkpoint is for"),
        ("nuts", "y.csv", "not a movezoo checkpoint"),
        ("nuts", "out", "is a folder"),
        ("nuts", "y.csv/new.npz", "not a folder that can be written"),
    ],
)
def test_python_refuses_a_checkpoint_that_it_cannot_use(run, method, path, cause):
    with pytest.raises(movezoo.InputError, match=cause):
        movezoo.fit("own.py:level", "y.csv", method=method, checkpoint=path)
