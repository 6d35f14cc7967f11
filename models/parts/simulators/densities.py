"""Stationary log densities of a scalar U, from its drift F and diffusion D on a grid.

If `symmetric`, the density is even, and the grid covers only the positive half.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_RARE, _MOST_SKEW = 0.2, 1.2  # at a skewness of 1.5 the two normals would have no width


def fokker_planck(
    value: Float[Array, "n"], grid: Array, drift: Array, diffusion: Array, symmetric: bool
) -> Float[Array, "n"]:
    """The stationary log density of dU = F dt + sqrt(D) dW, by the Fokker-Planck equation.

    The density is proportional to exp(2 integral of F / D) / D.
    """
    width, slope = grid[1] - grid[0], 2 * drift / diffusion
    log_density = width * (jnp.cumsum(slope) - slope / 2) - jnp.log(diffusion)
    log_density -= jax.nn.logsumexp(log_density) + jnp.log(width * (1 + symmetric))
    value = abs(value) if symmetric else value
    beyond = value - value.clip(grid[0], grid[-1])  # off the grid it decays like one step's noise
    fall = beyond**2 / (2 * jnp.interp(value, grid, diffusion))
    return jnp.interp(value, grid, log_density) - fall


def discrete_kernel(
    value: Float[Array, "n"],
    grid: Array,
    drift: Array,
    diffusion: Array,
    symmetric: bool,
    skewness: Array | float = 0.0,
) -> Float[Array, "n"]:
    """The stationary log density of a chain whose step has mean F, variance D and `skewness`.

    The step is a mixture of two normals, one of them rare. With no skewness they coincide.
    """
    both = _RARE * (1 - _RARE)
    apart = jnp.cbrt(
        jnp.clip(skewness, -_MOST_SKEW, _MOST_SKEW) / (both * (1 - 2 * _RARE))
    )  # in sd
    gap, variance = apart * jnp.sqrt(diffusion), diffusion * (1 - both * apart**2)
    usual = grid + drift - _RARE * gap
    to = jnp.r_[grid, value]
    parts = jax.vmap(lambda mean: normals(to, mean, variance, symmetric))(
        jnp.stack([usual, usual + gap])
    )
    steps = jnp.logaddexp(parts[0] + jnp.log(1 - _RARE), parts[1] + jnp.log(_RARE))  # (to, from)
    moves = jax.nn.softmax(steps[: len(grid)], axis=0)
    mass = jnp.linalg.solve(jnp.eye(len(grid)) - moves + 1.0, jnp.ones(len(grid)))
    # One more step keeps the density stationary, and evaluates it at values off the grid.
    return jax.nn.logsumexp(steps[len(grid) :] + jnp.log(mass.clip(1e-15)), axis=1)


def normals(
    value: Float[Array, "n"], mean: Float[Array, "k"], variance: Array, symmetric: bool
) -> Float[Array, "n k"]:
    """The log density of each value under each normal, mixed with its mirror if `symmetric`."""
    value = value[:, None]
    constant = -jnp.log(2 * jnp.pi * variance) / 2
    if symmetric:
        value, mean = abs(value), abs(mean)
        constant += jnp.log((1 + jnp.exp(-2 * value * mean / variance)) / 2)
    return constant - (value - mean) ** 2 / (2 * variance)
