"""The Metropolis sweep, on a short track repeated so that windows end inside some of its copies."""

import jax
import numpy as np
import oracle
import pytest
from short_tracks import bursts, case, hidden_for, quick_jit, track

from movezoo.inference.filters import carry
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.choice import filter_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64")]
FIXES, COPIES, DRAWS = 7, 20, 400
sequences = quick_jit(
    lambda hidden, key: filter_for(hidden, Cutoffs(8, 8, 8)).sample(key, DRAWS)[:2]
)


@quick_jit
def correct(hidden, current, proposal, scores, key):
    sweep = jax.vmap(lambda now, new, key: carry.correct(hidden, now, new, scores, key))
    return sweep(current, proposal, jax.random.split(key, DRAWS))


@pytest.fixture(params=range(2))
def setting(request, monkeypatch):
    """The exact answer, and a sweep whose proposals come from the filter of a given velocity."""
    monkeypatch.setattr(carry, "WINDOW", 16)
    one = track(request.param, FIXES - 1)
    copies = bursts([one] * COPIES)
    keys = iter(jax.random.split(jax.random.key(request.param), 100))

    def sweep(current, velocity):
        proposal, scores = sequences(hidden_for(*copies, velocity=velocity), next(keys))
        if current is None:
            return np.asarray(proposal).reshape(-1, FIXES)
        hidden, current = hidden_for(*copies, velocity="carry"), current.reshape(DRAWS, -1)
        return np.asarray(correct(hidden, current, proposal, scores, next(keys))).reshape(-1, FIXES)

    return case(*one, velocity="carry"), sweep


def test_leaves_the_exact_posterior_unchanged(setting):
    answer, sweep = setting
    exact = np.random.default_rng(0).choice(answer.sequences, DRAWS * COPIES, p=answer.posterior)
    draws = exact.astype(np.int8)
    for _ in range(3):
        draws = sweep(draws, "reset")
    assert (draws != exact).any(axis=1).mean() > 0.2
    assert oracle.p_value(draws, answer.sequences, answer.posterior) > 1e-3


def test_moves_poor_draws_towards_the_exact_posterior(setting):
    answer, sweep = setting

    def distance(draws):
        shares = (draws[:, None] == answer.sequences).all(axis=-1).mean(axis=0)
        return np.abs(shares - answer.posterior).sum() / 2

    draws = sweep(None, "reset")
    distances = [distance(draws), *(distance(draws := sweep(draws, "reset")) for _ in range(4))]
    assert distances[1] < distances[0]
    assert distances[-1] < distances[0] / 2


def test_the_filter_s_own_draws_are_exact_after_four_sweeps(setting):
    answer, sweep = setting
    draws = sweep(None, "carry")
    for _ in range(4):
        draws = sweep(draws, "carry")
    assert oracle.p_value(draws, answer.sequences, answer.posterior) > 1e-3
