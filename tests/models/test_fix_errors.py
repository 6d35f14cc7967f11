"""Each fix's own error, ellipses, drift and row-varying parameters, against dense Gaussians."""

import jax
import numpy as np
import oracle
import pytest
from dense_tracks import Dense, moments
from scipy import stats
from short_tracks import SIGMA, TAU, bursts, chain_for, chain_prior, observed, quick_jit, track

from movezoo.inference.filters import forward
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
TIMES, XY = track(0)
STATES = np.array([1, 1, 1, 0, 0, 1, 1, 0])
log_likelihood = quick_jit(
    lambda hidden, cutoffs: filter_for(hidden, cutoffs).log_likelihood(), static_argnums=1
)


def varied(velocity, ellipses, rows=8):
    rng = np.random.default_rng(1)
    arguments = {
        "tau": TAU[:2] * rng.uniform(0.5, 2, (rows, 2)),
        "sigma": SIGMA[:2] * rng.uniform(0.5, 2, (rows, 2)),
        "error": rng.uniform(1, 6, (rows, 1)),
        "drift": np.array([[0.5, -1.0], [-3.0, 2.0]]),
        "velocity": velocity,
    }
    if ellipses:
        axis = rng.normal(0, 8, (rows, 2))
        arguments["ellipses"] = axis[:, [0, 0, 1]] * axis[:, [0, 1, 1]]
    return arguments


@quick_jit
def score_and_sample(site, value):
    return site.log_prob(value), site.sample(jax.random.key(0), (4000,))


@pytest.mark.parametrize(("velocity", "ellipses"), [("reset", False), ("carry", True)])
def test_scores_and_samples_along_states(velocity, ellipses):
    arguments = varied(velocity, ellipses)
    dense = Dense(TIMES, **arguments)
    site = Switching(STATES, IntegratedOU(**arguments), Clock.of_fixes(TIMES))
    value, draws = jax.device_get(score_and_sample(site, XY))
    assert value == pytest.approx(dense.log_density(STATES[1:], XY), abs=1e-8)

    steps = 7 if dense.carries else 2  # those that form one Gaussian
    mean, covariance = dense.moments(STATES[1 : 1 + steps])
    root = np.linalg.cholesky(covariance + dense.noises[0, : 2 * steps, : 2 * steps])
    white = np.linalg.solve(root, (draws[:, 1 : 1 + steps].reshape(len(draws), -1) - mean).T)
    np.testing.assert_allclose(white @ white.T / len(draws), np.eye(2 * steps), atol=0.09)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("velocity", "ellipses", "memory", "within"),
    [("reset", False, 8, 1e-8), ("reset", True, 8, 1e-8), ("carry", True, 4, 0.05)],
)
def test_the_filter_equals_enumeration_across_a_block_s_edge(velocity, ellipses, memory, within):
    """Lone fixes come first, so the track must find its own rows' parameters in two blocks."""
    lone = forward.BLOCK - 4
    clock, xy = bursts([track(1, 0)] * lone + [(TIMES, XY)])
    arguments = varied(velocity, ellipses, lone + 8)
    own = {k: v[lone:] if np.shape(v)[:1] == (lone + 8,) else v for k, v in arguments.items()}
    dense, prior = Dense(TIMES, **own), chain_prior(chain="markov")
    *_, expected = oracle.enumerate_states(
        2, 7, lambda z: prior(z, TIMES) + dense.log_density(z, XY)
    )
    hidden = observed(chain_for(clock, chain="markov"), IntegratedOU(**arguments), xy)
    found = log_likelihood(hidden, Cutoffs(memory, memory, memory))
    assert float(found) == pytest.approx(expected, abs=within)


def test_size_is_the_mean_square_step_over_the_rows():
    arguments = varied("reset", False)
    expected = np.zeros(2)
    for row, state in np.ndindex(8, 2):
        at = (row, state)
        parameters = [arguments["tau"][at]], [arguments["sigma"][at]], [arguments["drift"][state]]
        mean, covariance = moments(np.array([0.0, 5.0]), *parameters)
        expected[state] += (mean @ mean + np.trace(covariance)) / 2 / 8
    np.testing.assert_allclose(
        quick_jit(IntegratedOU.size)(IntegratedOU(**arguments), 5.0), expected
    )


def test_speed_with_drift_is_the_mean_of_a_rice_distribution():
    drift, spread = np.array([[0.0, 0.0], [3.0, -4.0], [60.0, 80.0]]), SIGMA / np.sqrt(2 * TAU)
    speed = quick_jit(lambda: IntegratedOU(TAU, SIGMA, 1.0, drift=drift).speed)()
    expected = stats.rice(np.hypot(*drift.T) / spread, scale=spread).mean()
    np.testing.assert_allclose(speed, expected)


def test_cautions_judge_the_usual_row():
    tau, error = np.array([[9.0, 0.1]] * 4 + [[0.1, 9.0]]), np.array([[2.0]] * 4 + [[0.1]])
    (only,) = IntegratedOU(tau, 1.0, error, rounding=1.0).cautions(5.0)
    assert only.fact.startswith("In state 2, velocity is forgotten")
    assert "below the rounding" in IntegratedOU(9.0, 1.0, error, rounding=3.0).cautions(5.0)[0].fact
