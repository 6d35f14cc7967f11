from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from short_tracks import SIGMA, TAU, chain_for, track

from movezoo.inference.hidden import collect_hidden
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU
from movezoo.models.parts.emissions.switching import Switching
from movezoo.models.parts.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_compiling")

TIMES, XY = track(0)
CLOCK, LEVELS, RATE = Clock.of_fixes(TIMES), XY[:, 0], np.array([1.0, 4.0])


def states(name="states", **options):
    return numpyro.sample(name, chain_for(CLOCK, chain="discrete"), **options)


def level(z, centre=RATE, obs=LEVELS):
    numpyro.sample("level", Switching(z, dist.Normal(centre), CLOCK), obs=obs)


def position(z, name):
    numpyro.sample(name, Switching(z, IntegratedOU(TAU[:2], SIGMA[:2], 1.0), CLOCK), obs=XY)


def within(on_chain=nullcontext, on_level=nullcontext):
    with on_chain():
        z = states()
    with on_level():
        level(z)


def run(model):
    """The sites that an outer handler sees, and the streams that were collected."""
    found = []

    def traced():
        summed = collect_hidden()
        with handlers.trace() as sites, summed:
            model()
        found.extend([list(sites), summed.hidden and list(summed.hidden.streams)])

    jax.eval_shape(traced)
    return found


def test_collects_the_chain_and_its_streams_and_passes_on_the_rest():
    def model():
        z = states()
        level(z)
        numpyro.sample("other", dist.Normal(), obs=0.0)
        position(z, "position")

    assert run(model) == [["other"], ["level", "position"]]


def test_observed_states_are_left_as_data():
    assert run(lambda: level(states(obs=np.zeros(8, int)))) == [["states", "level"], None]


@pytest.mark.parametrize("site", ["on_chain", "on_level"])
@pytest.mark.parametrize(
    "handler",
    [
        lambda: handlers.scale(scale=2.0),
        lambda: handlers.mask(mask=False),
        lambda: numpyro.plate("animal", 2),
    ],
    ids=["scale", "mask", "plate"],
)
def test_refuses_a_scale_mask_or_plate(handler, site):
    with pytest.raises(InputError, match="inside a plate, scale or mask"):
        run(lambda: within(**{site: handler}))


REFUSED = {
    "second hidden chain": lambda: (states(), states("more")),
    "needs obs=": lambda: level(states(), obs=None),
    "should be the 2 states": lambda: level(states(), centre=np.zeros(3)),
    "expects shape": lambda: level(states(), obs=LEVELS[1:]),
    "second emission with memory": lambda: (position(z := states(), "a"), position(z, "b")),
    "No Switching site": states,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refuses_a_model_that_the_filter_cannot_run(message):
    with pytest.raises(InputError, match=message):
        run(REFUSED[message])


USES = {
    "numpy index": lambda z: RATE[z],
    "jax index": lambda z: jnp.asarray(RATE)[z],
    "arithmetic": lambda z: 1 + z,
    "comparison": lambda z: z == 0,
    "slice": lambda z: z[1:],
}


@pytest.mark.parametrize("use", USES)
def test_refuses_any_other_use_of_the_states(use):
    with pytest.raises(InputError, match="only pass them to Switching"):
        run(lambda: USES[use](states()))
