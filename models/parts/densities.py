"""Stationary log densities of a scalar U. If `symmetric`, each is even and built from one half."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def fokker_planck(
    value: Float[Array, "n"], grid: Array, drift: Array, diffusion: Array, symmetric: bool
) -> Float[Array, "n"]:
    """Of dU = F dt + sqrt(D) dW, which is exp(2 integral of F / D) / D up to a constant."""
    width, slope = grid[1] - grid[0], 2 * drift / diffusion
    log_density = width * (jnp.cumsum(slope) - slope / 2) - jnp.log(diffusion)
    log_density -= jax.nn.logsumexp(log_density) + jnp.log(width * (1 + symmetric))
    value = abs(value) if symmetric else value
    beyond = value - value.clip(grid[0], grid[-1])  # where it falls off like one step's noise
    fall = beyond**2 / (2 * jnp.interp(value, grid, diffusion))
    return jnp.interp(value, grid, log_density) - fall


def discrete_kernel(
    value: Float[Array, "n"], grid: Array, drift: Array, diffusion: Array, symmetric: bool
) -> Float[Array, "n"]:
    """Of the chain that steps from U to Normal(U + F, D)."""
    moves = jax.nn.softmax(normals(grid, grid + drift, diffusion, symmetric), axis=0)  # (to, from)
    mass = jnp.linalg.solve(jnp.eye(len(grid)) - moves + 1.0, jnp.ones(len(grid)))
    # One more step leaves the density as it is, and carries it off the grid to any value.
    last = normals(value, grid + drift, diffusion, symmetric)
    return jax.nn.logsumexp(last + jnp.log(mass.clip(1e-15)), axis=1)


def normals(
    value: Float[Array, "n"], mean: Float[Array, "k"], variance: Array, symmetric: bool
) -> Float[Array, "n k"]:
    """The log density of each value under each normal or, if symmetric, it and its mirror image."""
    value = value[:, None]
    constant = -jnp.log(2 * jnp.pi * variance) / 2
    if symmetric:
        value, mean = abs(value), abs(mean)
        constant += jnp.log((1 + jnp.exp(-2 * value * mean / variance)) / 2)
    return constant - (value - mean) ** 2 / (2 * variance)
