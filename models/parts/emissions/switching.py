"""Observations whose distribution depends on a hidden state."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int
from numpyro.distributions import Distribution, Independent, MultivariateNormal, Normal, constraints

from movezoo.models.parts.clock import Clock
from movezoo.models.parts.emissions.integrated_ou import IntegratedOU, Path
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.missing import has_marginals, is_categorical, log_prob_of_present
from movezoo.models.parts.past.lags import history_numbers
from movezoo.models.parts.past.state_space import LinearGaussian


class SummedOut:
    """A placeholder for the states while they are summed out. Only `Switching` can use it."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "The hidden states have no value while they are summed out, so a model can only pass "
            "them to Switching. In place of Poisson(rate[z]), write Switching(z, Poisson(rate), "
            "clock)."
        )

    __jax_array__ = property(_refuse)  # JAX looks this up, and then raises its own error
    __array__ = __index__ = __getitem__ = __bool__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __lt__ = __gt__ = _refuse
    __eq__ = __ne__ = __le__ = __ge__ = _refuse
    __hash__ = object.__hash__


jax.tree_util.register_pytree_node(SummedOut, lambda _: ((), None), lambda *_: SummedOut())


class Switching(Distribution):
    """One observation for each row, drawn from the emission of that row's state.

    Rows where no step ends, and observations that are NaN, are not scored. Of several columns,
    those that are present count if the emission is a `.to_event(1)` or a multivariate normal.

    Args:
        states: (row,) the value of a chain's site.
        emission: any distribution with batch shape (state,) or (row, state), an `IntegratedOU`
            or a `LinearGaussian`.
        clock: the timing of the rows.
        state_lags: how many earlier states the emission also depends on. Its last batch axis then
            runs through the `histories`, in place of the states.
    """

    pytree_data_fields = ("states", "emission", "clock")
    pytree_aux_fields = ("state_lags",)

    def __init__(
        self,
        states: Int[Array, "row"],
        emission: Distribution,
        clock: Clock,
        *,
        state_lags: int = 0,
    ) -> None:
        self.states, self.emission, self.clock = states, emission, clock
        self.state_lags = state_lags
        each = emission.event_shape[1:] if self.remembers else emission.event_shape
        super().__init__(event_shape=(len(clock.step), *each))

    @property
    def remembers(self) -> bool:
        """Whether an observation depends on earlier ones, given the states."""
        return isinstance(self.emission, IntegratedOU | LinearGaussian)

    @property
    def support(self) -> constraints.Constraint:
        if self.remembers:
            return constraints.real_matrix
        return constraints.independent(self.emission.support, 1)

    def columns(self, states: Int[Array, "row"]) -> Int[Array, "row"]:
        """The place on the emission's last batch axis that each row of this sequence takes."""
        if not self.state_lags:
            return states
        count = round(self.emission.batch_shape[-1] ** (1 / (1 + self.state_lags)))
        return history_numbers(states.astype(int), self.clock, count, self.state_lags)

    def scored(self, value: Array) -> Array:
        """(row,) whether each row adds to the likelihood."""
        present = ~jnp.isnan(value).reshape(len(value), -1)
        enough = present.any(axis=1) if self._by_column(value) else present.all(axis=1)
        return (self.clock.step > 0) & enough

    def _by_column(self, value: Array) -> bool:
        by_column = has_marginals(self.emission) or isinstance(self.emission, LinearGaussian)
        return by_column and value.size > len(value)

    def scores(self, value: Array) -> Float[Array, "row state"]:
        """Each row's log density under each state, for an emission with no memory."""
        scored = self.scored(value)

        def shielded(x: Any) -> Any:  # blocks the NaN gradient that arises if every row is missing
            return jnp.where(scored.any(), x, lax.stop_gradient(x)) if isinstance(x, Array) else x

        emission, value = _mapped(shielded, (self.emission, value))
        special = self._by_column(value) or is_categorical(emission)
        score = partial(log_prob_of_present, emission) if special else emission.log_prob
        return jnp.where(scored[:, None], score(self._against_states(value)), 0.0)

    def quantiles(self, value: Array) -> Float[Array, "row state part"] | None:
        """Each observation's cdf under each state, or None unless it is continuous with a cdf."""
        parts = self.emission.base_dist if isinstance(self.emission, Independent) else self.emission
        if isinstance(parts, MultivariateNormal):  # use each column's marginal
            parts = Normal(parts.mean, jnp.sqrt(parts.variance))
        if parts.event_shape or parts.support.is_discrete:
            return None
        against = self._against_states(value)
        try:
            quantiles = parts.cdf(jnp.where(jnp.isnan(against), jnp.nanmax(value, 0), against))
        except NotImplementedError:
            return None
        quantiles = quantiles.reshape(*quantiles.shape[:2], -1)
        seen = self.scored(value)[:, None] & ~jnp.isnan(value).reshape(len(value), -1)
        return jnp.where(seen[:, None], quantiles, jnp.nan)

    def _against_states(self, value: Array) -> Array:
        scored = self.scored(value).reshape(-1, *(1,) * (value.ndim - 1))
        # An unscored row borrows a scored value, so that its gradient is not NaN.
        return jnp.where(scored, value, jnp.asarray(value)[jnp.argmax(scored)])[:, None]

    def follow(self, states: Int[Array, "row"], moves: Array) -> Path:
        """Run the Kalman filter of an emission with memory along one state sequence."""
        return self.emission.follow(states, self.clock, moves)

    def terms(self, value: Array) -> Float[Array, "row"]:
        """Each row's log density, given the states and the rows before it."""
        if self.remembers:
            return self.follow(self.states, self.emission.moves(value, self.clock)).log_density
        return _of_states(self.scores(value), self.columns(self.states))

    def log_prob(self, value: Array) -> Array:
        value = jnp.asarray(value)
        terms = jax.vmap(self.terms)(value.reshape(-1, *self.event_shape))
        return terms.sum(axis=-1).reshape(value.shape[: -self.event_dim])

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        def one(key: Array) -> Array:
            if self.remembers:
                return self.emission.walk(self.states, self.clock, key)
            shape = (self.event_shape[0], *(self.emission.batch_shape[-1:] or (1,)))
            return _of_states(self.emission.expand(shape).sample(key), self.columns(self.states))

        draws = jax.vmap(one)(jax.random.split(key, math.prod(sample_shape)))
        return draws.reshape(self.shape(sample_shape))


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """`jax.tree.map`, through each distribution's fields in the order of their names.

    NumPyro's own order differs between processes, so no run could reuse another's compiled code.
    """

    def visit(x: Any) -> Any:
        if not isinstance(x, Distribution):
            return function(x)
        x = jax.tree.map(lambda leaf: leaf, x)  # a copy
        for name in sorted(vars(x).keys() & set(x.gather_pytree_data_fields())):
            vars(x)[name] = _mapped(function, vars(x)[name])
        return x

    return jax.tree.map(visit, tree, is_leaf=lambda x: isinstance(x, Distribution))


def _of_states(table: Array, states: Array) -> Array:
    """Pick each row's entry for its state from (row, state, ...). It wraps if there are fewer.

    So one column serves all states, and a state's column serves all its modes.
    """
    return table[jnp.arange(len(table)), states % table.shape[1]]
