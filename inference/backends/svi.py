"""Stochastic variational inference with NumPyro's guides."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from jax import Array, lax
from numpyro import handlers
from numpyro.distributions import Distribution, Normal, biject_to, constraints
from numpyro.infer import autoguide, init_to_mean

from movezoo.inference.backend import Backend, needs_exact_likelihood, needs_set_states
from movezoo.inference.estimate import CHAINS, DRAWS, Estimate
from movezoo.inference.execution.checkpoints import NOWHERE, Checkpoint
from movezoo.inference.execution.threads import thread_map
from movezoo.inference.optimise.mode import laplace_approximation, objective_for
from movezoo.inference.optimise.objective import Objective
from movezoo.inference.optimise.random_effects import whitened
from movezoo.inference.posterior import importance
from movezoo.inference.programs.program import compiled, interpreted
from movezoo.inference.progress import Counter
from movezoo.inference.target import ONE_AT_A_TIME, Target
from movezoo.models.parts.caution import Caution
from movezoo.models.parts.errors import InputError

# Each guide's constructor, whether its coordinates are decorrelated first, and its number of steps.
GUIDES: dict[str, tuple[Callable[..., Any], bool, int]] = {
    "full-rank": (partial(autoguide.AutoMultivariateNormal, init_scale=0.7), True, 200),
    "low-rank": (partial(autoguide.AutoLowRankMultivariateNormal, init_scale=0.7), False, 400),
    "diagonal": (partial(autoguide.AutoDiagonalNormal, init_scale=0.7), False, 400),
    "flow": (partial(autoguide.AutoIAFNormal, num_flows=2), True, 800),
}
BATCH = 4096
"""The least number of rows in a minibatch of whole bursts."""
_MOST_SHIFT = 0.3  # standard deviations that the guide may still move in the last quarter


@dataclass
class _Ascent:
    """The optimiser's state, and each step's guide and evidence lower bound."""

    leaves: list[np.ndarray]  # of the guide's values and the optimiser's state
    rng: np.random.Generator
    steps: int = 0
    history: list[tuple[Any, float]] = field(default_factory=list)


def find_guide(name: str) -> tuple[Callable[..., Any], bool, int]:
    if name not in GUIDES:
        raise InputError(f"There is no guide {name!r}. Choose {', '.join(GUIDES)}.")
    return GUIDES[name]


def svi(
    target: Target, seed: int, *, guide: str = "full-rank", checkpoint: Checkpoint = NOWHERE
) -> Estimate:
    """Maximise the evidence lower bound, in coordinates scaled by the mode's curvature."""
    kind, correlated, steps = find_guide(guide)
    if guide == "flow" and target.structure.free == 1:
        raise InputError("The flow guide needs two or more parameters. Choose full-rank.")
    start = checkpoint.estimate(
        "mode", target, lambda: laplace_approximation(target, seed, use_prior=True)
    )
    if not len(start.point):
        return start
    start = whitened(start)
    axes = np.linalg.cholesky(start.spread)
    axes = axes if correlated else np.diag(np.diag(np.linalg.inv(start.spread)) ** -0.5)
    batches = _minibatches(objective_for(start.target, use_prior=True), start.point)
    family, free = _family(kind, len(axes), seed)
    rate = optax.cosine_decay_schedule(0.02 if guide == "flow" else 0.05, steps, alpha=0.02)
    optimiser = optax.chain(optax.clip_by_global_norm(20.0), optax.adam(rate, b1=0.8, b2=0.98))

    @compiled(static=("count",))
    def draw(free: Any, number: int, count: int = 2) -> tuple[Array, Array]:
        z = family(free).sample(jax.random.fold_in(jax.random.key(seed), number), (count,))
        # Holding the density's parameters fixed keeps the gradient unbiased, and makes its variance
        # zero when the guide is exact.
        return z, family(lax.stop_gradient(free)).log_prob(z)

    @compiled
    def update(free: Any, state: Any, number: int, slopes: Array) -> tuple[Any, Any]:
        def loss(free: Any) -> Array:
            z, log_q = draw(free, number)
            return jnp.mean((z * slopes).sum(axis=1) + log_q)

        change, state = optimiser.update(jax.grad(loss)(free), state)
        return optax.apply_updates(free, change), state

    first, layout = jax.tree.flatten(jax.device_get((free, interpreted(optimiser.init)(free))))
    ascent = checkpoint.state("ascent", lambda: _Ascent(first, np.random.default_rng(seed)))
    counter = Counter("Fitting the guide", steps)
    for number in range(ascent.steps, steps):
        counter.reached(number)
        free, state = jax.tree.unflatten(layout, ascent.leaves)
        z, log_q = jax.device_get(draw(free, number))
        jobs = zip(ascent.rng.choice(len(batches), len(z)), start.point + z @ axes.T, strict=True)
        values, slopes = zip(*thread_map(lambda job: batches[job[0]](job[1]), jobs), strict=True)
        if np.isfinite(values).all():
            free, state = jax.device_get(update(free, state, number, np.array(slopes) @ axes))
            ascent.leaves = jax.tree.leaves((free, state))
            ascent.history.append((free, -np.mean(values + log_q)))
        ascent.steps += 1
        checkpoint.save_if_due()
    checkpoint.save()
    history = ascent.history

    def draws_of(part: list) -> tuple[np.ndarray, np.ndarray]:
        mean = jax.tree.map(lambda *x: np.mean(x, axis=0), *(free for free, _ in part))
        z, log_q = jax.device_get(draw(mean, steps, CHAINS * DRAWS))
        return start.point + z @ axes.T, log_q

    if len(history) < steps / 2:
        raise InputError("The likelihood is not finite over much of the guide. Use --method nuts.")
    quarter = len(history) // 4
    (points, log_q), (before, _) = (
        draws_of(history[-quarter:]),
        draws_of(history[-2 * quarter : -quarter]),
    )
    level = (
        abs(points.mean(axis=0) - before.mean(axis=0)) < _MOST_SHIFT * points.std(axis=0)
    ).all()
    warning = Caution(
        "not_converged",
        "The fit did not converge: the guide was still moving, as it does where the data "
        "hardly settle a parameter.",
        "Fix that parameter, or use a sampler, which needs no guide.",
    )
    centres = [np.median(draw(free, steps, 64)[0], axis=0) for free, _ in history]
    estimate = replace(
        start,
        point=np.median(points, axis=0),
        draws=points.reshape(CHAINS, DRAWS, -1),
        converged=start.converged and bool(level),
        warnings=start.warnings + [warning] * (not level),
        record=start.record | {"guide": guide, "steps": steps, "minibatches": len(batches)},
        path=(start.point + np.array(centres) @ axes.T, np.array([elbo for _, elbo in history])),
    )
    return importance.checked(estimate, log_q)


def _family(kind: Callable, size: int, seed: int) -> tuple[Callable[[Any], Distribution], Any]:
    """The guide as a function of unconstrained parameters, and their initial values."""

    def standard() -> None:
        numpyro.sample("z", Normal(np.zeros(size)).to_event(1))

    guide = kind(standard, init_loc_fn=init_to_mean)
    with ONE_AT_A_TIME:
        trace = handlers.trace(handlers.seed(guide, jax.random.key(seed))).get_trace()
    sites = {name: site for name, site in trace.items() if site["type"] == "param"}
    maps = {k: biject_to(s["kwargs"].get("constraint", constraints.real)) for k, s in sites.items()}

    def family(free: Any) -> Distribution:
        with ONE_AT_A_TIME:
            q = guide.get_posterior({name: maps[name](value) for name, value in free.items()})
        return q.to_event(1 - q.event_dim)

    return family, {name: maps[name].inv(site["value"]) for name, site in sites.items()}


def _minibatches(objective: Objective, mode: np.ndarray) -> list[Callable]:
    """Unbiased estimators of the objective and its gradient, each from some of the bursts.

    Each subtracts its own error at the mode as a control variate, which leaves little noise there.
    """
    structure = objective.target.structure
    if not structure.hidden or structure.observed:
        return [objective]
    opens, edges = objective.target.data.clock.opens, [0]
    for row in np.flatnonzero(opens).tolist():
        if min(row - edges[-1], len(opens) - row) >= BATCH:
            edges.append(row)
    batch = np.searchsorted(edges, np.arange(len(opens)), side="right")
    whole = np.hstack(objective(mode))

    def scaled(number: int, point: np.ndarray) -> np.ndarray:
        part, prior = objective.on(objective.target.only(batch == number)), objective.penalty(point)
        return len(edges) * np.hstack(part(point)) - (len(edges) - 1) * np.hstack(prior)

    def corrected(number: int, error: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray]:
        both = scaled(number, point) - error
        return both[0], both[1:]

    return [partial(corrected, n, scaled(n, mode) - whole) for n in range(1, len(edges) + 1)]


BACKEND = Backend("svi", svi, (needs_exact_likelihood, needs_set_states))
