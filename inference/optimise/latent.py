"""The conditional priors of a hierarchy's latent sites, and coordinates in which it has no funnel.

Suppose that a latent value has a prior near Normal(m, s) given the parameters above it, and that
its log likelihood has gradient g and curvature -h at a point x. Its conditional posterior is then
near a normal with

    precision = h + 1 / s**2,   mean = x + (g + (m - x) / s**2) / precision.

Standardising by those is the non-centred form where the data say little, and the centred form
where they say much. It is a bijection however rough the approximation, so it biases no sampler.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import digamma, polygamma

from movezoo.inference.programs.program import compiled, interpreted
from movezoo.inference.structure import Latent
from movezoo.inference.target import Target

_LOCATION_SCALE = dist.Normal, dist.StudentT, dist.Cauchy, dist.Laplace, dist.Logistic
_BATCH = 256  # points in a call, so that one program serves any number


def unwrapped(prior: dist.Distribution) -> dist.Distribution:
    """The distribution inside any expansion to plates or events."""
    wraps = isinstance(prior, dist.ExpandedDistribution | dist.Independent)
    return unwrapped(prior.base_dist) if wraps else prior


def _normal_like(prior: dist.Distribution) -> tuple[Any, Any]:
    """A prior's rough location and scale, on the unconstrained scale of the flat vector."""
    match prior := unwrapped(prior):
        case _ if isinstance(prior, (*_LOCATION_SCALE, dist.LogNormal)):
            return prior.loc, prior.scale
        case dist.MultivariateNormal():
            return prior.mean, jnp.sqrt(prior.variance)
        case dist.Gamma():
            shape = jnp.asarray(prior.concentration, float)
            return digamma(shape) - jnp.log(prior.rate), jnp.sqrt(polygamma(1, shape))
        case dist.Beta():
            a, b = (jnp.asarray(x, float) for x in (prior.concentration1, prior.concentration0))
            return digamma(a) - digamma(b), jnp.sqrt(polygamma(1, a) + polygamma(1, b))
        case dist.HalfNormal() | dist.HalfCauchy():
            return jnp.log(prior.scale), 1.0
        case dist.Exponential():
            return -jnp.log(prior.rate), 1.0
    return 0.0, 1.0


@compiled(static=("names",), effort=0)
def log_scales(target: Target, point: Array, names: tuple[str, ...]) -> tuple[Array, Array]:
    """The log Jacobian of the non-centred form of these sites, and its gradient.

    The centred density is unbounded as a scale goes to 0. With this added, it has a mode.
    """

    def total(point: Array) -> Array:
        run = target.run(point)
        scales = [(_normal_like(run.priors[k])[1], run.sites[k].shape) for k in names]
        return sum((jnp.log(jnp.broadcast_to(*each)).sum() for each in scales), jnp.zeros(()))

    return jax.value_and_grad(total)(point)


@dataclass(frozen=True)
class Standardised:
    """A target's `frame`, in which each latent value is standardised given those above it.

    Attributes:
        latent: the latent sites.
        scales: for each, the place in the flat vector of the log scale that multiplies it, or -1.
        point: (free,) where the log likelihood was expanded.
        slope: (free,) its gradient there.
        information: (free,) minus its second derivatives there, at least 0.
        centre: (free,) and
        axes: (free, free) an affine map that is applied first.
    """

    latent: tuple[Latent, ...]
    scales: tuple[int, ...]
    point: np.ndarray
    slope: np.ndarray
    information: np.ndarray
    centre: np.ndarray
    axes: np.ndarray

    @property
    def unscaled(self) -> list[int]:
        """The entries that the frame leaves as they are, of which there are none."""
        return []

    def __call__(self, target: Target, standard: Array) -> tuple[Array, Array]:
        given = self.centre + self.axes @ standard
        point, log_jacobian = given, jnp.zeros(())
        scales = {each.name: k for each, k in zip(self.latent, self.scales, strict=True)}

        def place(name: str, prior: dist.Distribution, free: slice, z: Array) -> Array:
            nonlocal point, log_jacobian
            if name not in scales:
                return z
            x, g, h = (a[free].reshape(z.shape) for a in (self.point, self.slope, self.information))
            if (k := scales[name]) >= 0:  # the expansion holds for the product with that scale
                times = jnp.exp(given[k] - self.point[k])
                x, g, h = x / times, g * times, h * times**2
            m, s = _normal_like(prior)
            weight = 1 / (1 + h * s**2)
            value = x + weight * (g * s**2 + m - x) + s * jnp.sqrt(weight) * z
            point = point.at[free].set(value.ravel())
            log_jacobian += jnp.log(s * jnp.sqrt(weight)).sum()
            return value

        replace(target, frame=None).run(given, place=place)
        return point, log_jacobian

    def placed(self, target: Target, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, free) points of this frame in the usual coordinates, with (n,) log Jacobians."""
        count = len(standard)
        batches = np.resize(standard, (-(-count // _BATCH), _BATCH, standard.shape[1]))
        done = [_batch(self, target.for_priors, each) for each in batches]
        return jax.tree.map(lambda *x: np.concatenate(x)[:count], *done)

    def points(self, target: Target, standard: np.ndarray) -> np.ndarray:
        return self.placed(target, standard)[0]


jax.tree_util.register_dataclass(
    Standardised, ["point", "slope", "information", "centre", "axes"], ["latent", "scales"]
)


@interpreted
def _batch(frame: Standardised, target: Target, standard: Array) -> tuple[Array, Array]:
    return jax.vmap(lambda each: frame(target, each))(standard)
