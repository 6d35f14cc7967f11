"""Columns, transitions that vary by row, categorical and multivariate emissions, and `scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import plain_hmm
import pytest
from numpyro.contrib.control_flow import scan
from published import series_of
from scipy import special, stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference import passes
from movezoo.inference.execution.windows import cut
from movezoo.models.parts.chains.markov import MarkovChain

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")

RNG, NONE = np.random.default_rng(0), np.zeros(0)
MATRIX = np.array([[0.8, 0.2], [0.3, 0.7]])


def driven(series):
    animal, warmth = movezoo.levels(series), movezoo.covariate(series, "warmth")
    with numpyro.plate("animal", len(animal.names)):
        shift = numpyro.sample("shift", dist.Normal())
    slope = numpyro.sample("slope", dist.Normal())
    matrices = jax.nn.softmax(jnp.log(MATRIX) + slope * warmth[:, None, None] * jnp.arange(2))
    z = numpyro.sample("states", movezoo.MarkovChain(matrices, series.clock))
    emission = dist.Normal(shift[animal.index, None] + jnp.arange(2))
    numpyro.sample("y", movezoo.Switching(z, emission, series.clock), obs=series.values[:, 0])


@pytest.mark.slow
def test_animals_covariates_and_transitions_by_row_survive_windows():
    y, warmth = RNG.normal(size=(2, 4400))
    series = series_of(y, np.repeat(["b", "a"], [4300, 100]), warmth=warmth)
    target = bind(find_model(driven), series, {"shift": [0.5, -1.0], "slope": 1.3})
    expected = 0.0
    for own, shift in (slice(4300, None), 0.5), (slice(4300), -1.0):
        matrices = special.softmax(np.log(MATRIX) + np.outer(1.3 * warmth[own], [0, 1])[:, None], 2)
        densities = stats.norm.logpdf(y[own, None], shift + np.arange(2))
        expected += plain_hmm.forward(plain_hmm.stationary(matrices[0]), matrices, densities)
    assert len(cut(target)) > 1
    assert passes.value(target, NONE) == pytest.approx(expected)

    memories = {name: each.memory for name, each in target.data.derived.items()}
    only_b = bind(
        find_model(driven), series_of(y[:50], "b", warmth=warmth[:50]), {}, None, memories
    )
    assert only_b.data.derived["levels of id"].rows.tolist() == [1] * 50
    with pytest.raises(movezoo.InputError, match="no parameters for 'c'"):
        bind(find_model(driven), series_of(y[:50], "c", warmth=warmth[:50]), {}, None, memories)


@pytest.mark.parametrize(
    ("columns", "message"),
    [({}, "no such column"), ({"warmth": ["low", "high"] * 5}, "holds text")],
)
def test_a_covariate_must_be_a_column_of_numbers(columns, message):
    with pytest.raises(movezoo.InputError, match=message):
        bind(find_model(driven), series_of(np.arange(10.0), **columns), {})


def test_a_transition_matrix_of_another_shape_is_refused():
    with pytest.raises(movezoo.InputError, match=r"not \(3, 2, 2\)"):
        MarkovChain(np.ones((3, 2, 2)), series_of(np.arange(10.0)).clock)


def test_categorical_and_multivariate_emissions_match_the_forward_algorithm():
    chances, means = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), np.array([[0.0, 0], [1, -1]])
    covariances = np.array([[[1, 0.6], [0.6, 1]], [[2, -0.5], [-0.5, 1]]])

    def model(series):
        with numpyro.plate("state", 2):
            probs = numpyro.sample("probs", dist.Dirichlet(jnp.ones(3)))
        z, clock = numpyro.sample("states", MarkovChain(MATRIX, series.clock)), series.clock
        posture = movezoo.Switching(z, dist.Categorical(probs), clock)
        numpyro.sample("posture", posture, obs=series.values[:, 0])
        pair = movezoo.Switching(z, dist.MultivariateNormal(means, covariances), clock)
        numpyro.sample("pair", pair, obs=series.values[:, 1:])

    posture, pair = RNG.integers(3, size=30), RNG.normal(size=(30, 2))
    densities = np.log(chances.T[posture]) * (np.arange(30) != 4)[:, None]
    for state in range(2):
        densities[:, state] += stats.multivariate_normal.logpdf(
            pair, means[state], covariances[state]
        )
    table = pd.DataFrame(np.c_[np.where(np.arange(30) == 4, np.nan, posture), pair])
    series = movezoo.read_series(table.set_axis(["posture", "u", "v"], axis="columns"))
    target = bind(find_model(model), series, {"probs": chances})
    expected = plain_hmm.forward(plain_hmm.stationary(MATRIX), MATRIX, densities)
    assert passes.value(target, NONE) == pytest.approx(expected)


def scanning(series, latent="state"):
    mean = numpyro.sample("mean", dist.Normal(jnp.zeros(2)))

    def step(before, y):
        now = before
        if latent == "state":
            chances = dist.Categorical(jnp.asarray(MATRIX)[before])
            now = numpyro.sample("z", chances, infer={"enumerate": "parallel"})
        shock = numpyro.sample("shock", dist.Normal()) if latent == "shock" else 0.0
        numpyro.sample("y", dist.Normal(mean[now] + shock), obs=y)
        return now, None

    scan(step, 0, series.values[:, 0])


@pytest.mark.parametrize(
    ("latent", "message"),
    [("state", r"'z'.*MarkovChain.*Switching"), ("shock", "'shock'.*at once")],
)
def test_a_latent_site_in_scan_is_answered_with_the_equivalent_lines(latent, message):
    with pytest.raises(movezoo.InputError, match=message):
        movezoo.fit(scanning, series_of(np.arange(10.0)), latent=latent)


def test_a_scan_that_only_observes_is_scored():
    target = bind(find_model(scanning), series_of(np.arange(10.0)), {"latent": "no", "mean": 1.0})
    assert passes.value(target, NONE) == pytest.approx(stats.norm.logpdf(np.arange(10), 1).sum())


def hierarchical(series):
    animal, spread = movezoo.levels(series), numpyro.sample("spread", dist.HalfNormal(1.0))
    with numpyro.plate("state", 2):
        level = numpyro.sample("level", dist.Normal(0.0, 5.0))
    with numpyro.plate("animal", len(animal.names)), movezoo.about(terms=animal.names):
        shift = numpyro.sample("shift", dist.Normal(0.0, spread))
    z = numpyro.sample("states", MarkovChain(MATRIX, series.clock))
    emission = dist.Normal(level + shift[animal.index, None])
    numpyro.sample("y", movezoo.Switching(z, emission, series.clock), obs=series.values[:, 0])


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("method", [None, "gibbs"])
def test_a_hierarchy_over_animals_under_hidden_states_is_recovered(method):
    rng, animal = np.random.default_rng(1), np.arange(480) // 60
    shifts, states = rng.normal(0, 0.6, 8), np.cumsum(rng.random(480) < 0.25) % 2
    series = series_of(rng.normal(6 * states + shifts[animal]), np.array([*"abcdefgh"])[animal])
    fit = movezoo.fit(hierarchical, series, method=method, chains=2, progress=False)
    assert fit.converged and fit.summary["method"] == (method or "nuts")
    found = fit.parameters.set_index("parameter")
    assert found.loc["spread", "lower"] < shifts.std(ddof=1) < found.loc["spread", "upper"]
    assert np.corrcoef(found.loc["shift", "estimate"], shifts)[0, 1] > 0.9
    assert (fit.states["state"] == states + 1).mean() > 0.97
