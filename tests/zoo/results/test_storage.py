import csv
import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5netcdf
import numpy as np
import pytest
from synthetic_fit import synthetic_fit

import movezoo
from movezoo.results import export, folders


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(export, "render", lambda fit, zone: f"<p>{fit.summary['seed']}")


@pytest.fixture
def folder(tmp_path):
    synthetic_fit(seed=1).save(tmp_path / "out")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    return tmp_path / "out"


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_fit_opens_whole_and_replaces_an_earlier_one(folder):
    fit = synthetic_fit(ids=("007", "Ærø/1", "a b"), seed=2)
    fit.save(folder)
    opened = movezoo.load(folder)
    assert opened.tree.identical(fit.tree)
    assert opened.states.equals(fit.states)
    assert opened.parameters.equals(fit.parameters)
    assert held(folder)["notes.txt"] == b"mine"
    assert held(folder)["parameters.csv"].startswith(
        b"parameter,state,term,estimate,sd,lower,upper,unit\n"
    )


@pytest.mark.parametrize("name", ["states.csv", "summary.json"])
def test_a_file_that_was_edited_or_is_foreign_is_kept(folder, tmp_path, name):
    for place in (folder, tmp_path):
        (place / name).write_text(mine := '{"files": {"a.csv": "collar 1"}}')
        with pytest.raises(movezoo.InputError, match=f"{name} was not written by movezoo"):
            synthetic_fit().save(place)
        assert (place / name).read_text() == mine


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_at_any_step_leaves_the_earlier_result(folder, monkeypatch, call, fault):
    before, real = held(folder), getattr(os, call)
    files, summary = export.contents(synthetic_fit(seed=2), True, None)
    for step in range({"fsync": 6, "replace": 11}[call]):
        calls = iter(range(100))

        def failing(*arguments, step=step, calls=calls):
            if next(calls) == step:
                raise fault
            return real(*arguments)

        monkeypatch.setattr(os, call, failing)
        with pytest.raises((movezoo.InputError, KeyboardInterrupt)):
            folders.write(folder, files | {"more.csv": b"1"}, summary)
        assert held(folder) == before


KILL = """
import os, sys, pathlib
from movezoo.results import folders
real, calls = os.replace, iter(range(100))
os.replace = lambda *paths: os._exit(9) if next(calls) == int(sys.argv[2]) else real(*paths)
names = "fit.nc", "parameters.csv", "states.csv", "report.html"
folders.write(pathlib.Path(sys.argv[1]), dict.fromkeys(names, b"new"), {})
"""


def test_a_kill_at_any_step_leaves_the_earlier_result(folder):
    before = held(folder)
    for step in range(10):
        assert subprocess.run([sys.executable, "-c", KILL, folder, str(step)]).returncode == 9
        assert movezoo.load(folder).summary["seed"] == 1
        folders.check(folder, ["fit.nc", "parameters.csv", "states.csv", "report.html"])
        assert {name: (folder / name).read_bytes() for name in before} == before


def test_the_files_are_bytes_and_not_views_that_can_crash_a_collection():
    files, _ = export.contents(synthetic_fit(), locations=True, timezone=None)
    assert {type(content) for content in files.values()} == {bytes}


def test_damage_is_named(folder):
    path, rng = folder / "fit.nc", np.random.default_rng(0)
    whole = path.read_bytes()
    cuts = [whole[:length] for length in (0, 100, len(whole) // 2, len(whole) - 1)]
    flips = [
        whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :]
        for i in rng.integers(len(whole), size=20)
    ]
    for content in [*cuts, *flips, b"id,time\n"]:
        path.write_bytes(content)
        with pytest.raises(movezoo.InputError, match="damaged"):
            movezoo.load(folder)


def test_a_newer_format_is_named(folder):
    with h5netcdf.File(folder / "fit.nc", "a") as stored:
        stored.attrs["format"] = 99
    with pytest.raises(movezoo.InputError, match=r"format 99.*Upgrade"):
        movezoo.load(folder)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    ids = ("=1+1", "@SUM(A1)", "+cmd", "-a,b", "-7", 'say "x"')
    synthetic_fit(ids=ids, columns=("=A1",)).save(tmp_path)
    with (tmp_path / "states.csv").open(newline="", encoding="utf-8") as file:
        head, *rows = csv.reader(file)
    assert head[:3] == ["id", "time", "'=A1"]
    assert {row[0] for row in rows} == {"'=1+1", "'@SUM(A1)", "'+cmd", "'-a,b", "-7", 'say "x"'}
    assert set(movezoo.load(tmp_path).states["id"]) == set(ids)


def test_writers_that_race_leave_one_whole_result_and_no_litter(tmp_path):
    names = "fit.nc", "parameters.csv", "states.csv"

    def write(number):
        folder = tmp_path / "new" / str(number // 4)
        folders.write(folder, dict.fromkeys(names, b"%d" % number), {})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert sorted(int(path.name) for path in (tmp_path / "new").iterdir()) == [*range(10)]
    for folder in (tmp_path / "new").iterdir():
        assert set(held(folder)) == {*names, "summary.json"}
        assert len({held(folder)[name] for name in names}) == 1
        assert not any(folders.changed(folder / name) for name in names)


HOLD = """
import pathlib, sys
from movezoo.results import folders
with folders.locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_a_second_run_is_refused_until_the_first_has_ended_or_died(folder, cli, monkeypatch):
    monkeypatch.setattr(folders, "_PATIENCE", 0.1)
    Path("link").symlink_to(folder)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, folder], **pipes) as first:
        first.stdout.readline()
        status, said = cli("fit cthmm absent.csv --out link")
        assert status == 2 and "Another run is writing to link" in said
        with pytest.raises(movezoo.InputError, match="Another run"):
            synthetic_fit(seed=2).save(folder)
        first.kill()
    synthetic_fit(seed=3).save(folder)
    assert movezoo.load(folder).summary["seed"] == 3
    assert cli("fit cthmm absent.csv --out a/b/c")[0] == 2
    assert sorted(path.name for path in Path().iterdir()) == ["link", "out"]
