"""`order-hsmm`: its likelihood, chapter 6's dwell times, and its report."""

import itertools
import re

import jax
import numpy as np
import pandas as pd
import pytest
from flocks import chapter_six, flock
from scipy import linalg, stats

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.fitting.decoding import rebind
from movezoo.flock.series import read_order
from movezoo.plots.states.order import state_quantiles

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("order-hsmm")]


def test_missing_windows_pass_time_and_zeros_are_censored(x64):
    phi, mu, sigma, dwell = [2.0, 0.0, np.nan, np.nan, 9.0, 0.3, 12.0], [0, 2], [1, 0.5], [30, 12]
    moves = linalg.expm(5 * np.array([[-1, 1], [1, -1]]) / np.c_[dwell])
    laws = [stats.lognorm(s, scale=np.exp(m)) for m, s in zip(mu, sigma, strict=True)]
    chances = [[1 if np.isnan(x) else f.pdf(x) if x else f.cdf(0.3) for x in phi] for f in laws]
    expected = sum(
        dwell[z[0]] / sum(dwell) * moves[z[:-1], z[1:]].prod() * np.choose(z, chances).prod()
        for z in itertools.product([0, 1], repeat=len(phi))
    )
    order = read_order(pd.DataFrame({"time_min": 5 * np.arange(len(phi)), "phi": phi}))
    settings = {"dwell": "markov", "mu": mu, "sigma": sigma, "dwell_mean": dwell}
    target = bind(find_model("order-hsmm"), order, settings)
    found = jax.jit(lambda target: target.run().log_likelihood())(target)
    assert found == pytest.approx(np.log(expected), abs=1e-6)


def test_the_number_of_animals_scales_phi_in_each_state(x64):
    rng, animals = np.random.default_rng(0), np.resize([2, 8, 8, 32, np.nan], 30)
    table = pd.DataFrame({"time (min)": 5 * np.arange(30), "phi": rng.lognormal(size=30)})
    model, settings = find_model("order-hsmm"), {"dwell": "markov", "mu": [0, 2], "sigma": [1, 0.5]}

    def bound(table, memories=None, **more):
        return bind(model, read_order(table), settings | more, memories=memories)

    varied = table.assign(animals=animals)
    target = bound(varied, animals_exponent=[-0.5, -0.1])
    assert "mu is for 8" in target.data.derived["animals"].notes[0]
    found = jax.jit(lambda t: t.run().hidden.streams["phi"].site.scores(t.data.values[:, 0]))
    medians = np.exp([0, 2]) * np.nan_to_num(animals / 8, nan=1)[:, None] ** [-0.5, -0.1]
    np.testing.assert_allclose(
        found(target), stats.lognorm.logpdf(table[["phi"]], [1, 0.5], 0, medians)
    )

    steady = table.assign(animals=np.resize([20, 19, 20], 30))
    for plain in bound(table), bound(steady), bound(varied, {}):  # the last is an earlier fit's
        assert "animals_exponent" not in plain.structure.sites
    new = bound(steady, {"animals": {"usual": 8.0}}).data.derived["animals"]
    np.testing.assert_allclose(new.rows, np.log(steady["animals"] / 8))


@pytest.mark.full
def test_collars_that_die_do_not_pass_for_a_state(tmp_path):
    """40 animals mill about or drift together, and after half of the time only 3 are seen."""
    rng, moving = np.random.default_rng(0), np.arange(1200) // 30 % 2
    velocity = rng.normal(0, 4, (1200, 40, 2)) + moving[:, None, None] * [12, 0]
    animals = np.repeat([40, 3], 600)
    phi = [np.hypot(*each[:n].mean(axis=0)) for each, n in zip(velocity, animals, strict=True)]
    table = pd.DataFrame({"time": 5 * np.arange(1200), "phi": phi, "animals": animals})
    fit = movezoo.fit("order-hsmm", table, progress=False)
    exponent = fit.parameters.query("parameter == 'animals_exponent'")["estimate"]
    np.testing.assert_allclose(exponent, [-0.5, 0], atol=0.07)
    assert (fit.states["state"] == moving + 1).mean() > 0.98
    assert any("Between 3 and 40 animals" in note for note in fit.summary["notes"])
    assert np.median(abs(np.log(np.divide(*state_quantiles(fit, 1))))) < 0.15
    fit.save(tmp_path)
    late = movezoo.decode(tmp_path, table[600:], progress=False)
    assert (late.states["state"] == moving[600:] + 1).mean() > 0.97


@pytest.fixture(scope="module")
def fitted():
    table = chapter_six(0, 4096)
    table.loc[np.random.default_rng(0).random(len(table)) < 0.05, "phi"] = np.nan
    table.loc[table["phi"] < 0.3, "phi"] = 0.0
    return table, movezoo.fit("order-hsmm", table, method="mle", progress=False)


def test_chapter_six_is_recovered_through_gaps_and_zeros(fitted):
    table, fit = fitted
    truth = {"mu": [0, 2.3], "sigma": [0.8, 0.5], "dwell_mean": [540, 240], "dwell_shape": [2, 15]}
    for name, values in truth.items():
        found = fit.parameters.query("parameter == @name")
        assert (abs(found["estimate"] - values) < 3.5 * found["sd"]).all(), name
    both = fit.states.merge(table, on="time")
    assert fit.converged and len(both) > 4090 and fit.states["p_1"].notna().all()
    assert (both["state_x"] == both["state_y"]).mean() >= 0.98


def test_the_report_has_the_pictures_of_chapter_six(fitted, tmp_path):
    _, fit = fitted
    for state in (1, 2):
        assert np.median(abs(np.log(np.divide(*state_quantiles(fit, state))))) < 0.03
    fit.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    wanted = {"Order parameter", "Phi in each state", "Bouts", "Daily cycle"}
    assert wanted <= {*re.findall("<h2>(.*)</h2>", page)}
    assert "it is missing" in page and "it is exactly zero" in page


def test_new_tracks_are_decoded_in_the_windows_of_the_fit(fitted, x64):
    assert (rebind(fitted[1], flock(0, 3, 300, intervals=1), None).data.clock.step == 5).all()
