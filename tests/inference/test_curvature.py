import numpy as np

from movezoo.inference.mode import from_curvature
from movezoo.inference.objective import Box, Objective


def test_draws_have_the_inverse_hessian_as_covariance_whatever_the_priors_spreads(x64):
    covariance = np.array([[0.04, 0.018], [0.018, 0.01]])
    objective = Objective(None, Box(np.zeros(2), np.array([1.0, 5.0])), False, np.zeros((1, 1)))
    rng = np.random.default_rng(0)
    estimate = from_curvature(objective, np.zeros(2), np.linalg.inv(covariance), rng)
    np.testing.assert_allclose(np.cov(np.concatenate(estimate.draws).T), covariance, rtol=0.1)
