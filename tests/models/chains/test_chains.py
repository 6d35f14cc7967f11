import jax
import numpy as np
import oracle
import pytest
from scipy import linalg
from short_tracks import TRANSITION, bursts, chain_for, chain_prior, quick_jit, track

from movezoo.models.parts.chains.markov import ContinuousMarkovChain
from movezoo.models.parts.clock import Clock

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")


@quick_jit
def score_and_sample(chain, sequences, key):
    return chain.log_prob(sequences), chain.sample(key, (20_000,))


@pytest.mark.parametrize(
    ("kind", "shortest"), [("gamma", 0.0), ("gamma", 7.0), ("markov", 0.0), ("discrete", 0.0)]
)
def test_sample_and_log_prob_follow_the_enumerated_prior(kind, shortest):
    first, second = track(0, 4), track(1, 2)
    chain = chain_for(bursts([first, second])[0], 3, kind, shortest)
    prior, steps = chain_prior(3, kind, shortest), oracle.every_sequence(3, 6)
    chances = np.exp([prior(z[:4], first[0]) + prior(z[4:], second[0]) for z in steps])
    sequences = steps[:, [0, 0, 1, 2, 3, 4, 4, 5]]  # a first fix has the state of the next step
    log_prob, draws = jax.device_get(score_and_sample(chain, sequences, jax.random.key(0)))
    assert np.exp(log_prob).sum() == pytest.approx(1, abs=1e-10)
    np.testing.assert_allclose(np.exp(log_prob), chances, rtol=1e-6)
    assert oracle.p_value(draws, sequences, chances) > 1e-3


@pytest.mark.parametrize("mean", [(12.0, 9.0, 20.0), (0.5, 300.0, 1e5)])
def test_matrix_exponential_equals_scipy_from_a_second_to_months(mean):
    @quick_jit
    def moves(chain):
        law, rows = chain.law(), np.arange(1, len(steps))
        return law.first_hazard(rows), law.destination(rows)

    steps, mean = np.geomspace(1 / 60, 200_000, 30), np.array(mean)
    chain = ContinuousMarkovChain(mean, TRANSITION[3], Clock(steps, np.arange(30) == 0))
    hazard, destination = jax.device_get(moves(chain))
    matrices = np.exp(-hazard)[..., None] * np.eye(3)
    matrices -= np.expm1(-hazard)[..., None] * np.exp(destination)
    generator = (TRANSITION[3] - np.eye(3)) / mean[:, None]
    expected = [linalg.expm(generator * gap) for gap in (steps[:-1] + steps[1:]) / 2]
    np.testing.assert_allclose(matrices, expected, rtol=1e-8)
