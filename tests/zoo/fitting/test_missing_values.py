"""A missing value of a series is missing for its own column alone, and time moves on."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.inference.conjugate.urns import CollapsedParticles
from movezoo.models.parts.conjugate.base import Tally
from movezoo.models.parts.conjugate.normal_wishart import NormalInverseWishart

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
NAN = np.nan
VALUES = np.array([[0, 1, 2], [NAN, 3, 1], [NAN] * 3, [2, NAN, NAN], [4, 2, NAN], [1, 5, 3]])
MOVES, FIRST = np.array([[0.7, 0.3], [0.6, 0.4]]), np.array([0.2, 0.8])
MEANS = np.array([[0.0, 1.0, 2.0], [3.0, 4.0, 1.0]])
FULL = np.array([[[2, 1, 0.5], [1, 3, -1], [0.5, -1, 2]], [[1, -0.5, 0], [-0.5, 2, 1], [0, 1, 4]]])
DIAGONAL = FULL * np.eye(3)


def series_of(values=VALUES):
    return movezoo.read_series(pd.DataFrame(values, columns=["a", "b", "c"]))


def marginal(row, mean, covariance):
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])


def enumerated(covariances):
    scores = np.array([[*map(marginal, [row] * 2, MEANS, covariances)] for row in VALUES])
    paths = np.array([*itertools.product(range(2), repeat=len(VALUES))])
    chain = np.log(FIRST[paths[:, 0]]) + np.log(MOVES[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    return special.logsumexp(chain + scores[np.arange(len(VALUES)), paths].sum(axis=1))


@pytest.mark.parametrize("covariances", [FULL, DIAGONAL], ids=["correlated", "independent"])
def test_the_likelihood_and_its_gradient_are_those_of_the_values_present(covariances):
    def model(series):
        size = numpyro.sample("size", dist.LogNormal())
        emission = dist.MultivariateNormal(MEANS, size * covariances)
        if covariances is DIAGONAL:
            emission = dist.Normal(MEANS, jnp.sqrt(emission.variance)).to_event(1)
        z = numpyro.sample("z", movezoo.MarkovChain(MOVES, series.clock, initial=FIRST))
        numpyro.sample("v", movezoo.Switching(z, emission, series.clock), obs=series.values)

    target = bind(find_model(model), series_of(), {})
    value, slope = jax.jit(jax.value_and_grad(lambda x: target.run(x).log_likelihood()))(
        np.zeros(1)
    )
    assert value == pytest.approx(enumerated(covariances), abs=1e-9)
    up, down = (enumerated(np.exp(x) * covariances) for x in (1e-5, -1e-5))
    assert slope[0] == pytest.approx((up - down) / 2e-5, abs=1e-6)


def each_column(series):
    mean = numpyro.sample("mean", dist.Normal())
    numpyro.sample("a", dist.Normal(mean), obs=series.values[:, 0])
    numpyro.sample("b", dist.Gamma(2.0, jnp.exp(mean)), obs=series.values[:, 1])


def regression(series):
    slope = numpyro.sample("slope", dist.Normal())
    numpyro.sample("a", dist.Normal(slope * series.values[:, 1]), obs=series.values[:, 0])


def counting(series):
    numpyro.sample("c", dist.Poisson(2.0), obs=series.values[:, 2].astype(int))


def centring(series):
    numpyro.sample("a", dist.Normal(), obs=series.values[:, 0] - series.values[:, 0].mean())


def test_a_model_with_no_states_scores_the_values_present():
    target = bind(find_model(each_column), series_of(), {})
    value, slope = jax.jit(jax.value_and_grad(lambda x: target.run(x).log_likelihood()))(
        np.zeros(1)
    )
    a, b, _ = VALUES.T
    assert value == pytest.approx(np.nansum([stats.norm.logpdf(a), stats.gamma.logpdf(b, 2)]))
    assert slope[0] == pytest.approx(np.nansum([a, 2 - b]))


@pytest.mark.parametrize(("model", "needed"), [(regression, 1), (counting, 2), (centring, 0)])
def test_a_model_that_computes_with_a_column_gets_only_the_rows_that_have_it(model, needed):
    data = bind(find_model(model), series_of(), {}).data
    rows = np.flatnonzero(~np.isnan(VALUES[:, needed]))
    np.testing.assert_array_equal(data.values, VALUES[rows])
    assert data.clock.step[1:].tolist() == np.diff(rows).tolist()
    assert f"needs {'abc'[needed]!r} in each row" in data.record["fit_notes"][-1]


def test_the_conjugate_prior_draws_what_is_missing_given_the_rest_of_its_row():
    rows, part = 20_000, NormalInverseWishart(2, np.zeros(3), np.eye(3), 1.0)
    values = np.tile([[NAN, 3.0, NAN], [NAN] * 3], (rows, 1))
    tally = Tally(np.ones(2 * rows, int), values, *[np.zeros(0)] * 4)
    value = np.concatenate([MEANS[:, None], FULL], axis=1)
    count, total, squares = (x[1] for x in part.summary(tally, value, np.random.default_rng(0)))
    pull = FULL[1][1] / FULL[1][1, 1]
    mean = MEANS[1] + pull * (3.0 - MEANS[1, 1])
    assert count == rows
    np.testing.assert_allclose(total / rows, mean, atol=0.05)
    scatter = squares / rows - np.outer(total, total) / rows**2
    np.testing.assert_allclose(scatter, FULL[1] - np.outer(pull, FULL[1][1]), atol=0.12)


def test_particles_score_the_values_present_and_draw_the_others():
    count, strength, freedom, scatter = 40_000, 2.0, 12.0, FULL[1]
    shape = scatter * (strength + 1) / (strength * (freedom - 2))
    student = stats.multivariate_t(MEANS[1], shape, df=freedom - 2)
    one = np.ones((count, 1))
    urns = CollapsedParticles(
        *(np.zeros(count, int), np.zeros(count, int), one, one[..., None], one[..., None]),
        *(0 * one, one, np.zeros(count), one.copy(), strength * one, freedom * one),
        *(one[..., None] * MEANS[1], one[..., None, None] * np.linalg.inv(scatter)),
        student.logpdf(MEANS[1]) * one,
    )
    for row in VALUES:
        seen = ~np.isnan(row)
        own = MEANS[1, seen], shape[np.ix_(seen, seen)], freedom - 2
        wanted = stats.multivariate_t.logpdf(row[seen], *own) if seen.any() else 0.0
        assert urns.ways(row, True)[0, 0] == pytest.approx(wanted, abs=1e-9)

    urns.absorb(np.zeros(count, int), np.array([NAN, 6.0, 0.5]), True, np.random.default_rng(0))
    drawn = MEANS[1] + (strength + 1) * (urns.mean[:, 0] - MEANS[1])
    np.testing.assert_allclose(drawn[:, 1:] - [6.0, 0.5], 0, atol=1e-9)
    grid = np.linspace(-20, 20, 20_001)
    mass = student.pdf(np.c_[grid, 6 + 0 * grid, 0.5 + 0 * grid]).cumsum()
    assert stats.kstest(drawn[:, 0], lambda x: np.interp(x, grid, mass / mass[-1])).pvalue > 0.001


@pytest.mark.full
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("gaussian-hsmm", {}),
        ("sticky-hdp-hmm", {"most_states": 4, "chains": 2, "draws": 40}),
        ("idhmm", {"most_states": 4, "chains": 2, "draws": 40, "method": "smc", "particles": 50}),
    ],
)
def test_fits_of_a_series_with_gaps(model, settings, tmp_path):
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(600) < 0.04) % 2
    values = 1000 + 6 * state[:, None] + rng.normal(size=(600, 3))
    values[1:-1][rng.random((598, 3)) < 0.2] = NAN
    values[100:103] = NAN
    fit = movezoo.fit(model, series_of(values), progress=False, **settings)
    assert len(fit.states) == 600 and (fit.states["state"] == state + 1).mean() > 0.98
    table = fit.parameters.set_index("parameter")["estimate"]
    means = [np.nanmean(values[state == k], axis=0) for k in range(2)]
    np.testing.assert_allclose(table["mu"], np.ravel(means), atol=0.1)
    np.testing.assert_allclose(table["sigma"], 1, atol=0.25)
    assert np.isfinite(movezoo.compare({"a": fit, "b": fit})["elpd"]).all()
    fit.save(tmp_path)
    assert len(movezoo.decode(tmp_path, series_of(values[:300]), progress=False).states) == 300
