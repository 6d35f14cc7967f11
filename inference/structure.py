"""What kind of model a target is. Backends and outputs ask this, and never a model's name."""

from typing import Any, Literal, NamedTuple

from jax import Array
from numpyro.distributions import Distribution, constraints

from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.conjugate.base import Conjugate
from movezoo.models.parts.handlers.pooling import OFFSET


class Site(NamedTuple):
    """What a model declares about one parameter."""

    name: str
    shape: tuple[int, ...]
    state_axes: tuple[int, ...]
    free: slice | None  # its place in the flat vector; None if it is fixed, derived or conjugate
    hollow: bool  # over two axes of states, with nothing on its diagonal
    unit: str = ""
    terms: tuple[str, ...] = ()
    example: tuple[float, float] | None = None
    role: str = ""  # in partial pooling
    circular: bool = False  # a free angle, which means the same a whole turn on


class Structure(NamedTuple):
    """One trace of a model on abstract arrays, so its shapes are real and its values are not.

    Attributes:
        likelihood: "plain" with no hidden states, "filtered" if a filter sums them out, "conjugate"
            if their parameters are also drawn in closed form, and "simulated" if it is noisy.
        free: the length of the flat vector.
        sites: every parameter, whether free, fixed or derived.
        priors: of the parameters that are not fixed.
        conjugates: those of the priors that take no place in the flat vector.
        supports: of the parameters that are free or fixed.
        observed: the distribution, value and scale of each site that depends on no hidden state.
        factors: the names of the model's `numpyro.factor` penalties.
        hidden: the chain and the sites under it, if there is one.
    """

    likelihood: Literal["plain", "filtered", "conjugate", "simulated"]
    free: int
    sites: dict[str, Site]
    priors: dict[str, Distribution]
    conjugates: dict[str, Conjugate]
    supports: dict[str, constraints.Constraint]
    observed: dict[str, tuple[Distribution, Array, Any]]
    factors: tuple[str, ...]
    hidden: Hidden | None

    @property
    def states(self) -> int:
        """How many hidden states there are, which is 0 with no chain."""
        return self.hidden.chain.states if self.hidden else 0

    @property
    def simulated(self) -> bool:
        return self.likelihood == "simulated"

    @property
    def pooled(self) -> bool:
        """Whether any random effects are to be estimated."""
        return any(site.role == OFFSET and site.free for site in self.sites.values())
