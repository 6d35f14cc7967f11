"""A hierarchy that the user wrote: finding its latent sites, and its Laplace approximation.

The joint mode of a hierarchy is useless. Its scale is 0 in the centred form, and far too large in
the non-centred one. The mode in the coordinates of `latent.Standardised` is near the marginal one.
"""

from dataclasses import replace

import jax
import numpy as np
from jax import Array
from numpyro.distributions import Normal, StudentT, constraints

from movezoo.inference import cutoffs, passes
from movezoo.inference.estimate import CHAINS, DRAWS, Estimate
from movezoo.inference.optimise import differences
from movezoo.inference.optimise.latent import Standardised, unwrapped
from movezoo.inference.optimise.objective import BOUND, Objective, PriorBox, no_evidence, prior_box
from movezoo.inference.programs.program import interpreted
from movezoo.inference.progress import announce
from movezoo.inference.structure import Latent
from movezoo.inference.target import Target

_ROUNDS = 3  # of expanding the likelihood and finding the mode again
_TOLERANCE = 0.01  # nats that a Newton step may still promise


def with_latent_sites(target: Target) -> Target:
    """The target with `latent` set. Random effects that movezoo added have their own machinery."""
    structure = target.structure
    if structure.likelihood not in ("plain", "filtered") or structure.pooled or not structure.free:
        return target
    centre, spread = prior_box(target)
    one, other = centre + 0.3 * spread * np.random.default_rng(0).normal(size=(2, len(centre)))
    here, there = (_prior_arrays(target.for_priors, point) for point in (one, other))
    centred = [
        name
        for name in structure.priors
        if not all(np.array_equal(a, b, True) for a, b in zip(here[name], there[name], strict=True))
    ]
    latent = (*map(Latent, centred), *_non_centred(target, one, centred))
    return target.with_latent(latent) if latent else target


@interpreted
def _prior_arrays(target: Target, point: Array) -> dict[str, list[Array]]:
    return {name: jax.tree.leaves(prior) for name, prior in target.run(point).priors.items()}


def _non_centred(target: Target, point: np.ndarray, centred: list[str]) -> list[Latent]:
    """The sites that the likelihood sees only as a product with a positive parameter.

    Then its derivative by the log of that parameter equals the sum of each entry times its own.
    """
    structure = target.structure
    places = {k: s.free for k, s in structure.sites.items() if s.free and k not in centred}
    bases = {k: getattr(s, "base_constraint", s) for k, s in structure.supports.items()}
    pairs = [
        (name, scale)
        for name, own in places.items()
        if isinstance(unwrapped(structure.priors[name]), Normal | StudentT)
        for scale, its in places.items()
        if isinstance(bases[scale], constraints.greater_than)
        and own.stop - own.start >= 2 * (its.stop - its.start)
    ]
    if not pairs:
        return []
    target = cutoffs.first_guess(target)
    slope = passes.gradient(target, point, no_evidence(target, structure.states or 1))[1]
    found = {}
    for name, scale in pairs:
        pull = slope[places[scale]].sum()
        if pull and np.isclose(point[places[name]] @ slope[places[name]], pull, 1e-7, 0):
            found[name] = Latent(name, scale)
    return list(found.values())


def integrated(
    objective: Objective, point: np.ndarray, rng: np.random.Generator
) -> tuple[Estimate, cutoffs.Check]:
    """The Gaussian in standardised coordinates, starting from the non-centred mode `point`."""
    announce("Integrating the latent values out")
    target, _, check = cutoffs.refine(objective.target, point)
    objective, latent = objective.on(target), np.zeros(len(point), bool)
    for each in target.latent:
        latent[target.structure.sites[each.name].free] = True
    box = PriorBox(objective.box.centre * ~latent, np.where(latent, 1.0, objective.box.spread))

    for _ in range(_ROUNDS):
        frame = _expanded(objective, point)
        standard = replace(objective, target=replace(target, frame=frame), box=box)
        mode = point * ~latent
        mode, _ = standard.minimise(
            mode, standard.scale(standard.rough_curvature(mode)), 200, _TOLERANCE / 10
        )
        point = frame.points(target, mode[None])[0]

    hessian, (value, slope) = standard.curvature(mode), standard(mode)
    frame = replace(frame, centre=mode, axes=standard.scale(hessian, widest=BOUND / 2))
    peaked = (np.linalg.eigvalsh(hessian * np.outer(box.spread, box.spread)) > -0.5).all()
    converged = peaked and np.isfinite(value) and np.sum((slope @ frame.axes) ** 2) / 2 < _TOLERANCE
    noise = rng.normal(size=(CHAINS * DRAWS, len(point)))
    draws, log_jacobian = frame.placed(target, noise)
    log_q = -(noise**2).sum(axis=1) / 2 - log_jacobian

    # What a latent value borrows from the others counts as data, so only the top priors are prior.
    root = (frame.points(target, 1e-4 * np.eye(len(point))) - point).T / 1e-4
    from_prior = np.diag(~latent / objective.box.spread**2)
    estimate = Estimate(
        target,
        point,
        draws.reshape(CHAINS, DRAWS, -1),
        np.linalg.pinv(root @ root.T, hermitian=True) - from_prior,
        from_prior,
        bool(converged),
        stats={"log_q": log_q.reshape(CHAINS, DRAWS)},
        frame=frame,
    )
    return estimate, check


def _expanded(objective: Objective, point: np.ndarray) -> Standardised:
    """The frame from the log likelihood's gradient and the diagonal of its Hessian at `point`."""
    target, sites = objective.target, objective.target.structure.sites
    steps = 1e-5 * objective.box.spread
    hessian = differences.hessian(lambda x: -objective.likelihood(x)[1], point, steps, False)
    slope, information = objective.likelihood(point)[1], np.diag(hessian)
    usable, scales = information > 0, []
    for name, scale in target.latent:
        place = sites[scale].free if scale else None
        single = place and place.stop - place.start == 1
        scales.append(place.start if place and single else -1)
        if scale and not single:  # which entry each scale multiplies is not known
            usable[sites[name].free] = False
    slope, information = np.where(usable, [slope, information], 0.0)
    affine = 0 * point, np.eye(len(point))
    return Standardised(target.latent, tuple(scales), point, slope, information, *affine)
