"""The catalogue's models as ordinary NumPyro functions."""

from functools import partial

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from short_tracks import bursts, quick_jit, track

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.models.gaussian_hsmm import gaussian_hsmm
from movezoo.models.hsmm_iou import hsmm_iou
from movezoo.models.parts.chains.bouts import bouts
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Series, SeriesScales, Tracks, TrackScales
from movezoo.models.parts.errors import InputError
from movezoo.results.parameters import prior_texts

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
CLOCK, XY = bursts([track(0, 30), track(1, 20)])
TRACKS = Tracks(CLOCK, XY, TrackScales.measure(CLOCK, XY, 0.1))
EVEN = Clock.of_series(np.arange(len(XY)))
SERIES = Series(EVEN, XY, SeriesScales.measure(EVEN, XY, np.zeros(2)), ("a", "b"))


@pytest.mark.full
@pytest.mark.parametrize(
    ("model", "data", "site"),
    [
        (partial(hsmm_iou, velocity="carry", shortest_bout=10.0), TRACKS, "position"),
        (partial(gaussian_hsmm, dwell="weibull", shared_dwell=True), SERIES, "value"),
    ],
    ids=["hsmm-iou", "gaussian-hsmm"],
)
def test_simulates_and_gives_a_finite_complete_data_density(model, data, site):
    @quick_jit
    def simulate_and_score(key):
        generative = handlers.uncondition(model)
        draws = Predictive(generative, num_samples=20)(key, data)
        return draws, jax.lax.map(lambda draw: log_density(generative, (data,), {}, draw)[0], draws)

    draws, densities = jax.device_get(simulate_and_score(jax.random.key(0)))
    assert draws[site].shape == (20, *XY.shape)
    assert len(np.unique(draws[site][:, -1, 0])) == 20
    assert np.isfinite(densities).all()


@pytest.mark.parametrize("dwell", ["gamma", "lognormal", "weibull", "exponential"])
def test_dwell_mean_is_the_mean_bout_with_the_shortest_included(dwell):
    @quick_jit
    def mean_bout(values):
        chain = handlers.substitute(bouts, values)(TRACKS, 2, dwell, shortest_bout=20.0)
        return chain.dwell.mean + chain.shortest

    mean, shape = np.array([30.0, 200.0]), np.array([0.5, 2.0])
    values = {"dwell_mean": mean, "dwell_shape": shape, "transition": 1 - np.eye(2)}
    np.testing.assert_allclose(mean_bout(values), mean)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dwell": "poisson"}, "dwell must be one of"),
        ({"shortest_bout": -1.0}, "0 or more minutes"),
        ({"dwell": "markov", "shortest_bout": 5.0}, "no shortest bout"),
    ],
)
def test_refuses_bad_dwell_options(options, message):
    with pytest.raises(InputError, match=message):
        bouts(TRACKS, 2, **options)


@pytest.mark.slow
def test_the_public_parts_have_the_priors_of_the_catalogues_models():
    def priors(model):
        table = pd.DataFrame(
            {"t (min)": 5.0 * np.arange(len(XY)), "x": XY[:, 0] + 5e5, "y": XY[:, 1] + 4e6}
        )
        target = bind(find_model(model), movezoo.read_tracks(table), {})
        return prior_texts(target)

    def moving(tracks):
        emission = movezoo.movement(tracks, 2)
        z = numpyro.sample("states", movezoo.bouts(tracks, 2))
        numpyro.sample("position", movezoo.Switching(z, emission, tracks.clock), obs=tracks.xy)

    def stepping(tracks):
        parts = movezoo.step_lengths(tracks, 2), movezoo.turning_angles(2)
        z = numpyro.sample("states", movezoo.bouts(tracks, 2, "discrete"))
        for name, part, value in zip("ab", parts, movezoo.steps_and_angles(tracks), strict=True):
            numpyro.sample(name, movezoo.Switching(z, part, tracks.clock), obs=value)

    assert priors(moving) == priors("hsmm-iou")
    assert priors(stepping) == priors("step-angle-hmm")
