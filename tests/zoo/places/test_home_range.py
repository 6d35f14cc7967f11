"""`home-range` against dense Gaussians, and its simulated tracks against their definition."""

import jax
import numpy as np
import pandas as pd
import pytest
from moving import tracks_at
from scipy import linalg, stats
from tinygp.kernels import quasisep

import movezoo
from movezoo import InputError
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.programs.program import compiled, interpreted

PER_VARIANCE = np.pi * stats.chi2.ppf(0.95, 2)
AREA, ERROR, STRETCH, CENTRE = 2e6, 20.0, (0.75, -0.4), (120.0, -60.0)
SHAPE = np.hypot(1, np.hypot(*STRETCH)) * np.eye(2) + [[0.75, -0.4], [-0.4, -0.75]]
FIXED = {"area": AREA, "error": ERROR, "centre_east": CENTRE[0], "centre_north": CENTRE[1]}
FIXED |= {"stretch_east": STRETCH[0], "stretch_northeast": STRETCH[1]}


def walk(count=30):
    rng = np.random.default_rng(0)
    minutes = np.cumsum(rng.lognormal(3, 1, count)).round(1)
    return minutes, 5000 + np.cumsum(rng.normal(0, 80, (count, 2)), axis=0)


@compiled(effort=0)
def log_likelihood(target):
    return target.run().log_likelihood()


def given_first(xy, covariance):
    """The log density of centred fixes, given the first."""
    covariance = covariance + ERROR**2 * np.eye(xy.size)
    first = stats.multivariate_normal.logpdf(xy[0], cov=covariance[:2, :2])
    return stats.multivariate_normal.logpdf(xy.ravel(), cov=covariance) - first


@pytest.mark.parametrize(("crossing", "tau"), [(600, 15), (1e5, 0.01), (200, 50), (100, 90)])
def test_one_state_equals_tinygp_s_dense_likelihood(crossing, tau, x64):
    """From the OU process in position, through OUF and critical damping, to one that swings."""
    minutes, xy = walk()
    tracks = tracks_at(np.tile(minutes, 2), np.r_[xy, 2 * xy[::-1]], np.repeat(["a", "b"], 30))
    target = bind(find_model("home-range"), tracks, FIXED | {"crossing_time": crossing, "tau": tau})
    if crossing > 1e4:  # tinygp's oscillator overflows, so this is OUF's sum of two exponentials
        slow, fast = np.roots([1, -crossing, crossing * tau])
        each = [quasisep.Exp(scale)(minutes, minutes) * scale for scale in (slow, fast)]
        kernel = (each[0] - each[1]) / (slow - fast)
    else:
        kernel = quasisep.SHO((crossing * tau) ** -0.5, (tau / crossing) ** 0.5)(minutes, minutes)
    covariance = AREA / PER_VARIANCE * np.kron(kernel, SHAPE)
    expected = sum(given_first(p - p.mean(axis=0) - CENTRE, covariance) for p in (xy, 2 * xy[::-1]))
    assert log_likelihood(target) == pytest.approx(expected, rel=1e-7)


@interpreted
def along(target, states):
    site, value = target.run().hidden.recursive
    return site.follow(states, site.emission.moves(value, site.clock)).log_density.sum()


def test_each_state_has_its_own_attraction(x64):
    (minutes, xy), states = walk(), np.arange(30) // 7 % 2
    area, crossing, tau = np.array([[3e5, 4e6], [90, 700], [5, 40]])
    values = {"area": area[:, None], "crossing_time": crossing[:, None], "tau": tau[:, None]}
    target = bind(find_model("home-range"), tracks_at(minutes, xy), FIXED | values | {"states": 2})

    covariance = np.zeros((60, 60))  # of position and velocity in turn, on one axis
    for i, k in enumerate(states):
        pull = np.array([[0, 1], [-1 / crossing[k] / tau[k], -1 / tau[k]]])
        noise = np.diag([0, 2 * area[k] / PER_VARIANCE / crossing[k] / tau[k] ** 2])
        steady = linalg.solve_continuous_lyapunov(pull, -noise)
        now, last, past = slice(2 * i, 2 * i + 2), slice(2 * i - 2, 2 * i), slice(2 * i)
        covariance[now, now] = steady
        if i:
            forward = linalg.expm(pull * (minutes[i] - minutes[i - 1]))
            covariance[now, now] += forward @ (covariance[last, last] - steady) @ forward.T
            covariance[now, past] = forward @ covariance[last, past]
            covariance[past, now] = covariance[now, past].T
    expected = given_first(xy - xy.mean(axis=0) - CENTRE, np.kron(covariance[::2, ::2], SHAPE))
    assert along(target, states) == pytest.approx(expected, rel=1e-7)


@pytest.mark.slow
def test_simulated_animals_spend_95_percent_of_their_time_in_the_area():
    size = {"animals": 2, "fixes": 20_000, "interval": 60.0}
    table = movezoo.simulate("home-range", crossing_time=240, tau=30, **size, **FIXED)
    xy = table[["x", "y"]].to_numpy() - [500_000, 4_000_000] - CENTRE
    inside = np.pi * np.einsum("ni,ij,nj->n", xy, linalg.inv(SHAPE), xy) < AREA
    assert inside.mean() == pytest.approx(0.95, abs=0.008)
    with jax.enable_x64():
        expected = quasisep.SHO((240 * 30) ** -0.5, (30 / 240) ** 0.5).evaluate(0.0, 120.0)
    assert np.corrcoef(xy[2:, 0], xy[:-2, 0])[0, 1] == pytest.approx(float(expected), abs=0.02)


@pytest.mark.slow
def test_a_fit_measures_the_resident_and_names_the_wanderer(brief_checks, tmp_path):
    size = {"animals": 1, "fixes": 250, "interval": 60.0}
    home = movezoo.simulate("home-range", crossing_time=200, tau=40, **size, **FIXED)
    east, north = np.cumsum(np.random.default_rng(0).normal(30, 100, (2, 250)), axis=1)
    leaving = home.assign(id="$leaver", x=500_000 + east, y=4_000_000 + north)
    fit = movezoo.fit("home-range", pd.concat([home, leaving]), progress=False)
    area = fit.parameters.query("parameter == 'area' and term == 'sim-1'").iloc[0]
    assert area["lower"] < AREA < area["upper"] < 2.5 * area["lower"]
    assert ["$leaver" in each for each in fit.warnings if "not settled" in each] == [True]

    ring = movezoo.plots.home_ranges(fit).table.query("id == 'sim-1' and line == '95%'")
    x, y = (ring[["x", "y"]] - [500_000, 4_000_000]).to_numpy().T
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(
        area["estimate"], rel=0.01
    )
    assert np.hypot(x.mean() - CENTRE[0], y.mean() - CENTRE[1]) < 200
    fit.save(tmp_path, locations=False)
    with pytest.raises(InputError, match="without locations"):
        movezoo.plots.home_ranges(movezoo.load(tmp_path))
    with pytest.raises(InputError, match="belongs to the fixes"):
        movezoo.decode(fit, home)
