"""A simulated log likelihood at many points at once, shared among the devices."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from movezoo.inference.execution.threads import cores, thread_map
from movezoo.inference.programs.program import compiled
from movezoo.inference.target import Target

_SLOTS = 16  # points per device and call. Any number may be filled, so one compilation serves all.


class Simulated(NamedTuple):
    terms: np.ndarray  # (point, term) as in `passes.terms`
    variances: np.ndarray  # (point,) of the terms' sum, or 0 if the model does not measure it


def simulate(target: Target, points: np.ndarray) -> Simulated:
    """The simulated log likelihood's terms and Monte Carlo variance at (n, free) points.

    Each point has a simulation of its own, seeded by the target and by the point itself, and runs
    whole on one device. So neither the other points nor the number of devices changes its result.
    """
    mesh, points = Mesh(np.array(jax.local_devices()), "point"), np.array(points, float)
    entropy = (np.random.SeedSequence([target.seed, *point.view(np.uint32)]) for point in points)
    seeds = np.array([each.generate_state(1, np.uint64)[0] for each in entropy])

    def call(rows: np.ndarray) -> Simulated:
        slots = np.arange(_SLOTS * mesh.size).reshape(_SLOTS, -1).T.ravel()  # round-robin by device
        held = rows[slots.clip(max=len(rows) - 1)]
        found = jax.device_get(_sharded(mesh, target, slots < len(rows), points[held], seeds[held]))
        return jax.tree.map(lambda x: x[slots.argsort()[: len(rows)]], found)

    threads = cores() if mesh.size == 1 and jax.default_backend() == "cpu" else 1
    calls = max(min(threads, len(points)), -(-len(points) // (_SLOTS * mesh.size)))
    done = thread_map(call, np.array_split(np.arange(len(points)), calls))
    return jax.tree.map(lambda *x: np.concatenate(x), *done)


@compiled(static=("mesh",))
def _sharded(mesh: Mesh, target: Target, filled: Array, points: Array, seeds: Array) -> Simulated:
    def on_device(target: Target, filled: Array, points: Array, seeds: Array) -> Simulated:
        def fill(slot: Array, found: Simulated) -> Simulated:
            new = _one(target, points[slot], seeds[slot])
            return jax.tree.map(lambda whole, one: whole.at[slot].set(one), found, new)

        shapes = jax.eval_shape(_one, target, points[0], seeds[0])
        blank = jax.tree.map(lambda x: jnp.zeros((_SLOTS, *x.shape)), shapes)
        return jax.lax.fori_loop(0, filled.sum(), fill, blank)

    split, same = PartitionSpec("point"), PartitionSpec()
    each = jax.shard_map(
        on_device, mesh=mesh, in_specs=(same, split, split, split), out_specs=split, check_vma=False
    )
    return each(target, filled, points, seeds)


@jax.jit
def _one(target: Target, point: Array, seed: Array) -> Simulated:
    """The terms and their variance at one point.

    A site's `log_probs`, if it has them, are an estimate followed by replicates that measure its
    error. The replicates share one simulation, so they give a variance and are not averaged in.
    """
    run, terms, variance = replace(target, seed=seed).run(point), [], jnp.zeros(())
    for part, value, scale in run.observed.values():
        rows = part.log_probs(value) if hasattr(part, "log_probs") else part.log_prob(value)[None]
        rows *= 1.0 if scale is None else scale
        terms.append(rows[0])
        variance += ((rows - rows[0]).reshape(len(rows), -1).sum(axis=1) ** 2).sum() / max(
            len(rows) - 1, 1
        )
    return Simulated(jnp.concatenate(target.by_row(terms)), variance)  # type: ignore[arg-type]
