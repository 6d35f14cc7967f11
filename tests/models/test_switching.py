import jax
import numpy as np
import numpyro.distributions as dist
import oracle
import pytest
from scipy import stats
from short_tracks import ERROR, SIGMA, TAU, quick_jit, track

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
TIMES, XY = track(0)
STATES = np.array([1, 1, 1, 0, 0, 2, 2, 0])


@quick_jit
def score_and_sample(site, value):
    draws = site.sample(jax.random.key(0), (10_000,))
    return site.log_prob(value), draws, site.log_prob(draws)


@pytest.mark.parametrize(
    ("velocity", "density"), [("reset", oracle.reset_density), ("carry", oracle.carry_density)]
)
def test_movement_scores_and_samples_as_a_dense_gaussian(velocity, density):
    emission = IntegratedOU(TAU, SIGMA, ERROR, velocity=velocity)
    site = Switching(STATES, emission, Clock.of_fixes(TIMES))
    value, _, of_draws = jax.device_get(score_and_sample(site, XY))
    expected, peak = (density(TAU, SIGMA, ERROR)(STATES[1:], TIMES, xy) for xy in (XY, 0 * XY))
    assert value == pytest.approx(expected, abs=1e-8)
    # Twice a Gaussian draw's fall from the peak is chi-squared.
    assert stats.kstest(2 * (peak - of_draws), stats.chi2(14).cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(3, 2), (8, 3, 2)], ids=["by state", "by row and state"])
def test_any_distribution_scores_and_samples_in_each_row_s_state(shape):
    rng = np.random.default_rng(0)
    centre, spread = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    values = rng.normal(size=(8, 2))
    values[3, 0] = np.nan
    site = Switching(STATES, dist.Normal(centre, spread).to_event(1), Clock.of_series(TIMES))
    value, draws, _ = jax.device_get(score_and_sample(site, values))
    twin = stats.norm(*(np.broadcast_to(x, (8, 3, 2))[range(8), STATES] for x in (centre, spread)))
    assert value == pytest.approx(np.nansum(twin.logpdf(values)), abs=1e-10)
    assert stats.kstest(twin.cdf(draws).ravel(), "uniform").pvalue > 1e-3


def test_scores_trace_alike_in_whatever_order_numpyro_lists_a_distribution_s_fields(monkeypatch):
    def program(fields):
        def scores(shape, rate):
            return Switching(STATES, dist.Gamma(shape, rate), Clock.of_fixes(TIMES)).scores(TIMES)

        monkeypatch.setattr(dist.Gamma, "gather_pytree_data_fields", classmethod(lambda _: fields))
        return str(jax.make_jaxpr(scores)(np.ones(3), np.ones(3)))

    assert program(("concentration", "rate")) == program(("rate", "concentration"))
