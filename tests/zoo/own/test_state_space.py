"""A linear Gaussian emission of the user's own, against dense Gaussians and enumeration."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import plain_hmm
import pytest
from scipy import linalg, special, stats

import movezoo
from movezoo.inference import passes
from movezoo.inference.filters import particle
from movezoo.inference.target import Target

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")

MATRIX = np.array([[0.8, 0.2], [0.3, 0.7]])
A = np.array([[[0.9, 0.2], [0.0, 0.5]], [[0.3, -0.4], [0.1, 0.6]]])
Q = np.array([[[0.2, 0.1], [0.1, 0.3]], [[1.5, 0.0], [0.0, 0.4]]])
H, ERROR = np.array([[1.0, 0.0], [0.5, 1.0]]), np.array([0.3, 0.6])
DRIFT, OFFSET = np.array([[0.0, 0.1], [1.0, 0.0]]), np.array([0.2, -0.3])
MEAN, COVARIANCE = np.array([0.5, 0.0]), np.array([[2.0, 0.3], [0.3, 1.0]])
Y = np.random.default_rng(0).normal(size=(7, 2))
Y[3, 0] = np.nan
CLOCK = movezoo.Clock.of_series(np.arange(7))


def emission():
    return movezoo.LinearGaussian(A, Q, H, ERROR, MEAN, COVARIANCE, drift=DRIFT, offset=OFFSET)


def moments(path):
    """The observations' mean and covariance, as a linear map of the start and all the shocks."""
    sources = np.eye(2 * len(path) + 2).reshape(len(path) + 1, 2, -1)
    latent, maps = sources[0], []
    for state, shock in zip(path, sources[1:], strict=True):
        latent = A[state] @ latent + shock
        maps.append(H @ latent)
    maps = np.vstack(maps)
    mean = maps @ np.r_[MEAN, DRIFT[path].ravel()] + np.tile(OFFSET, len(path))
    covariance = maps @ linalg.block_diag(COVARIANCE, *Q[path]) @ maps.T
    return mean, covariance + np.diag(np.tile(ERROR**2, len(path)))


def dense(path):
    (mean, covariance), seen = moments(path), ~np.isnan(Y.ravel())
    return stats.multivariate_normal.logpdf(Y.ravel()[seen], mean[seen], covariance[seen][:, seen])


@pytest.mark.slow
def test_density_and_draws_along_a_sequence_are_those_of_a_dense_gaussian():
    path = np.array([0, 0, 1, 1, 0, 1, 0])
    site = movezoo.Switching(jnp.asarray(path), emission(), CLOCK)
    assert jax.jit(site.log_prob)(Y) == pytest.approx(dense(path))
    draws = jax.jit(lambda key: site.sample(key, (8000,)))(jax.random.key(0)).reshape(8000, -1)
    mean, covariance = moments(path)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (np.asarray(draws) - mean).T)
    assert abs(white.mean(axis=1)).max() < 0.05 and abs(np.cov(white) - np.eye(14)).max() < 0.07


@pytest.mark.slow
@pytest.mark.parametrize("particles", [0, pytest.param(20_000, marks=pytest.mark.full)])
def test_both_filters_match_enumeration_in_every_burst(particles):
    def model(series):
        z = numpyro.sample("states", movezoo.MarkovChain(MATRIX, series.clock))
        numpyro.sample("y", movezoo.Switching(z, emission(), series.clock), obs=series.values)

    table = pd.DataFrame(np.r_[Y, Y], columns=["u", "v"]).assign(id=np.repeat(["a", "b"], 7))
    target, none = Target(model, movezoo.read_series(table), local=True), np.zeros(0)
    paths, joint = plain_hmm.enumerated(MATRIX, 7, dense)
    exact = 2 * special.logsumexp(joint)
    # The forward filter merges the Gaussians that meet at a switch, so it is not exact.
    assert passes.value(target, none) == pytest.approx(exact, abs=0.02)
    chances = np.tile(special.softmax(joint) @ paths, 2)
    np.testing.assert_allclose(passes.smoothed(target, none, 2)[:, 1], chances, atol=0.06)
    if particles:
        assert particle.filtered(target, none, 0, particles)[0] == pytest.approx(exact, abs=0.05)


def local_level(series):
    """A level that wanders slowly or fast, and is seen with error."""
    error = numpyro.sample("error", dist.HalfNormal(2.0))
    with numpyro.plate("state", 2):
        step = numpyro.sample("step", dist.LogNormal(0.0, 1.5))
    z = numpyro.sample("states", movezoo.bouts(series, 2, dwell="markov"))
    level = movezoo.LinearGaussian(
        1.0, step[:, None, None] ** 2, jnp.ones((1, 1)), error, 0.0, 100.0
    )
    numpyro.sample("y", movezoo.Switching(z, level, series.clock), obs=series.values)


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("method", ["laplace", "gibbs"])
def test_a_switching_local_level_is_recovered(method, tmp_path):
    table = movezoo.simulate(local_level, animals=2, fixes=250, error=0.5, step=[0.2, 3.0])
    series = movezoo.read_series(table, columns="y")
    fit = movezoo.fit(local_level, series, method=method, draws=200, predictive=4, progress=False)
    found = fit.parameters.query("parameter in ('error', 'step')")
    assert (abs(found["estimate"] - [0.5, 0.2, 3.0]) < 3 * found["sd"]).all()
    assert (fit.states["state"] == table["state"]).mean() > 0.9
    assert fit.tree["decoded"]["residual"].std() == pytest.approx(1, abs=0.1)
    fit.save(tmp_path)


def test_a_parameter_of_the_wrong_shape_is_named():
    with pytest.raises(movezoo.InputError, match=r"noise has shape \(3, 3\). It must be \(2, 2\)"):
        movezoo.LinearGaussian(A, np.eye(3), H, ERROR, MEAN, COVARIANCE)
