import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

from movezoo.inference.posterior.diagnostics import geweke, judge, state_scores
from movezoo.inference.posterior.importance import smoothed


def autocorrelated(rho, shape, seed=0):
    """Stationary chains of unit variance, along the second axis."""
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 200, *shape[2:]))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 200:]


@pytest.mark.parametrize(
    ("rho", "chains", "draws"), [(0.0, 4, 500), (0.8, 4, 1000), (0.8, 1, 4000)]
)
def test_geweke_is_standard_normal_on_stationary_chains(rho, chains, draws):
    scores = geweke(autocorrelated(rho, (chains, draws, 600)))
    assert stats.kstest(scores, "norm").pvalue > 0.001
    assert 0.9 < scores.std() < 1.1


def test_geweke_keeps_its_level_on_rare_events():
    scores = geweke(np.random.default_rng(0).random((4, 150, 1000)) < 0.06)
    assert 0.02 < (abs(scores) > 2).mean() < 0.06


def test_geweke_catches_a_drift():
    drift = np.linspace(1.5, 0, 1000)[:, None]
    assert (geweke(autocorrelated(0.8, (4, 1000, 100)) + drift) > 2).all()
    assert geweke(np.ones((2, 100))) == 0


@pytest.mark.parametrize(
    ("change", "rho", "diverging", "fault"),
    [
        (0.0, 0.3, 0.0, None),
        (np.array([[0], [0], [0], [1.0]]), 0.3, 0.0, "disagree on tau"),
        (0.0, 0.97, 0.0, "effective draws"),
        (0.5 * (np.arange(1000) < 100), 0.0, 0.0, "tau is still drifting"),
        (0.0, 0.3, 0.05, "diverged"),
    ],
)
def test_verdicts(change, rho, diverging, fault):
    draws = {
        "sigma": autocorrelated(0.3, (4, 1000), 1),
        "tau": autocorrelated(rho, (4, 1000)) + change,
    }
    verdict = judge(draws, np.arange(4000).reshape(4, -1) < 4000 * diverging, xr.Dataset())
    assert verdict.converged == (fault is None)
    assert [fault in warning.fact for warning in verdict.warnings] == [True] * bool(fault)


def test_states_that_drift_are_caught():
    level, step, animal = autocorrelated(0.5, (4, 300, 200)), np.ones(200), np.arange(200) // 50
    level[..., :20] = 9  # never in doubt
    steady = state_scores((level > 0).astype(int), 2, step, animal)
    assert steady["geweke_time"].shape == (4, 2)
    assert steady["fix"].values.tolist() == list(range(20, 200))
    assert judge({}, None, steady).converged
    drifting = (level + np.linspace(-1, 1, 300)[:, None] > 0).astype(int)
    assert not judge({}, None, state_scores(drifting, 2, step, animal)).converged


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_is_the_shape_of_the_weights_tail(shape):
    weights = stats.genpareto(shape).rvs(40_000, random_state=0)
    assert smoothed(np.log(weights)).k == pytest.approx(shape, abs=0.2)
    assert smoothed(np.log(weights)).reliable == (shape < 0.7)
    assert smoothed(np.zeros(100)).k == 0
    assert smoothed(np.zeros(100)).efficiency == pytest.approx(1)
