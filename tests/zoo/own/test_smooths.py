"""Smooths and random effects in formulas, against the closed forms of a Gaussian mixed model."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from published import quakes, series_of
from scipy import stats

import movezoo
from movezoo.models.parts.handlers.design import design, held_at
from movezoo.results.switching import effects

pytestmark = pytest.mark.usefixtures("quick_compiling")

RNG = np.random.default_rng(0)
X, ANIMAL = RNG.uniform(0, 10, 480), np.arange(480) // 40
IDS, HERDS = np.char.add("a", ANIMAL.astype(str)), np.char.add("h", (ANIMAL // 3).astype(str))


def level(series):
    mean = numpyro.sample("mean", dist.Normal(0.0, 6.0))
    z = numpyro.sample("states", movezoo.bouts(series, 1))
    emission = movezoo.Switching(z, dist.Normal(mean, 0.5), series.clock)
    numpyro.sample("y", emission, obs=series.values[:, 0])


def series(y=X):
    return series_of(y, IDS, depth=X, herd=HERDS, coin=ANIMAL % 2)


def test_a_smooth_spans_the_cubics_and_a_cyclic_one_joins_up():
    data = series()
    made, depth = design("~ s(depth)", data, None), data.table["depth"]
    assert made.memory["terms"] == ["depth"] and made.rows.shape == (480, 9)
    cubic = (depth - 3) ** 3 - ((depth - 3) ** 3).mean()
    np.testing.assert_allclose(made.rows @ np.linalg.lstsq(made.rows, cubic)[0], cubic, atol=1e-9)
    again = held_at("~ s(depth)", made.memory, data.table[["depth"]])
    np.testing.assert_allclose(again, made.rows, atol=1e-12)

    text = "~ s(depth, period=10, k=8)"
    near = pd.DataFrame({"depth": [10 - 1e-4, 0, 1e-4]})
    ends = held_at(text, design(text, data, None).memory, near)
    assert ends.shape == (3, 7) and abs(np.diff(ends, axis=0)).max() > 1e-6
    assert abs(np.diff(ends, 2, axis=0)).max() < 1e-7  # neither the value nor the slope jumps
    assert design("~ s(hour)", data, None).memory["penalised"][0]["period"] == 24


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("~ s(depht)", "'depht', which is no column"),
        ("~ s(herd)", "herd"),
        ("~ s(coin)", "4 or more distinct"),
        ("~ s(depth):coin", "a term of its own"),
        ("~ s(depth, k=2)", "from 4 to 40"),
        ("~ (1 | coin)", "2 group"),
        ("~ (1 | depth)", "the limit is 400"),
        ("~ (herd | id)", "holds text"),
    ],
)
def test_a_term_that_cannot_work_is_refused(text, message):
    with pytest.raises(movezoo.InputError, match=message):
        design(text, series(), None)


@pytest.mark.slow
def test_nested_groups_and_random_slopes_have_the_mixed_model_s_likelihood():
    z = stats.zscore(X)
    y = RNG.normal(0, 1.5, 4)[ANIMAL // 3] + RNG.normal(0, 0.6, 12)[ANIMAL]
    y = y + (1 + RNG.normal(0, 0.4, 12)[ANIMAL]) * z + RNG.normal(0, 0.5, 480)
    text = "~ depth + (1 | herd/id) + (0 + depth | id)"
    fit = movezoo.fit(level, series(y), mean=text, method="mle", cluster="none", progress=False)
    found = fit.parameters.set_index("term")["estimate"]
    spreads = found[["1 | herd", "1 | herd:id", "depth | id"]].to_numpy()

    def log_likelihood(spreads):
        same, herd = ANIMAL[:, None] == ANIMAL, HERDS[:, None] == HERDS
        covariance = np.tensordot(spreads**2, [herd, same, same * np.outer(z, z)], 1)
        mean = found[""] + found["depth"] * (X - X.mean())
        return stats.multivariate_normal.logpdf(y, mean, covariance + 0.25 * np.eye(480))

    peak = log_likelihood(spreads)
    assert fit.converged
    assert fit.summary["inference"]["marginal_log_likelihood"] == pytest.approx(peak, abs=0.01)
    assert all(
        log_likelihood(spreads * np.exp(x)) < peak for x in 0.1 * np.r_[np.eye(3), -np.eye(3)]
    )


@pytest.mark.slow
@pytest.mark.full
def test_a_smooth_follows_a_curve_and_leaves_a_line_straight():
    def curve(truth):
        y = truth(X) + np.random.default_rng(1).normal(0, 0.5, 480)
        fit = movezoo.fit(level, series(y), mean="~ s(depth)", progress=False)
        assert fit.converged
        return effects(fit).query("quantity == 'mean'")

    wavy, straight = curve(np.sin), curve(lambda x: 0.3 * x)
    assert abs(wavy["estimate"] - np.sin(wavy["value"])).max() < 0.25
    assert np.sin(wavy["value"]).between(wavy["lower"], wavy["upper"]).mean() > 0.8
    line = np.polynomial.Polynomial.fit(straight["value"], straight["estimate"], 1)
    assert abs(straight["estimate"] - line(straight["value"])).max() < 0.08


@pytest.mark.slow
@pytest.mark.full
def test_a_cyclic_smooth_on_switching_joins_pooling_decoding_and_the_report(tmp_path):
    rng, states = np.random.default_rng(2), [0]
    hours = np.arange(4320) % 1440 / 60
    for hour in hours[1:]:
        odds = 0.05 if states[-1] else 0.05 * np.exp(1.5 * np.sin(hour * np.pi / 12))
        states.append(states[-1] ^ int(rng.random() < odds / (1 + odds)))
    counts = rng.poisson(np.array([5, 25])[states])
    data, text = series_of(counts, np.repeat(list("abc"), 1440)), "~ s(hour)"
    fit = movezoo.fit(quakes, data, switching=text, pooled="rate", progress=False)
    table = movezoo.tables.switching(fit, at={"time_of_day": [6, 18]}, switching=text)
    leaving = table.query("quantity == 'probability' and state == 1 and term.str.contains('2')")
    odds = 0.05 * np.exp([1.5, -1.5])
    assert fit.converged
    assert ((leaving["lower"] < odds / (1 + odds)) & (odds / (1 + odds) < leaving["upper"])).all()
    fit.save(tmp_path)
    new = series_of(counts[:1440], "d")
    again = movezoo.decode(
        tmp_path, new, model=quakes, formulas={"switching": text}, progress=False
    )
    assert (again.states["state"] == np.add(states[:1440], 1)).mean() > 0.98
