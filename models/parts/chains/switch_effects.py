"""A normal prior for covariate effects on the allowed switches, with exact zeros for the rest."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, Normal, biject_to, constraints
from numpyro.distributions.transforms import Transform

from movezoo.models.parts.chains.routes import Allowed, Routed


class _OnSwitches(Routed, constraints.Constraint):
    event_dim = 3

    def __call__(self, x: Array) -> Array:
        return (x[..., ~np.array(self.allowed), :] == 0).all(axis=(-1, -2))

    def feasible_like(self, prototype: Array) -> Array:
        return jnp.zeros_like(prototype)

    def __repr__(self) -> str:
        return "a value for each state, destination and term, with 0 where there is no such switch"


class _Placed(Routed, Transform):
    """Places (switch, term) effects in a (state, destination, term) array of zeros."""

    domain = constraints.real_matrix

    @property
    def codomain(self) -> _OnSwitches:
        return _OnSwitches(self.allowed)

    def __call__(self, x: Array) -> Array:
        return jnp.zeros(self.forward_shape(x.shape)).at[..., *np.nonzero(self.allowed), :].set(x)

    def _inverse(self, y: Array) -> Array:
        return y[..., *np.nonzero(self.allowed), :]

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: None = None) -> Array:
        return jnp.zeros(x.shape[:-2])

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-2], *np.shape(self.allowed), shape[-1])

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-3], int(np.sum(self.allowed)), shape[-1])


biject_to.register(_OnSwitches, lambda support: _Placed(support.allowed))


class SwitchEffects(Distribution):
    """(state, destination, term) effects, normal about 0 for the switches that are `allowed`."""

    pytree_data_fields = ("scale",)
    pytree_aux_fields = ("allowed",)

    def __init__(self, scale: Array, allowed: Allowed) -> None:
        self.scale, self.allowed = scale, allowed
        super().__init__(event_shape=(*np.shape(allowed), len(scale)))

    @property
    def support(self) -> _OnSwitches:
        return _OnSwitches(self.allowed)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        placed = _Placed(self.allowed)
        shape = placed.inverse_shape(self.shape(sample_shape))
        return placed(Normal(0.0, self.scale).sample(key, shape[:-1]))

    def log_prob(self, value: Array) -> Array:
        return Normal(0.0, self.scale).log_prob(_Placed(self.allowed).inv(value)).sum(axis=(-1, -2))
