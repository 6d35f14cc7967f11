"""Fits pooled over regular paths."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import numpyro
import pandas as pd
import pytest
from moving import exact, moving_fit, tracks_at
from numpyro.distributions import LogNormal, Uniform, VonMises

import movezoo
from movezoo import InputError
from movezoo.cli.app import main
from movezoo.fitting import imputation
from movezoo.inference.decoding import States
from movezoo.inference.estimate import Estimate
from movezoo.inference.target import Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.circular import Circular

pytestmark = pytest.mark.usefixtures("quick_compiling")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(
        "movezoo.inference.smoothing.tracks.BLOCK", 32
    )  # as the paths' tests compile it


def irregular(count=60):
    """A stored fit of a walk whose fixes are 5 to 15 minutes apart."""
    rng = np.random.default_rng(0)
    minutes, xy = np.cumsum(rng.uniform(5, 15, count)), np.cumsum(rng.normal(0, 60, (count, 2)), 0)
    return moving_fit(tracks_at(minutes, 5000 + xy), [8.0], [20.0], 400 * np.eye(2))


def lognormal_steps(tracks: movezoo.Tracks):
    step = movezoo.steps_and_angles(tracks)[0][1:]
    numpyro.sample("step", LogNormal(numpyro.sample("mu", Uniform(0, 10)), 0.6), obs=step)


def test_the_pooled_estimate_follows_rubins_rules():
    paths = movezoo.regular_paths(irregular(), paths=5, every=10, progress=False)
    fit = movezoo.fit(lognormal_steps, paths, method="mle", progress=False)
    logs = np.log([np.hypot(*np.diff(each.xy, axis=0).T) for each in paths.tracks])
    within, between = 0.6**2 / logs.shape[1], logs.mean(axis=1).var(ddof=1)
    (mu,) = fit.parameters.itertuples()
    assert mu.estimate == pytest.approx(logs.mean(), abs=0.003)
    assert mu.sd == pytest.approx(np.sqrt(within + 1.2 * between), rel=0.04)
    assert np.sqrt(within) < 0.9 * mu.sd
    assert fit.summary["paths"] == {"count": 5, "every": 10, "model": "made-up", "seed": 0}
    with pytest.raises(InputError, match="not pooled over the same paths"):
        movezoo.compare({"pooled": fit, "plain": irregular()})


@pytest.mark.parametrize("crs", ["km", "degrees"])
def test_paths_pass_through_exact_fixes_and_leave_out_gaps(crs):
    minutes, rng = np.r_[0:50:5, 600:650:5], np.random.default_rng(0)
    x, y = 40 + np.cumsum(rng.normal(0, 0.01, (2, 20)), axis=1)
    table = pd.DataFrame({"time": minutes, "x": x, "y": y})
    tracks = movezoo.read_tracks(table, time_unit="min", crs=crs)
    paths = movezoo.regular_paths(exact(tracks), paths=2, every=2.5, progress=False)
    for path in paths.tracks:
        at_fixes = path.table["time"].isin(minutes).to_numpy()
        moves = [np.diff(xy, axis=0) for xy in (path.xy[at_fixes], tracks.xy)]
        np.testing.assert_allclose(*moves, atol=0.5)
        assert path.clock.step.tolist() == [0, *[2.5] * 18] * 2
    assert (paths.tracks[0].xy != paths.tracks[1].xy).all()
    assert "Give a longer --every" in paths.tracks[0].record["warnings"][0]


def test_angles_are_pooled_across_the_seam_and_like_warnings_are_counted(x64):
    def model(angles):
        numpyro.sample(
            "y", VonMises(numpyro.sample("loc", Circular(Uniform(-4, 4))), 1), obs=angles
        )

    doubt = "The posterior is far from the shape that this method assumes (k {})."
    one = Estimate(Target(model, np.zeros(3)), np.zeros(1), np.zeros((1, 2000, 1)), 0, 0, True)
    each = [
        replace(
            one,
            point=one.point + at,
            draws=one.draws + at,
            warnings=[Caution("k", doubt.format(at))],
        )
        for at in (3.0, -3.0)
    ]
    found = imputation.pooled(
        [each[0], replace(each[1], converged=False)], np.random.default_rng(0)
    )
    assert found.point == pytest.approx(np.pi) and not found.converged
    assert found.draws.var() == pytest.approx(1.5 * np.var([3, 2 * np.pi - 3], ddof=1))
    assert found.warnings == [Caution("k", f"On 2 of 2 paths: {doubt.format(3.0)}")]


def test_states_are_averaged_and_the_best_sequences_vote():
    def states(first):
        best, nothing = np.int8(np.array(first) < 0.5), np.zeros(3)
        chances = np.c_[first, 1 - np.array(first)]
        return States(chances, best, np.tile(best, (4, 1)), first, *[nothing] * 4)

    found = imputation.pooled_states([states([0.9, 0.6, 0.1]), states([0.7, 0.1, 0.3])])
    np.testing.assert_allclose(found.probabilities[:, 0], [0.8, 0.35, 0.2])
    np.testing.assert_allclose(found.log_density, [0.8, 0.35, 0.2])
    assert found.best.tolist() == [0, 1, 1] and found.draws[:, 1].tolist() == [0, 1, 0, 1]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first").mkdir()

    def run(fit, arguments):
        fit.tree.to_netcdf("first/fit.nc", engine="h5netcdf")
        monkeypatch.setattr(sys, "argv", ["movezoo", "fit", "step-angle-hmm", *arguments.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fixes.csv --paths 3 --out new", "one fit's folder in place of the files"),
        ("first/fit.nc --paths 1 --out new", "from 2 to"),
        ("first --every 10 --out first", "would lose the fit"),
    ],
)
def test_the_command_refuses(run, arguments, cause):
    status, message = run(irregular(), arguments)
    assert status == 2 and cause in message


@pytest.mark.full
def test_the_command_finds_the_states_of_irregular_fixes(run):
    truth = movezoo.simulate("cthmm", animals=1, fixes=3000, interval=2.0, error=2.0)
    kept = truth[np.random.default_rng(0).random(len(truth)) < 0.4]
    tracks = movezoo.read_tracks(kept, max_gap=100)
    samples = np.tile(kept["state"], (4, 1))
    source = moving_fit(tracks, [8.0, 20.0], [4.0, 100.0], 4 * np.eye(2), samples, carries=False)
    status, _ = run(source, "first/fit.nc --paths 3 --every 10 --out pooled")
    found = movezoo.load("pooled")
    both = found.states.merge(truth, on="time")
    assert status == 0 and (both["state_x"] == both["state_y"]).mean() > 0.93
    assert np.median(abs(both["x_x"] - both["x_y"])) < 5
    assert "each of 3 paths" in Path("pooled/report.html").read_text("utf-8")
