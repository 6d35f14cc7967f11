"""Emissions that depend on earlier observations and earlier states."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import plain_hmm
import pytest
from published import hamilton, series_of, switching_ar
from scipy import special, stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import METHODS, find_model
from movezoo.inference import passes

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")

MATRIX, NONE = np.array([[0.95, 0.05], [0.1, 0.9]]), np.zeros(0)
AR = {"sd": 0.7, "level": [0.0, 1.0], "slope": [0.3, 0.8], "transition": MATRIX}
Y, IDS = np.random.default_rng(0).normal(size=40), np.repeat(["a", "b"], 20)


def rolled(series):
    sd = numpyro.sample("sd", dist.HalfNormal(2.0))
    with numpyro.plate("state", 2):
        level = numpyro.sample("level", dist.Normal(0.0, 2.0))
        slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(2)))
    z = numpyro.sample("states", movezoo.MarkovChain(transition, series.clock))
    emission = dist.Normal(level + slope * jnp.roll(series.values, 1, axis=0), sd)
    numpyro.sample("y", movezoo.Switching(z, emission, series.clock), obs=series.values[:, 0])


@pytest.mark.parametrize(("model", "gaps"), [(switching_ar, [7]), (rolled, [])])
def test_no_row_is_scored_against_another_burst_or_a_missing_value(model, gaps):
    y = np.where(np.isin(np.arange(40), gaps), np.nan, Y)
    target, expected = bind(find_model(model), series_of(y, IDS), AR), 0.0
    for own in np.split(y, 2):
        forecasts = AR["level"] + np.outer(np.r_[np.nan, own[:-1]], AR["slope"])
        densities = np.nan_to_num(stats.norm.logpdf(own[:, None], forecasts, 0.7))
        expected += plain_hmm.forward(plain_hmm.stationary(MATRIX), MATRIX, densities)
    assert target.rows == 40 and target.local
    assert passes.value(target, NONE) == pytest.approx(expected)


def test_a_site_with_no_states_is_conditioned_on_its_first_rows_too():
    def second_order(series):
        y, slope = series.values[:, 0], numpyro.sample("slope", dist.Normal())
        numpyro.sample("y", dist.Normal(slope * jnp.roll(y - y.mean(), 2)), obs=y)

    target, y = bind(find_model(second_order), series_of(Y, IDS), {"slope": 0.5}), Y.reshape(2, 20)
    expected = stats.norm.logpdf(y[:, 2:], 0.5 * (y[:, :-2] - Y.mean())).sum()
    assert passes.value(target, NONE) == pytest.approx(expected)


def test_earlier_states_match_enumeration():
    y, mean, phi = 2 * Y[:10], np.array([-1.0, 1.0]), np.array([0.5, -0.2, 0.3, 0.1])
    matrix = np.array([[0.6, 0.4], [0.3, 0.7]])

    def density(path):
        away = y - mean[path]
        return sum(stats.norm.logpdf(away[t], phi @ away[t - 4 : t][::-1]) for t in range(4, 10))

    paths, joint = plain_hmm.enumerated(matrix, 10, density)
    fixed = {"sd": 1.0, "phi": phi, "mean": mean, "transition": matrix}
    target = bind(find_model(hamilton), series_of(y), fixed)
    assert passes.value(target, NONE) == pytest.approx(special.logsumexp(joint))
    chances = special.softmax(joint) @ paths
    np.testing.assert_allclose(passes.smoothed(target, NONE, 2)[:, 1], chances)
    np.testing.assert_array_equal(passes.viterbi(target, NONE, 400), paths[joint.argmax()])
    assert abs(passes.sequences(target, NONE, 0, 400).mean(axis=0) - chances).max() < 0.08
    assert "state_lags" in METHODS["gibbs"].refuses(target.structure)


def recovers(model, table, truth, **reading):
    target = bind(find_model(model), reading.pop("read")(table, **reading), {})
    density = movezoo.LogDensity(target, 0)
    draws = density.values(np.concatenate(density.laplace.draws))
    errors = [(draws[k].mean(axis=0) - x) / draws[k].std(axis=0) for k, x in truth.items()]
    return max(abs(each).max() for each in errors) < 3.5


@pytest.mark.slow
def test_a_simulated_switching_autoregression_has_its_moments_and_is_recovered():
    table = movezoo.simulate(switching_ar, animals=40, fixes=1000, **AR)
    # The moments of y times each state's indicator solve linear equations.
    share, (level, slope) = plain_hmm.stationary(MATRIX), np.array([AR["level"], AR["slope"]])
    first = np.linalg.solve(np.eye(2) - slope[:, None] * MATRIX.T, level * share)
    known = (level**2 + 0.49) * share + 2 * level * slope * (first @ MATRIX)
    second = np.linalg.solve(np.eye(2) - slope[:, None] ** 2 * MATRIX.T, known)
    variance = second.sum() - first.sum() ** 2
    covariance = level @ (first @ MATRIX) + slope @ (second @ MATRIX) - first.sum() ** 2
    assert table["y"].var() == pytest.approx(variance, rel=0.06)
    assert table["y"].autocorr() == pytest.approx(covariance / variance, abs=0.01)
    assert recovers(switching_ar, table[:2000], AR, read=movezoo.read_series, columns="y")


@pytest.mark.slow
@pytest.mark.full
def test_simulated_earlier_states_give_independent_innovations():
    fixed = {"sd": 0.5, "phi": [0.6, 0, 0, -0.3], "mean": [-2, 2], "transition": MATRIX}
    table = movezoo.simulate(hamilton, animals=1, fixes=600, **fixed)
    away = table["y"] - np.array([0, -2, 2])[table["state"]]
    innovations = (away - 0.6 * away.shift(1) + 0.3 * away.shift(4))[4:]
    assert innovations.std() == pytest.approx(0.5, rel=0.1) and abs(innovations.autocorr()) < 0.12
