"""What the backends share: labels and minibatches."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from small_data import counts, simulated

import movezoo
from movezoo.inference.backends import svi
from movezoo.inference.optimise.mode import laplace_approximation, objective_for
from movezoo.inference.posterior import relabelling
from movezoo.inference.target import Target

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")


@pytest.fixture
def target():
    return Target(counts, movezoo.read_series(simulated(counts)), (("states", 2),))


def test_swapped_draws_and_their_sequences_get_their_labels_back(target):
    estimate = laplace_approximation(target, 0, use_prior=True)
    draws, swapped = estimate.draws[:2, :10], np.arange(20).reshape(2, 10, 1) % 3 == 0
    states = np.broadcast_to(np.array([0, 0, 1], np.int8), (2, 10, 3))
    mixed = replace(
        estimate,
        draws=np.where(swapped, draws[..., [1, 0, 2]], draws),  # two rates and a mean
        sequences=np.where(swapped, 1 - states, states),
    )
    mended = relabelling.aligned(objective_for(target, use_prior=True), mixed)
    np.testing.assert_allclose(mended.draws, draws)
    np.testing.assert_array_equal(mended.sequences, states)


def test_minibatches_average_to_the_whole_and_agree_at_the_mode(target, monkeypatch):
    monkeypatch.setattr(svi, "BATCH", 200)
    objective, mode = objective_for(target, use_prior=True), np.log([2, 12, 450])
    batches = svi._minibatches(objective, mode)
    assert len(batches) == 2
    away = np.array([np.hstack(batch(mode + 0.2)) for batch in batches])
    np.testing.assert_allclose(away.mean(axis=0), np.hstack(objective(mode + 0.2)), rtol=1e-4)
    assert not np.allclose(*away)
    np.testing.assert_allclose(*(np.hstack(batch(mode)) for batch in batches))


@pytest.mark.full
def test_a_transition_matrix_with_any_prior_is_relabelled_on_both_axes():
    def hmm(series):
        with numpyro.plate("state", 2):
            mean = numpyro.sample("mean", dist.Normal())
            matrix = numpyro.sample("matrix", dist.Dirichlet(np.ones(2)))
        z = numpyro.sample("states", movezoo.MarkovChain(matrix, series.clock))
        emission = movezoo.Switching(z, dist.Normal(mean), series.clock)
        numpyro.sample("y", emission, obs=series.values[:, 0])

    target = Target(hmm, movezoo.read_series(simulated(counts)))
    # Two means, then the log odds of going to the first state from each.
    ordered = relabelling.in_order(
        objective_for(target, use_prior=True), np.array([2, -2, 1.0, -3.0])
    )
    np.testing.assert_allclose(ordered, [-2, 2, 3, -1])


@pytest.mark.parametrize("spreads", [(1.0, 3.0), (3.0, 1.0)])
def test_states_of_any_model_of_positions_are_ranked_by_their_steps(spreads):
    def walk(tracks):
        with numpyro.plate("state", 2):
            spread = numpyro.sample("log_spread", dist.Normal())
        z = numpyro.sample("states", movezoo.MarkovChain(0.1 + 0.8 * np.eye(2), tracks.clock))
        steps = dist.Normal(jnp.roll(tracks.xy, 1, axis=0)[:, None], jnp.exp(spread)[:, None])
        numpyro.sample("xy", movezoo.Switching(z, steps.to_event(1), tracks.clock), obs=tracks.xy)

    xy = np.random.default_rng(0).normal(0, 500, (30, 2))
    tracks = movezoo.read_tracks(pd.DataFrame(xy, columns=["x", "y"]), time="row")
    assert relabelling.ranking(Target(walk, tracks), np.log(spreads)).tolist() == [
        *np.argsort(spreads)
    ]
