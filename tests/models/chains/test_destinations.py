import jax
import numpy as np
import pytest
from numpyro.distributions import biject_to
from scipy import stats
from short_tracks import quick_jit

from movezoo.models.parts.chains.destinations import Destinations

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")
OTHERS = ~np.eye(4, dtype=bool)


def test_rows_are_dirichlet_over_the_other_states():
    @quick_jit
    def sample_and_score(prior):
        draws = prior.sample(jax.random.key(0), (5000,))
        return draws, prior.log_prob(draws), prior.support(draws)

    draws, log_prob, allowed = jax.device_get(sample_and_score(Destinations(4, 2.5)))
    rows = draws[:, OTHERS].reshape(-1, 3)
    assert allowed.all()
    assert not draws[:, ~OTHERS].any()
    expected = stats.dirichlet([2.5] * 3).logpdf(rows.T).reshape(-1, 4).sum(axis=1)
    np.testing.assert_allclose(log_prob, expected, atol=1e-10)
    assert stats.kstest(rows[:, 0], stats.beta(2.5, 5).cdf).pvalue > 1e-3


def test_the_map_from_free_values_inverts_and_has_its_jacobian():
    transform = biject_to(Destinations.support)

    @quick_jit
    def there_and_back(free):
        matrix = transform(free)
        return matrix, transform.inv(matrix + 0), transform.log_abs_det_jacobian(free, matrix)

    def entries(free):
        return np.asarray(there_and_back(free)[0])[OTHERS].reshape(4, 3)[:, :2].ravel()

    free = np.random.default_rng(0).normal(size=transform.inverse_shape((4, 4)))
    _, back, log_jacobian = there_and_back(free)
    nudges = 1e-6 * np.eye(8).reshape(8, 4, 2)
    jacobian = [(entries(free + h) - entries(free - h)) / 2e-6 for h in nudges]
    np.testing.assert_allclose(back, free, atol=1e-10)
    assert float(log_jacobian) == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)
