import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import tinygp
from moving import dense_path, moving_fit, tracks_at
from scipy import special, stats
from synthetic_fit import fit_of

from movezoo import predict
from movezoo.inference.smoothing.kalman import Flips
from movezoo.inference.smoothing.tracks import LANES, Lanes, Timeline
from movezoo.paths.stored import movement_of

MEANS = ["x", "y", "velocity_east", "velocity_north"]
SPREADS = ["sd_east", "sd_north", "sd_velocity_east", "sd_velocity_north"]
TAU, SIGMA, DRIFT = np.array([3.0, 12.0]), np.array([4.0, 40.0]), np.array([[0, 0], [9.0, -4.0]])


def minutes_of(table):
    return ((table["time"] - pd.Timestamp("2024-05-01", tz="UTC")).dt.total_seconds() / 60).values


def walk(count, seed=0, step=30.0):
    """Minutes, some of them whole; positions; and ellipses."""
    rng = np.random.default_rng(seed)
    minutes = np.cumsum(np.r_[0.5, rng.integers(3, 28, count - 1) / 4])
    roots = 4 * rng.normal(size=(count, 2, 2))
    xy = 5000 + np.cumsum(step * rng.normal(size=(count, 2)), axis=0)
    return minutes, xy, roots @ roots.swapaxes(1, 2) + np.eye(2)


def dense(minutes, xy, error, states, at, carries=True, scale=None):
    """The oracle at the times `at`, for one burst with these states and scales of sigma."""
    times = np.union1d(minutes, at)
    row = np.searchsorted(minutes, times[1:])
    k = states[row] - 1
    sigma = SIGMA[k] * (1 if scale is None else scale[row])
    resets = np.r_[False, np.diff(k) != 0] & (not carries)
    fixed, asked = np.searchsorted(times, minutes), np.searchsorted(times, at)
    mean, covariance, density = dense_path(times, fixed, xy, error, TAU[k], sigma, DRIFT[k], resets)
    return mean[asked], covariance[asked][:, :, asked], density


def mixed(parts, weights=None):
    """Means, standard deviations and the correlation of the position in a mixture."""
    means = np.array([mean for mean, *_ in parts])
    mean = np.average(means, axis=0, weights=weights)
    each = [np.einsum("titj->tij", covariance) for _, covariance, _ in parts]
    each += np.einsum("sti,stj->stij", means - mean, means - mean)
    covariance = np.average(each, axis=0, weights=weights)
    sd = np.sqrt(np.einsum("tii->ti", covariance))
    return mean, sd, covariance[:, 0, 1] / (sd[:, 0] * sd[:, 1])


class Integrated(tinygp.kernels.Kernel):
    """Position from time 0, whose own spread is wide. A point is (time, order of derivative)."""

    def evaluate(self, a, b):
        (s, da), (t, db), tau = a, b, 8.0
        near, es, et = jnp.exp(-abs(s - t) / tau), jnp.exp(-s / tau), jnp.exp(-t / tau)
        pp = tau * (2 * jnp.minimum(s, t) / tau - 1 - near + es + et)
        vp, pv = 1 - es + jnp.sign(t - s) * (1 - near), 1 - et + jnp.sign(s - t) * (1 - near)
        table = jnp.array([[pp + 1e7, pv], [vp, near / tau]])
        return 20.0**2 / 2 * table[da.astype(int), db.astype(int)]


def test_one_state_equals_tinygps_dense_solution(x64):
    minutes, xy, _ = walk(25)
    data = tracks_at(minutes, xy.round())
    fit = fit_of(data, np.ones(25), 1, model="cthmm")  # an older fit, with estimates alone
    fit.tree["estimate"] = fit.tree["estimate"].to_dataset().assign(tau=8.0, sigma=20.0, error=3.0)
    found = pd.concat([predict(fit), predict(fit, every=2)])
    at = minutes_of(found)
    np.testing.assert_array_equal(at, np.r_[minutes, 2 : minutes[-1] + 1e-9 : 2])

    @jax.jit
    def solve(values):
        known = jnp.c_[minutes, 0 * minutes]
        process = tinygp.GaussianProcess(Integrated(), known, diag=9 + 1 / 12, mean=5000.0)
        asked = jnp.c_[np.tile(at, 2), np.repeat([0, 1], len(at))]
        mean, variance = process.predict(values, asked, return_var=True, include_mean=False)
        return mean.reshape(2, -1), jnp.sqrt(variance).reshape(2, -1)

    for axis in range(2):
        mean, sd = solve(xy[:, axis].round())
        np.testing.assert_allclose(found[MEANS[axis::2]] - [5000, 0], mean.T, atol=1e-5)
        np.testing.assert_allclose(found[SPREADS[axis::2]].T, sd, rtol=1e-5)


@pytest.mark.parametrize("carries", [True, False])
def test_the_mixture_over_sequences_is_dense_with_ellipses_drift_and_covariates(carries):
    rng, (minutes, xy, error) = np.random.default_rng(1), walk(21)
    minutes[12:] += 100
    minutes[20] += 100  # a burst of one fix, off the grid
    samples, scale = 1 + np.cumsum(rng.random((4, 21)) < 0.3, axis=1) % 2, rng.uniform(1, 2, 21)
    data = tracks_at(minutes, xy, max_gap=50)
    sigma, many = np.outer(scale, SIGMA), samples.repeat(4, axis=0)
    fit = moving_fit(data, TAU, sigma, error, many, DRIFT, carries=carries)
    for every in (None, 1.5):
        table = predict(fit, every=every)
        for burst, own in enumerate([slice(0, 12), slice(12, 20)]):
            found, times = table[table["burst"] == burst], minutes[own]
            grid = np.arange(0, 400, 1.5)
            at = grid[(grid >= times[0]) & (grid <= times[-1])] if every else times
            np.testing.assert_array_equal(minutes_of(found), at)
            parts = [
                dense(times, xy[own], error[own], z[own], at, carries, scale[own]) for z in samples
            ]
            mean, sd, correlation = mixed(parts)
            np.testing.assert_allclose(found[MEANS], mean, atol=1e-7)
            np.testing.assert_allclose(found[SPREADS], sd, rtol=1e-7)
            np.testing.assert_allclose(found["correlation"], correlation, atol=1e-7)
    lone = predict(fit).iloc[-1]
    expected = [*xy[20], *np.sqrt(np.diag(error[20]))]
    np.testing.assert_allclose(lone[["x", "y", "sd_east", "sd_north"]].astype(float), expected)


def test_sampled_paths_have_the_dense_joint_distribution():
    minutes, xy, error = walk(9)
    samples = np.array([[1, 1, 1, 2, 2, 2, 1, 2, 2], [2, 2, 2, 2, 1, 1, 1, 1, 2]] * 2)
    fit = moving_fit(tracks_at(minutes, xy), TAU, SIGMA, error, samples, DRIFT, carries=False)
    table = predict(fit, every=1, paths=1000, seed=3)
    at = minutes_of(table[table["path"] == 1])
    paths = table[MEANS].to_numpy().reshape(1000, -1)
    for k in range(2):
        states = table["state"].to_numpy().reshape(1000, -1)[k::2]
        assert (states == samples[k, np.searchsorted(minutes, at)]).all()
        mean, covariance, _ = dense(minutes, xy, error, samples[k], at, carries=False)
        root = np.linalg.cholesky(covariance.reshape(mean.size, -1))
        white = np.linalg.solve(root, (paths[k::2] - mean.ravel()).T)
        assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3
        assert abs(white @ white.T / 500 - np.eye(mean.size)).max() < 0.28
    again = predict(fit, every=1, paths=3, seed=3)
    pd.testing.assert_frame_equal(again, table[table["path"] <= 3])
    assert (predict(fit, every=1, paths=3, seed=4)["x"] != again["x"]).all()


@pytest.fixture(scope="module")
def contradictory():
    """Fixes of which either of two pairs may be wild, and the oracle for each set of wild ones."""
    minutes, error = np.array([0, 4, 8, 9, 13, 17.0]), np.array([[9.0, 4], [4, 16]])
    xy = 5000 + np.array([[0, 0], [3, 1], [16, -6], [-10, 10], [2, 4], [30, -20.0]])
    states, parts = np.ones(6, int), {}
    for wild in itertools.product([0, 1], repeat=6):
        errors = error + 900 * np.multiply.outer(wild, np.eye(2))
        parts[wild] = dense(minutes, xy, errors, states, minutes)
    return minutes, xy, error, parts


def test_each_flip_is_judged_given_those_taken_before_it(contradictory):
    minutes, xy, error, parts = contradictory
    movement = movement_of(moving_fit(tracks_at(minutes, xy), TAU, SIGMA, error))
    timeline = Timeline(np.arange(6), movement.step, np.ones(6, bool))
    for thresholds in np.random.default_rng(0).normal(0, 4, (8, 6, LANES)):

        def flips(fix, seen, thresholds=thresholds):
            limits = np.where(seen[:, None], thresholds[fix], np.inf)
            return Flips(np.full(limits.shape, 900.0), limits)

        ((_, taken),) = Lanes(movement, 0, [0])._through(timeline, flips=flips)
        for found, limits in zip(taken.T, thresholds.T, strict=True):
            wild = (0,) * 6
            for i in reversed(range(6)):
                other = (*wild[:i], 1, *wild[i + 1 :])
                wild = other if parts[other][2] - parts[wild][2] > limits[i] else wild
            assert tuple(found) == wild


@pytest.mark.parametrize("informed", [True, pytest.param(False, marks=pytest.mark.full)])
def test_wild_fixes_are_resampled_to_their_joint_posterior(monkeypatch, contradictory, informed):
    """Many sweeps reach it from anywhere, and the usual few come near from the probabilities."""
    (minutes, xy, error, parts), share, copies = contradictory, 0.1, 16
    every, densities = np.array(list(parts)), [density for *_, density in parts.values()]
    weights = special.softmax(densities + special.logit(share) * every.sum(axis=1))
    assert 0.2 < weights @ every[:, 2] < 0.8
    mean, sd, _ = mixed(parts.values(), weights)

    data = tracks_at(np.tile(minutes, copies), np.tile(xy, (copies, 1)), np.arange(96) // 6)
    wild = 900.0, share, np.tile(weights @ every if informed else np.full(6, 0.5), copies)
    if not informed:
        monkeypatch.setattr("movezoo.inference.smoothing.tracks.SWEEPS", 60)
    table = predict(moving_fit(data, TAU, SIGMA, error, np.ones((32, 96)), wild=wild))
    found, spreads = (table[names].to_numpy().reshape(copies, 6, 4) for names in (MEANS, SPREADS))
    assert abs((found.mean(axis=0) - mean) / sd).max() < (0.3 if informed else 0.13)
    pooled = np.sqrt((spreads**2).mean(axis=0) + found.var(axis=0))
    np.testing.assert_allclose(pooled, sd, rtol=0.1)


def test_tiny_and_huge_steps_keep_their_limits():
    """Fixes 1 ms apart are averaged, and a year's step is a Brownian bridge."""
    minutes = np.array([0, 1 / 60_000, 500_000, 500_000 + 1 / 60_000])
    xy = np.array([[1, 0], [3, 0], [40_001, 0], [40_003, 0.0]]) + 5000
    fit = moving_fit(tracks_at(minutes, xy), [0.5], [100.0], 4 * np.eye(2))
    found = predict(fit)
    np.testing.assert_allclose(found["x"] - 5000, [2, 2, 40_002, 40_002], atol=1e-3)
    np.testing.assert_allclose(found["sd_east"], 2**0.5, rtol=1e-4)
    found = predict(fit, every=50_000)
    share = minutes_of(found) / 500_000
    np.testing.assert_allclose(found["x"] - 5002, 40_000 * share, atol=0.2)
    np.testing.assert_allclose(
        found["sd_east"], 100 * np.sqrt(5e5 * share * (1 - share)), rtol=1e-4
    )


def test_fixes_with_no_error_are_passed_through():
    minutes, xy, _ = walk(6)
    fit = moving_fit(tracks_at(minutes, xy), [5.0], [20.0], np.zeros((2, 2)))
    for table in (predict(fit), predict(fit, paths=1)):
        np.testing.assert_allclose(table[["x", "y"]], xy, atol=1e-8)
        assert table.notna().all(axis=None)


@pytest.mark.parametrize("tau", [1.0, pytest.param(30.0, marks=pytest.mark.full)])
def test_distance_is_the_integral_of_the_speed_on_any_grid(tau):
    minutes, xy, error = walk(6, step=15.0)
    edges = np.arange(minutes[0], minutes[-1] + 1e-9, 0.25)
    legs, fixed = np.ones(len(edges)), np.searchsorted(edges, minutes)
    mean, covariance, _ = dense_path(
        edges, fixed, xy, error, tau * legs, 15 * legs, np.zeros((len(edges), 2)), 0 * legs
    )
    velocity = covariance[:, 2:, :, 2:].reshape(2 * len(edges), -1)
    drawn = np.random.default_rng(0).multivariate_normal(
        mean[:, 2:].ravel(), velocity, 4000, method="cholesky"
    )
    lengths = np.trapezoid(np.linalg.norm(drawn.reshape(4000, -1, 2), axis=2), edges)

    fit = moving_fit(tracks_at(minutes, xy), [tau], [15.0], error, np.ones((64, 6)))
    for every in (None, 7):
        table = predict(fit, distance=True, every=every, paths=400)
        totals = table.groupby("path")[["minutes", "distance"]].sum()
        np.testing.assert_allclose(totals["minutes"], np.ptp(minutes))
        assert abs(totals["distance"].mean() - lengths.mean()) < 0.17 * lengths.std()
        assert 0.9 < totals["distance"].std() / lengths.std() < 1.2
    (found,) = predict(fit, distance=True).itertuples()
    assert 0.88 < np.mean((found.lower < lengths) & (lengths < found.upper)) < 0.995
    assert found.lower < found.distance < found.upper
