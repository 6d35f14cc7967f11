"""A model's structure: its sites, priors and kind of likelihood, found by tracing it once.

Backends and outputs consult this, and never a model's name.
"""

from typing import Any, Literal, NamedTuple

from jax import Array
from numpyro.distributions import Distribution, constraints

from movezoo.inference.hidden import Hidden
from movezoo.models.parts.conjugate.base import Conjugate
from movezoo.models.parts.handlers.pooling import OFFSET


class Site(NamedTuple):
    """What a model declares about one parameter."""

    name: str
    shape: tuple[int, ...]
    state_axes: tuple[int, ...]
    free: slice | None  # its place in the flat vector; None if it is fixed, derived or conjugate
    zero_diagonal: bool  # whether it is a state-by-state matrix with an unused diagonal
    unit: str = ""
    terms: tuple[str, ...] = ()
    example: tuple[float, float] | None = None
    role: str = ""  # in partial pooling, `pooling.SPREAD` or `pooling.OFFSET`
    circular: bool = False  # whether it is a free angle, and so defined modulo 2 pi
    modes: int = 1  # above 1, its state axis runs through the states once for each mode
    runs: tuple[int, ...] = ()  # for penalised terms, how many offsets in a row share each spread
    plates: tuple[tuple[int, str], ...] = ()  # the axis and name of each plate that it lies in


class Latent(NamedTuple):
    """A site in a hierarchy of the user's own.

    Either its prior depends on other parameters, or it is non-centred: the likelihood sees only its
    product with the site `scale`.
    """

    name: str
    scale: str = ""


class Structure(NamedTuple):
    """One trace of a model on abstract arrays, which have shapes but no values.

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
        latent: the sites of the user's own hierarchy, if they have been looked for.
        plates: for each observed site, as in `Site`.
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
    plates: dict[str, tuple[tuple[int, str], ...]]
    latent: tuple[Latent, ...] = ()

    @property
    def states(self) -> int:
        """How many hidden states there are, which is 0 with no chain."""
        return self.hidden.chain.states if self.hidden else 0

    @property
    def modes(self) -> int:
        """How many modes each state has."""
        return self.hidden.chain.modes if self.hidden else 1

    @property
    def simulated(self) -> bool:
        return self.likelihood == "simulated"

    @property
    def pooled(self) -> bool:
        """Whether any random effects are to be estimated."""
        return any(site.role == OFFSET and site.free for site in self.sites.values())
