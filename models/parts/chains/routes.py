"""Forbidden transitions: exact zeros in a chain's matrix, with no parameter behind them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, xlogy
from numpyro.distributions import Dirichlet, Distribution, biject_to, constraints
from numpyro.distributions.transforms import Transform
from numpyro.handlers import Messenger
from scipy.sparse.csgraph import shortest_path

from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.chains.destinations import Destinations
from movezoo.models.parts.data import Data
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.naming import Listed, Naming, items

type Allowed = tuple[tuple[bool, ...], ...]
"""Whether each (old state, new state) switch is allowed. It is static, so it must be hashable."""

_RARE = 1e-3


class Routed:
    """A base for constraints and transforms whose shape depends on the allowed switches."""

    def __init__(self, allowed: Allowed) -> None:
        self.allowed = allowed

    def tree_flatten(self) -> tuple:
        return (), ((), {"allowed": self.allowed})


class _OnRoutes(Routed, constraints.Constraint):
    event_dim = 2

    def __call__(self, x: Array) -> Array:
        return ((np.array(self.allowed) | (x == 0)).all(axis=-1) & constraints.simplex(x)).all(-1)

    def feasible_like(self, prototype: Array) -> Array:
        even = np.array(self.allowed) / np.sum(self.allowed, axis=1, keepdims=True)
        return jnp.broadcast_to(even, prototype.shape)

    def __repr__(self) -> str:
        return "rows that sum to 1, with zeros where a switch is forbidden"


class _ToRoutes(Routed, Transform):
    """Maps the log odds of each allowed entry, against the first in its row, to the matrix."""

    domain = constraints.real_vector

    @property
    def codomain(self) -> _OnRoutes:
        return _OnRoutes(self.allowed)

    @property
    def _free(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(np.array(self.allowed) & (np.cumsum(self.allowed, axis=1) > 1))

    def __call__(self, x: Array) -> Array:
        odds = jnp.zeros(self.forward_shape(x.shape)).at[..., *self._free].set(x)
        return jax.nn.softmax(odds, where=np.array(self.allowed))

    def _inverse(self, y: Array) -> Array:
        # Relabelling the states can move a forbidden switch's zero to an allowed entry.
        logs, (rows, columns) = jnp.log(jnp.where(y > 0, y, _RARE)), self._free
        return logs[..., rows, columns] - logs[..., rows, np.argmax(self.allowed, axis=1)[rows]]

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: None = None) -> Array:
        return jnp.log(y[..., np.array(self.allowed)]).sum(axis=-1)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], *np.shape(self.allowed))

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-2], len(self._free[0]))


biject_to.register(_OnRoutes, lambda support: _ToRoutes(support.allowed))


class Routes(Distribution):
    """A (state, state) matrix whose rows are Dirichlet over the entries that are `allowed`."""

    pytree_data_fields = ("concentration",)
    pytree_aux_fields = ("allowed",)

    def __init__(self, concentration: Any, allowed: Allowed) -> None:
        self.concentration, self.allowed = concentration, allowed
        super().__init__(event_shape=np.shape(allowed))

    @property
    def support(self) -> _OnRoutes:
        return _OnRoutes(self.allowed)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        logs = jax.random.loggamma(key, self.concentration, self.shape(sample_shape))
        return jax.nn.softmax(logs, where=np.array(self.allowed))

    def log_prob(self, value: Array) -> Array:
        allowed = np.array(self.allowed)
        each = jnp.broadcast_to(self.concentration, allowed.shape).astype(float)
        scale = gammaln((each * allowed).sum(axis=1)).sum() - gammaln(each[allowed]).sum()
        return scale + xlogy(each[allowed] - 1, value[..., allowed]).sum(axis=-1)


def permitted(forbid: Listed, naming: Naming) -> np.ndarray:
    """(old state, new state) whether each switch may happen."""
    allowed = ~np.eye(naming.states, dtype=bool)
    for pair in items(forbid):
        ends = pair.split(":")
        if len(ends) != 2:
            raise InputError(f"forbid takes FROM:TO pairs, as in forbid=1:3,3:1, not {pair!r}.")
        old, new = map(naming.state, ends)
        if old is None or new is None:
            raise InputError(
                f"In forbid, {ends[old is not None]!r} names no state. {naming.advice}"
            )
        if old == new:
            raise InputError(f"forbid cannot stop a state from lasting. Remove {pair}.")
        allowed[old, new] = False
    for state in range(naming.states):
        for way, each in {"out of": allowed[state], "into": allowed[:, state]}.items():
            if not each.any():
                raise InputError(f"forbid leaves no way {way} {naming.called(state)}. Allow one.")
    for old, new in np.argwhere(np.isinf(shortest_path(allowed)))[:1]:
        raise InputError(
            f"forbid leaves no way from {naming.called(old)} to {naming.called(new)}, even "
            "through other states. Allow one."
        )
    return allowed


class _Restricting(Messenger):
    """A handler that restricts the prior of the transition matrix to the allowed switches."""

    def __init__(self, forbid: Listed, names: Listed) -> None:
        self.forbid, self.names, self.done = forbid, names, False
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        prior = msg["fn"]
        while hasattr(prior, "base_dist"):
            prior = prior.base_dist
        stays = isinstance(prior, Dirichlet) and msg["name"] == "transition"
        if (stays or isinstance(prior, Destinations)) and not msg["cond_indep_stack"]:
            states = prior.event_shape[-1]
            allowed = permitted(self.forbid, Naming(self.names, states))
            allowed |= stays & np.eye(states, dtype=bool)
            msg["fn"] = Routes(prior.concentration, tuple(map(tuple, allowed.tolist())))
            self.done = True
        elif isinstance(prior, Chain) and not self.done:
            raise InputError(
                "forbid needs two or more states, and a matrix named transition, outside any "
                "plate, whose prior is Destinations or Dirichlet rows."
            )


def forbidding(
    model: Callable[[Data], Any], data: Data, *, forbid: Listed = "", names: Listed = ""
) -> None:
    """Run the model with the switches that `forbid` lists, each as FROM:TO, made impossible."""
    if not forbid:
        return model(data)
    with _Restricting(forbid, names):
        model(data)
