"""`marginalise`, `log_density` and backends of the user's own."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import plain_hmm
import pytest
from numpyro.infer import SVI, Trace_ELBO, autoguide
from numpyro.infer.util import log_density
from published import quakes, series_of
from scipy import optimize, stats

import movezoo
from movezoo.inference.sum_out import sum_out

pytestmark = pytest.mark.usefixtures("quick_compiling")

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(np.array([8, 25])[np.cumsum(RNG.random(120) < 0.1) % 2])
MATRIX, RATE = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([9.0, 22.0])
Y = RNG.normal(3.0, 1.0, 25)
MEAN, SD = Y.sum() / 25.01, 25.01**-0.5


def level(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0.0, 10.0))), obs=y)


def fitted(method, **options):
    return movezoo.fit(level, Y, method=method, progress=False, **options)


@pytest.mark.parametrize(
    ("wrap", "double"),
    [(movezoo.marginalise, True), (movezoo.marginalise, False), (sum_out, True)],
)
def test_the_marginal_model_has_the_prior_and_the_forward_algorithm_s_likelihood(wrap, double):
    model, series = wrap(quakes), series_of(COUNTS)
    with jax.enable_x64(double):
        found = jax.jit(lambda values: log_density(model, (series,), {}, values)[0])(
            {"rate": RATE, "transition": MATRIX}
        )
    densities = stats.poisson.logpmf(COUNTS[:, None], RATE)
    expected = plain_hmm.forward(plain_hmm.stationary(MATRIX), MATRIX, densities)
    expected += stats.lognorm.logpdf(RATE, 1.0, scale=np.exp(3)).sum()
    assert float(found) == pytest.approx(expected, rel=1e-10 if double else 1e-5)


@pytest.mark.parametrize(
    ("model", "message"), [("gaussian-hsmm", "enable_x64"), ("hdp-hmm", "method gibbs")]
)
def test_a_model_that_cannot_be_marginalised_is_told_the_mend(model, message):
    seeded = numpyro.handlers.seed(movezoo.marginalise(model), 0)
    with pytest.raises(movezoo.InputError, match=message):
        jax.eval_shape(seeded, series_of(COUNTS))


@pytest.mark.slow
@pytest.mark.full
def test_an_autoguide_and_an_optimiser_find_the_same_mode(x64):
    series, model = series_of(COUNTS), movezoo.marginalise(quakes)
    density = movezoo.log_density(quakes, series)
    start = density.starts(1)[0]
    value, slope = jax.jit(jax.value_and_grad(density))(start)
    np.testing.assert_allclose(np.r_[value, slope], np.hstack(density.value_and_grad(start)))

    def depth(point):
        return tuple(-each for each in density.value_and_grad(point))

    found = density.values(optimize.minimize(depth, start, jac=True).x)["rate"]
    guide = autoguide.AutoNormal(model)
    svi = SVI(model, guide, numpyro.optim.Adam(0.02), Trace_ELBO())
    median = guide.median(svi.run(jax.random.key(0), 1500, series, progress_bar=False).params)
    np.testing.assert_allclose(np.sort(median["rate"]), found, rtol=0.06)


def exact(density, seed, *, chains=2, draws=500):
    points = np.random.default_rng(seed).normal(MEAN, SD, (chains, draws, density.size))
    return points, {"diverging": np.zeros((chains, draws), bool)}


@pytest.mark.slow
def test_a_function_s_draws_are_diagnosed_stored_and_compared(tmp_path):
    fit = fitted(exact, chains=3)
    assert fit.converged and fit.summary["method"] == "exact"
    assert fit.tree["posterior"]["mean"].shape == fit.tree["sample_stats"]["diverging"].shape
    assert fit.tree["posterior"]["mean"].shape == (3, 500)
    fit.save(tmp_path)
    assert "by the method exact" in (tmp_path / "report.html").read_text("utf-8")
    ranking = movezoo.compare({"own": movezoo.load(tmp_path), "laplace": fitted("laplace")})
    assert abs(ranking["elpd_diff"]).max() < 0.3


def test_chains_that_agree_away_from_the_mode_have_not_converged():
    fit = fitted(lambda density, seed: exact(density, seed)[0] + 3)
    assert not fit.converged and "below the posterior's mode" in fit.warnings[0]


def test_a_backend_from_a_file_may_return_a_point(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import movezoo\n"
        "near = movezoo.Backend('mle', lambda density, seed: density.mode + 0.01)\n"
        "def far(density, seed): return density.mode + 1\n"
    )
    fit = fitted(f"{tmp_path / 'mine.py'}:near")
    assert fit.converged and fit.summary["method"] == "mle (own)" and "aic" not in fit.summary
    assert fit.parameters["estimate"].item() == pytest.approx(MEAN + 0.01, abs=2e-3)
    assert fit.parameters["sd"].item() == pytest.approx(SD, rel=0.05)
    assert not fitted(f"{tmp_path / 'mine.py'}:far").converged


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (lambda density: 0, {}, "the log density and a seed"),
        (lambda density, seed: {"mean": 0}, {}, r"shape \(chain, draw, 1\).* not dict"),
        (lambda density, seed: np.zeros((4, 9, 1)), {}, "40 or more"),
        (lambda density, seed: np.full((50, 1), np.nan), {}, "not finite"),
        (lambda density, seed: (np.zeros((50, 1)), {"lp": [1]}), {}, "'lp'"),
        (lambda density, seed: density(np.zeros(2)), {}, r"shape \(1,\)"),
        (lambda density, seed: density.mode, {"draws": 50}, "--draws is for"),
        (movezoo.Backend("picky", exact, (lambda _: "needs more",)), {}, "picky needs more"),
        (3, {}, "no method 3"),
        ("laplace", {"warm_up": 50}, "--warm-up is for gibbs and nuts"),
        ("nuts", {"target_accept": 1.5}, "between 0 and 1"),
        ("laplace", {"init": {"typo": 1}}, "free parameters are mean"),
        ("laplace", {"starts": 0}, "--starts must be"),
    ],
)
def test_a_method_that_cannot_work_gets_one_message(method, options, message):
    with pytest.raises(movezoo.InputError, match=message):
        fitted(method, **options)


def test_a_wrapped_open_ended_model_is_told_which_option_to_pass_on():
    def wrapped(series):
        movezoo.get_model("hdp-hmm")(series, most_states=4)

    with pytest.raises(movezoo.InputError, match="most_states=12, and pass it on"):
        movezoo.fit(wrapped, series_of(COUNTS), progress=False)


@pytest.mark.slow
@pytest.mark.full
def test_a_wrapped_open_ended_model_is_fitted():
    def wrapped(series, most_states=4):
        movezoo.get_model("sticky-hdp-hmm")(series, most_states)

    values = RNG.normal(np.arange(120) // 30 % 2 * 8.0)
    fit = movezoo.fit(wrapped, series_of(values), chains=2, draws=60, progress=False)
    assert (fit.states["state"] == 1 + np.arange(120) // 30 % 2).all()


def two_peaks(y):
    """The sign of the root is unknown, and the prior favours one a little."""
    root = numpyro.sample("root", dist.Normal(0.2, 1.0))
    numpyro.sample("y", dist.Normal(root**2), obs=y)


def test_initial_values_choose_the_peak_and_chains_start_at_both():
    fit = movezoo.fit(two_peaks, Y, method="mle", starts=1, init={"root": -1}, progress=False)
    assert fit.parameters["estimate"].item() == pytest.approx(-(Y.mean() ** 0.5), abs=0.01)
    assert fit.summary["inference"]["starts"] == 1
    density = movezoo.log_density(two_peaks, Y, seed=1)
    assert np.sign(density.starts(4)[:, 0]).tolist() == [1, -1, 1, -1]


@pytest.mark.slow
def test_warm_up_and_target_acceptance_reach_the_sampler():
    fit = fitted("nuts", warm_up=150, target_accept=0.99, draws=200)
    assert fit.summary["inference"]["warm_up"] == 150
    assert fit.tree["sample_stats"]["acceptance_rate"].mean() > 0.975
