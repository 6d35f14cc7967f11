from decimal import Decimal, localcontext

import jax
import numpy as np
import oracle
import pytest
from scipy import stats
from short_tracks import bursts, quick_jit, track

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.errors import InputError

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
SECOND, MONTH = 1 / 60, 43_200.0
STEPS = {
    "minutes": [5, 3, 8, 0.5, 2, 7, 4],
    "seconds": [SECOND] * 7,
    "months": [MONTH, 3 * MONTH, MONTH, 2 * MONTH, MONTH, MONTH, 6 * MONTH],
    "mixed": [SECOND, 5, 3 * MONTH, SECOND, SECOND, MONTH, 5],
}
sample = quick_jit(IntegratedOU.sample, static_argnums=2)


@quick_jit
def score(parameters, clock, xy):
    def log_prob(parameters):
        tau, sigma, error, rounding = parameters
        return IntegratedOU(tau, sigma, error, clock, rounding=rounding).log_prob(xy)

    return jax.value_and_grad(log_prob)(parameters)


def dense(times, xy, tau, sigma, error):
    """The dense Gaussian of equation 5.24 in 60 digits: doubles cannot span seconds and months."""
    with localcontext(prec=60):
        exact = np.vectorize(Decimal, otypes=[object])
        times, xy, (tau, sigma, error) = exact(times), exact(xy), exact([tau, sigma, error])
        covariance = oracle.segment_covariance(times, tau, sigma)
        covariance += error**2 * (np.eye(len(covariance), dtype=int) + 1)
        moves, total = xy[1:] - xy[0], 0.0
        while len(moves):
            variance, gain = covariance[0, 0], covariance[1:, :1] / covariance[0, 0]
            total += stats.norm.logpdf(moves[0].astype(float), scale=float(variance.sqrt())).sum()
            moves, covariance = (x[1:] - gain * x[0] for x in (moves, covariance[:, 1:]))
        return total


@pytest.mark.parametrize("still", [False, True], ids=["moving", "still"])
@pytest.mark.parametrize("parameters", [(6.0, 9.0, 3.0, 0.0), (600.0, 300.0, 1e-4, 2e-4)], ids=str)
@pytest.mark.parametrize("steps", STEPS)
def test_log_prob_equals_a_dense_gaussian(steps, parameters, still):
    times = np.cumsum([0.0, *STEPS[steps]])
    moves = np.random.default_rng(0).normal(size=(8, 2)) * np.sqrt([1, *STEPS[steps]])[:, None]
    xy = np.cumsum(moves * (not still), axis=0)
    value, gradient = score(np.array(parameters), Clock.of_fixes(times), xy)
    expected = dense(times, xy, *parameters[:2], np.hypot(*parameters[2:]))
    assert float(value) == pytest.approx(expected, rel=1e-8)
    assert np.isfinite(gradient).all()


def test_each_burst_starts_afresh():
    tracks = track(0, 4), track(1, 2)
    expected = sum(dense(*each, 6.0, 9.0, 3.0) for each in tracks)
    value, _ = score(np.array([6.0, 9.0, 3.0, 0.0]), *bursts(tracks))
    assert float(value) == pytest.approx(expected, abs=1e-8)


def test_samples_have_the_dense_covariance():
    times = track(0)[0]
    xy = np.asarray(
        sample(IntegratedOU(6.0, 4.0, 3.0, Clock.of_fixes(times)), jax.random.key(0), (10_000,))
    )
    root = np.linalg.cholesky(oracle.segment_covariance(times, 6.0, 4.0) + 9 * (np.eye(7) + 1))
    white = np.linalg.solve(root, xy[:, 1:] - xy[:, :1]).reshape(len(xy), -1)
    np.testing.assert_allclose(white.T @ white / len(xy), np.eye(14), atol=0.06)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3


def test_speed_is_the_mean_over_very_short_steps():
    part = IntegratedOU(6.0, 4.0, 0.0, Clock.of_fixes(1e-3 * np.arange(8)))
    xy = np.asarray(sample(part, jax.random.key(0), (10_000,)))
    assert np.hypot(*xy[:, 1].T).mean() / 1e-3 == pytest.approx(float(part.speed), rel=0.02)


def test_refuses_an_unknown_velocity_and_use_with_no_clock():
    with pytest.raises(InputError, match="reset, redraw or carry"):
        IntegratedOU(1.0, 1.0, 1.0, velocity="keep")
    with pytest.raises(InputError, match="needs a clock"):
        IntegratedOU(1.0, 1.0, 1.0).log_prob(np.zeros((3, 2)))
