"""Self-propelled particles on a ring (Czirók et al. 1999; Buhl et al. 2006).

    x' = x + speed u        u' = u + alpha (G(mean u of the others within delta) - u) + eta noise
    G(z) = (z + sign z) / 2

All move at once. The summary U is the mean of u.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from movezoo.models.parts.errors import InputError
from movezoo.models.parts.simulators.simulator import Simulator

LONE = "slow", "keep", "self"
_TURN = 2.0**32
_MOST = 1000


class Ring(NamedTuple):
    place: Array  # (particle,) in units of 2**-32 of a turn, so that integer overflow wraps it
    velocity: Array  # (particle,)
    expected: Array  # what U would be without the last step's noise


def neighbours(place: Array, velocity: Array, reach: Array) -> tuple[Array, Array]:
    """For each particle, the sum of the velocities of the others within `reach`, and their count.

    One integer holds both, with the count in its high bits, which halves the work on each pair.
    That rounds each velocity to about 1e-5 of their mean size in a group of 100.
    """
    low_bits = 32 - len(place).bit_length()
    one, half = jnp.uint32(1 << low_bits), 1 << (low_bits - 1)
    unit = (abs(velocity).sum() + 1e-20) / (0.99 * half)
    packed = one + jnp.round(velocity / unit).astype(jnp.int32).astype(jnp.uint32)

    def add(total: Array, other: tuple[Array, Array]) -> tuple[Array, None]:
        return total + jnp.where(place - other[0] <= 2 * reach, other[1], 0), None

    first = half - packed  # cancels each particle's own term in the sum
    total, _ = jax.lax.scan(add, first, (place - reach, packed), unroll=10)
    summed = (total & (one - 1)).astype(jnp.int32) - half
    return summed * unit, (total >> low_bits).astype(velocity.dtype)


def self_propelled(
    alpha: Array, delta: Array, eta: Array, particles: int, length: float, speed: float, lone: str
) -> Simulator:
    """The particles' simulator.

    `lone` says what a particle with no neighbours does: it slows towards rest ("slow"), keeps its
    velocity ("keep"), or is its own neighbour ("self").
    """
    if lone not in LONE:
        raise InputError(f"lone must be one of {', '.join(LONE)}, not {lone!r}.")
    if not (isinstance(particles, int) and 2 <= particles <= _MOST):
        raise InputError(f"particles must be a whole number from 2 to {_MOST:,}, not {particles}.")
    if not (0 < length < jnp.inf and 0 <= speed < jnp.inf):
        raise InputError("length must be positive and speed cannot be negative.")
    reach = jnp.minimum(jnp.asarray(delta / length * _TURN).astype(jnp.uint32), 2**31 - 1)
    alpha, eta = jnp.float32(alpha), jnp.float32(eta)

    def start(key: Array) -> Ring:
        velocity = jnp.ones(particles, jnp.float32)
        return Ring(jax.random.bits(key, (particles,), jnp.uint32), velocity, velocity[0])

    def step(key: Array, ring: Ring) -> Ring:
        place, u, _ = ring
        total, count = neighbours(place, u, reach)
        mean = jnp.where(count > 0, total / count.clip(1), u if lone == "self" else 0)
        pull = (mean + jnp.sign(mean)) / 2 - u
        calm = u + alpha * (jnp.where(count > 0, pull, 0) if lone == "keep" else pull)
        turns = u * (speed / length)
        moved = ((turns - jnp.round(turns)) * _TURN).astype(jnp.int32).astype(jnp.uint32)
        # Without the barrier XLA fuses the random generator, which is then unvectorised and slow.
        noise = jax.lax.optimization_barrier(jax.random.normal(key, u.shape, u.dtype))
        return Ring(place + moved, calm + eta * noise, calm.mean())

    return Simulator(
        start,
        step,
        summary=lambda ring: ring.velocity.mean(),
        lift=lambda ring, U: ring._replace(velocity=ring.velocity - ring.velocity.mean() + U),
        span=(-1.5, 1.5),
        burn_in=200 + 20 / jnp.maximum(alpha, 0.01),
        symmetric=True,
        forecast=lambda ring: (ring.expected, eta / particles**0.5),
    )
