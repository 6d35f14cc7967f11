import numpy as np
import numpyro
import numpyro.distributions as dist

from movezoo.inference.optimise.mode import from_curvature
from movezoo.inference.optimise.objective import Objective, PriorBox
from movezoo.inference.target import Target


def pair(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal(np.zeros(2)))), obs=y)


def test_draws_have_the_inverse_hessian_as_covariance_whatever_the_priors_spreads(x64):
    covariance = np.array([[0.04, 0.018], [0.018, 0.01]])
    box = PriorBox(np.zeros(2), np.array([1.0, 5.0]))
    objective = Objective(Target(pair, np.zeros(2)), box, False, np.zeros((1, 1)))
    rng = np.random.default_rng(0)
    estimate = from_curvature(objective, np.zeros(2), np.linalg.inv(covariance), rng)
    np.testing.assert_allclose(np.cov(np.concatenate(estimate.draws).T), covariance, rtol=0.1)
