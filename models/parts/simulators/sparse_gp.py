"""Gaussian process regression through inducing points (Titsias 2009), on tinygp's kernels."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float
from tinygp.kernels import Kernel

_JITTER = 1e-10  # of the kernel's variance


class SparseGP(NamedTuple):
    """A sparse GP posterior: f = weights @ features(x) + a residual independent of the weights.

    The weights are standard normal under the prior. Given the data, they have this `mean`, and
    their precision is `root @ root.T`.
    """

    kernel: Kernel
    inducing: Float[Array, "m ..."]
    prior_root: Float[Array, "m m"]
    mean: Float[Array, "m"]
    root: Float[Array, "m m"]

    def features(self, x: Float[Array, "n ..."]) -> Float[Array, "m n"]:
        return solve_triangular(self.prior_root, self.kernel(self.inducing, x), lower=True)

    def parts(self, x: Float[Array, "n ..."]) -> tuple[Array, Array, Array]:
        """The (n,) mean, (m, n) loadings on independent errors, and (n,) remaining variance."""
        features = self.features(x)
        unseen = jnp.maximum(self.kernel(x) - (features**2).sum(axis=0), 0.0)
        return self.mean @ features, solve_triangular(self.root, features, lower=True), unseen

    def at(self, x: Float[Array, "n ..."]) -> tuple[Array, Array]:
        """The (n,) mean and variance."""
        mean, loadings, unseen = self.parts(x)
        return mean, (loadings**2).sum(axis=0) + unseen

    def coefficients(self, noise: Float[Array, "draw m"]) -> Float[Array, "draw m"]:
        """The c for which c @ kernel(inducing, x) is a draw of f. Zero noise gives the mean."""
        weights = self.mean[:, None] + solve_triangular(self.root, noise.T, lower=True, trans=1)
        return solve_triangular(self.prior_root, weights, lower=True, trans=1).T


def condition(
    kernel: Kernel, inducing: Array, x: Array, y: Float[Array, "n"], precision: Float[Array, "n"]
) -> tuple[SparseGP, Array]:
    """The optimal variational posterior, and its lower bound on the log marginal likelihood.

    The bound omits the noise's normalising constant, the sum of log(precision / 2 pi) / 2. So a row
    with zero precision has no effect, and can be padding.
    """
    identity, covariance = jnp.eye(len(inducing)), kernel(inducing, inducing)
    prior_root = jnp.linalg.cholesky(covariance + _JITTER * covariance[-1, -1] * identity)
    features = solve_triangular(prior_root, kernel(inducing, x), lower=True)
    seen = (features * precision) @ features.T
    root = jnp.linalg.cholesky(identity + seen)
    pull = solve_triangular(root, features @ (precision * y), lower=True)
    mean = solve_triangular(root, pull, lower=True, trans=1)
    misfit = precision @ y**2 - pull @ pull + precision @ kernel(x) - jnp.trace(seen)
    bound = -misfit / 2 - jnp.log(jnp.diag(root)).sum()
    return SparseGP(kernel, inducing, prior_root, mean, root), bound
