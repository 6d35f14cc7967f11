"""Fits with a known movement, and the dense Gaussian of a path, as an oracle."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg
from synthetic_fit import fit_of

from movezoo import read_tracks


def tracks_at(minutes, xy, ids="a", **options):
    time = pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(minutes, "min")
    table = pd.DataFrame({"id": ids, "time": time, "x": xy[:, 0], "y": xy[:, 1]})
    return read_tracks(table, **{"crs": "metres", "max_gap": 1e7, "keep": "all"} | options)


def moving_fit(data, tau, sigma, error, samples=None, drift=None, wild=None, carries=True):
    """`error` is (2, 2) or (fix, 2, 2), and `wild` is a variance, a share and probabilities."""
    samples = np.ones((4, len(data.xy))) if samples is None else samples
    fit = fit_of(data, samples[0], np.shape(tau)[-1], samples=samples)
    entries = np.asarray(error, float)[..., [0, 0, 1], [0, 1, 1]]
    found = {
        "tau": (tau, "state"),
        "sigma": (sigma, "state"),
        "error_covariance": (entries, "entry"),
    }
    group = xr.Dataset(
        {
            k: (["observation", dim][-np.ndim(v) :], np.array(v, float))
            for k, (v, dim) in found.items()
        },
        attrs={"carries": int(carries)},
    )
    if drift is not None:
        group["drift"] = ("state", "axis"), drift
    if wild is not None:
        group["wild_variance"], group["wild_share"] = wild[:2]
        fit.tree["decoded"] = fit.tree["decoded"].to_dataset().assign(wild=("observation", wild[2]))
    fit.tree["movement"] = group
    return fit


def exact(data, tau=50.0, sigma=1000.0):
    return moving_fit(data, [tau], [sigma], 1e-4 * np.eye(2))


def two_animals():
    """The first has a gap of ten hours."""
    minutes = np.r_[0:41:5, 640:661:5, 3:24:5]
    xy = 5000 + np.cumsum(np.random.default_rng(0).normal(0, 30, (19, 2)), axis=0)
    return exact(tracks_at(minutes, xy, ["=a"] * 14 + ["b,$\\x$"] * 5, max_gap=60), 5.0, 20.0)


def dense_path(times, fixed, xy, error, tau, sigma, drift, resets):
    """One burst, from Van Loan's discretisation and generalised least squares for its start.

    `tau`, `sigma`, `drift` and `resets` are of the leg that starts at each time, and the fixes
    `xy` with covariances `error` are at the indices `fixed`.

    Returns (time, 4) means of x, y and the velocity, their (time, 4, time, 4) covariance, and the
    log density of the fixes.
    """
    count = len(times)
    mean, loading = np.zeros((count, 2, 2)), np.zeros((count, 2, 3 * count))
    for i in range(count):
        if i == 0:
            mean[0, 1], loading[0, 1, 0] = drift[0], sigma[0] / np.sqrt(2 * tau[0])
            continue
        k, step, m, load = i - 1, times[i] - times[i - 1], mean[i - 1].copy(), loading[i - 1].copy()
        if resets[k]:
            m[1], load[1] = drift[k], sigma[k] / np.sqrt(2 * tau[k]) * np.eye(3 * count)[3 * i]
        pull, noise = np.array([[0, 1], [0, -1 / tau[k]]]), np.diag([0, (sigma[k] / tau[k]) ** 2])
        both = linalg.expm(np.block([[-pull, noise], [np.zeros((2, 2)), pull.T]]) * step)
        forward = both[2:, 2:].T
        mean[i] = forward @ (m - np.outer([0, 1], drift[k])) + np.outer([step, 1], drift[k])
        loading[i] = forward @ load
        loading[i, :, 3 * i + 1 : 3 * i + 3] = np.linalg.cholesky(forward @ both[:2, 2:])
    loading = np.kron(loading.reshape(2 * count, -1), np.eye(2))
    mean, prior = mean.ravel(), loading @ loading.T
    start = np.tile(np.eye(4, 2), (count, 1))
    rows = (4 * np.asarray(fixed)[:, None] + [0, 1]).ravel()
    precision = np.linalg.inv(prior[np.ix_(rows, rows)] + linalg.block_diag(*error))
    doubt = np.linalg.inv(start[rows].T @ precision @ start[rows])
    mean = mean + start @ doubt @ start[rows].T @ precision @ (xy.ravel() - mean[rows])
    gain, miss = prior[:, rows] @ precision, xy.ravel() - mean[rows]
    left = start - gain @ start[rows]
    covariance = prior - gain @ prior[rows] + left @ doubt @ left.T
    density = (
        np.linalg.slogdet(precision)[1] + np.linalg.slogdet(doubt)[1] - miss @ precision @ miss
    )
    return (mean + gain @ miss).reshape(-1, 4), covariance.reshape(count, 4, count, 4), density / 2
