"""The demo, from a wheel that is installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import movezoo

pytestmark = pytest.mark.slow
UV = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets that variable


@pytest.mark.skipif(not UV, reason="uv builds the wheel")
def test_demo_runs_from_a_wheel_and_finds_the_simulated_states(tmp_path):
    def run(*command, **environment):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    root, site = Path(__file__).parents[1], str(tmp_path / "site")
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "demo", "built")
    shutil.copytree(root, tmp_path / "source", ignore=ignore)
    run(UV, "build", "source", "--out-dir", "dist", "--python", sys.executable)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    run(UV, "pip", "install", wheel, "--no-deps", "--target", site, "--python", sys.executable)
    where = run(sys.executable, "-c", "import movezoo; print(movezoo.__file__)", PYTHONPATH=site)
    assert where.stdout.startswith(site)

    done = run(sys.executable, f"{site}/bin/movezoo", "demo", "--out", "demo", PYTHONPATH=site)
    folder = tmp_path / "demo"
    assert "simulated" in done.stdout
    assert "Decoding" in done.stderr
    assert "These data are simulated" in (folder / "report.html").read_text("utf-8")
    assert json.loads((folder / "summary.json").read_text())["converged"]
    export, states = (pd.read_csv(folder / f"{n}.csv") for n in ("simulated_collars", "states"))
    joined = export.merge(states, on=["id", "time", "lon", "lat"], validate="1:1")
    assert len(joined) == len(export)
    right = joined["state"] == joined["true_state"]
    assert right.groupby(joined["true_state"]).mean().min() > 0.8
    assert right.mean() > 0.95
    assert (export.iloc[states["row"] - 1]["time"].to_numpy() == states["time"].to_numpy()).all()
    assert movezoo.load(folder).summary["states"] == 3
