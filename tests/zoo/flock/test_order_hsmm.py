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
from movezoo.catalogue import find_model
from movezoo.decoding import rebind
from movezoo.flock.series import read_order
from movezoo.plots.order import state_quantiles
from movezoo.settings import bind

pytestmark = pytest.mark.xdist_group("order-hsmm")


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
