"""Train the variational autoencoder, with early stopping on held-out windows."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax
from numpyro.infer import SVI, TraceMeanField_ELBO

from movezoo.accelerometer.encoder import Encoder, latent_means, transform, untrained
from movezoo.accelerometer.windows import Windows
from movezoo.inference.programs.program import compiled
from movezoo.inference.progress import announce
from movezoo.models.parts.errors import InputError
from movezoo.models.vae import Network, Spectra, guide, vae

FEWEST, ENOUGH, MOST = 10, 200, 20_000  # windows
_MOST_NUMBERS = 12_000_000
# Windows in a batch, steps in a round, rounds without improvement before stopping, and most rounds.
_BATCH, _STEPS, _PATIENCE, _ROUNDS = 64, 50, 12, 400
_GAIN = 1e-4  # the least gain in the ELBO, in nats per value, that counts as an improvement
# A latent direction whose means vary by less than this share of the prior's is unused.
_UNUSED = 0.05


def train(
    windows: Windows, scaling: np.ndarray, latent: int, seed: int, warnings: list[str]
) -> tuple[Encoder, np.ndarray]:
    """The encoder, and the positions of the windows that were held out.

    `scaling` holds each channel's mean and standard deviation.
    """
    count, numbers = len(windows.table), windows.length * len(windows.channels)
    if count < FEWEST:
        raise InputError(
            f"There are {count} windows, and learning features takes at least {FEWEST}. Give more "
            "data, an --encoder that is trained already, or --method summary."
        )
    if count < ENOUGH:
        warnings.append(f"{count} windows are few to learn from. Compare with --method summary.")
    random = np.random.default_rng(seed)
    parts = split(count, min(MOST, _MOST_NUMBERS // numbers), random)
    seen, held = (transform((windows.take(rows) - scaling[0]) / scaling[1]) for rows in parts)
    inputs = np.asarray(seen.inputs)
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0).clip(0.1)
    seen, held = (one._replace(inputs=(one.inputs - centre) / spread) for one in (seen, held))
    start, steps = jax.random.split(jax.random.key(random.integers(2**31)))
    announce(f"Training on {len(parts[0]):,} windows, with {len(parts[1]):,} held out")
    network = untrained(centre, spread, windows.length, latent, start)
    network, bounds = optimise(network, seen, held, steps, _GAIN * numbers)

    best = int(np.nanargmax(bounds))
    if len(bounds) > _ROUNDS:
        warnings.append("The autoencoder was still improving when its training ran out of steps.")
    if best == 0:
        warnings.append("The autoencoder learned nothing that holds for the held-out windows.")
    announce(f"Kept step {best * _STEPS:,} of {(len(bounds) - 1) * _STEPS:,}")
    vigour = np.log(np.exp(inputs[..., 1:], dtype=float).sum(axis=(1, 2)))
    axes = feature_axes(np.asarray(latent_means(network, seen.inputs), float), vigour)
    record = {"windows": len(parts[0]), "held_out": len(parts[1]), "seed": int(seed)}
    record |= {"steps": best * _STEPS}
    curve = [round(bound, 2) for bound in bounds if np.isfinite(bound)]
    training = record | {"held_out_elbo": curve}
    return Encoder(windows.channels, windows.rate, scaling, network, axes, training), parts[1]


def split(count: int, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The indices of windows to train on and to hold out, about `most` at most in all.

    Neighbouring windows are correlated, so they are assigned in blocks.
    """
    block = np.arange(count) // np.clip(count // 50, 1, 20)
    held = random.permutation(block[-1] + 1)[block] < max(round(0.15 * (block[-1] + 1)), 2)
    seen, held = (np.flatnonzero(part) for part in (~held, held))
    share = min(most / count, 1)
    seen, held = (
        random.permutation(part)[: max(int(share * len(part)), 2)] for part in (seen, held)
    )
    return np.sort(seen), np.sort(held)


def optimise(
    network: Network, seen: Spectra, held: Spectra, key: Any, gain: float
) -> tuple[Network, list[float]]:
    """Train by Adam until the held-out ELBO stops improving by `gain` nats a window.

    Returns the best network, and the held-out ELBO per window at the start and after each round.
    """
    # Equation 11 of Dhir et al. (2017): a sampled likelihood and an analytic KL divergence.
    loss = TraceMeanField_ELBO()
    adam = optax.chain(optax.clip_by_global_norm(100.0 * _BATCH), optax.adam(2e-3))
    svi = SVI(vae, guide, adam, loss, network=network)
    first, judging, batches = jax.random.split(key, 3)

    @compiled
    def judge(state: Any, held: Spectra) -> Any:
        # The same draws every time, so that only the weights differ between rounds.
        lost = loss.loss(judging, svi.get_params(state), vae, guide, held, network)
        return -lost / np.shape(held.level)[0]

    @compiled
    def advance(state: Any, seen: Spectra, number: int) -> Any:
        def step(state: Any, rows: Any) -> tuple[Any, Any]:
            return svi.stable_update(state, jax.tree.map(lambda part: part[rows], seen))

        key, count = jax.random.fold_in(batches, number), np.shape(seen.level)[0]
        return jax.lax.scan(step, state, jax.random.randint(key, (_STEPS, _BATCH), 0, count))[0]

    seen, held = jax.device_put((seen, held))
    best = state = compiled(svi.init)(first, held)
    bounds, waited = [float(judge(state, held))], 0
    while waited < _PATIENCE and len(bounds) <= _ROUNDS:
        state = advance(state, seen, len(bounds))
        bound, record = float(judge(state, held)), np.nanmax(bounds)
        best = state if bound > record else best
        waited = 0 if bound > record + gain else waited + 1
        bounds.append(bound)
    found = svi.get_params(best)
    trained = {
        name: eqx.combine(found[f"{name}$params"], getattr(network, name))
        for name in ("encoder", "decoder")
    }
    return network._replace(**trained), bounds


def feature_axes(means: np.ndarray, vigour: np.ndarray) -> np.ndarray:
    """(latent, features) orthonormal directions along which the windows' latent `means` vary.

    The prior is unchanged by rotation, so any axes will do. The first direction follows `vigour`,
    each window's log total power, so that a fit numbers its states from the least active. The
    others are uncorrelated among themselves.
    """
    means = means - means.mean(axis=0)
    variance, axes = np.linalg.eigh(means.T @ means / len(means))
    axes = axes[:, variance >= min(_UNUSED, variance[-1])]
    slope = np.linalg.lstsq(means @ axes, vigour - vigour.mean())[0]
    turn = np.linalg.qr(np.c_[slope, np.eye(len(slope))])[0]
    first, rest = axes @ turn[:, :1] * (-1 if turn[:, 0] @ slope < 0 else 1), axes @ turn[:, 1:]
    rest = rest @ np.linalg.eigh((means @ rest).T @ (means @ rest))[1][:, ::-1]
    return np.c_[first, rest].astype(np.float32)
