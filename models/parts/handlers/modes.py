"""Two time scales: each state of any model as a mixture of finer modes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro.distributions import Distribution, ExpandedDistribution, Independent, LogNormal
from numpyro.handlers import Messenger

from movezoo.models.parts.chains.base import Chain
from movezoo.models.parts.chains.markov import Memoryless
from movezoo.models.parts.data import Data
from movezoo.models.parts.declare import about
from movezoo.models.parts.errors import InputError

MOST_MODES = 3
_OF_CHAIN = "dwell_", "mode_dwell", "transition", "initial"


class _Dividing(Messenger):
    """A handler that gives each mode its own copy of every state's parameters, but the chain's."""

    def __init__(self, modes: int) -> None:
        self.modes, self.states = modes, 0
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["is_observed"] or msg["name"].startswith(_OF_CHAIN):
            return
        plates = msg["cond_indep_stack"]
        for place, plate in enumerate(plates):
            self.states = self.states or (plate.name == "state") * plate.size
            if plate.name == "state" and plate.size == self.states and plate.dim == -1:
                plates[place] = plate._replace(size=self.modes * self.states)
                msg["fn"] = _repeated(msg["fn"], self.modes)


def _repeated(prior: Distribution, modes: int, after: int = 0) -> Distribution:
    """The prior with its axis of states repeated for each mode. `after` batch axes follow that."""
    if isinstance(prior, Independent):
        events = prior.reinterpreted_batch_ndims
        return _repeated(prior.base_dist, modes, after + events).to_event(events)
    shape, states = list(prior.batch_shape), prior.batch_shape[-1 - after]
    shape[-1 - after] = modes * states
    base = prior.base_dist if isinstance(prior, ExpandedDistribution) else prior
    if len(base.batch_shape) > after and base.batch_shape[-1 - after] > 1:
        axis = -1 - after - base.event_dim

        def tiled(x: Any) -> Any:
            own = jnp.ndim(x) >= -axis and jnp.shape(x)[axis] == states
            return jnp.concatenate([x] * modes, axis) if own else x

        base = jax.tree.map(tiled, base)
        base._batch_shape = tuple(shape)
    return base.expand(shape)


class _Nesting(Messenger):
    """A handler that puts the modes inside the chain's states."""

    def __init__(self, modes: int, interval: float) -> None:
        self.modes, self.interval = modes, interval
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or not isinstance(chain := msg["fn"], Chain):
            return
        if not isinstance(chain, Memoryless) or chain.states < 2:
            raise InputError(
                "modes needs a Markov chain of two or more states. Give --states 2 and --set "
                "dwell=markov, and leave out shortest_bout."
            )
        with numpyro.plate("state", self.modes * chain.states), about("min", example=(15.0, 15.0)):
            dwell = numpyro.sample("mode_dwell", LogNormal(jnp.log(3 * self.interval), 1.5))
        msg["fn"] = chain.with_modes(dwell.reshape(self.modes, chain.states))


def nesting(model: Callable[[Data], Any], data: Data, *, modes: int = 1) -> None:
    """Run the model with so many `modes` in each state, which alternate faster than the states."""
    if not (isinstance(modes, int) and 1 <= modes <= MOST_MODES):
        raise InputError(f"modes must be from 1 to {MOST_MODES}, not {modes}.")
    if modes == 1:
        return model(data)
    with _Nesting(modes, data.scales.interval), _Dividing(modes):
        model(data)
