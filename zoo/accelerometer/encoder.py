"""A trained autoencoder: windows to features and back, and its file, which is plain JSON."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from scipy import fft

from movezoo.accelerometer.cutting import FEWEST_SAMPLES, MOST_NUMBERS
from movezoo.models.parts.errors import InputError
from movezoo.models.vae import FLOOR, Network, Spectra

MARK = b'{"movezoo_encoder": '
MOST_LATENT = 64
_FORMAT, _BANDS, _WIDTH, _DEPTH, _MOST_BYTES = 1, 16, 64, 2, 100_000_000


def bands(length: int) -> np.ndarray:
    """The band index of each non-zero frequency in the cosine transform of `length` samples.

    The bands are narrowest at low frequencies, where stride rates lie.
    """
    edges = 2 * np.unique(np.round(np.linspace(0, 1, _BANDS + 1)[:-1] ** 1.6 * ((length - 1) // 2)))
    edges = edges[edges <= length - 3]
    return np.searchsorted(edges, np.arange(length - 1), "right") - 1


def transform(windows: np.ndarray) -> Spectra:
    """The discrete cosine transform of scaled (windows, samples, channels).

    The result's `inputs` hold each channel's mean and log band powers, not yet standardised.
    """
    cosines = fft.dct(windows.transpose(0, 2, 1), norm="ortho")
    level, waves = cosines[..., :1] / windows.shape[1] ** 0.5, cosines[..., 1:]
    _, first, count = np.unique(bands(windows.shape[1]), return_index=True, return_counts=True)
    power = np.add.reduceat(np.square(waves, dtype=float), first, axis=-1) / count
    inputs = np.concatenate([level, np.log(power + FLOOR**2)], axis=-1, dtype=np.float32)
    return Spectra(level[..., 0], waves, inputs)


def untrained(
    centre: np.ndarray, spread: np.ndarray, length: int, latent: int, key: Any
) -> Network:
    """A network with random weights, for windows of `length` samples and `latent` dimensions."""
    first, second = jax.random.split(key)
    encoder = eqx.nn.MLP(centre.size, 2 * latent, _WIDTH, _DEPTH, jax.nn.silu, key=first)
    decoder = eqx.nn.MLP(latent, centre.size, _WIDTH, _DEPTH, jax.nn.silu, key=second)
    return Network(encoder, decoder, bands(length), centre, spread)


@eqx.filter_jit
def latent_means(network: Network, inputs: Any) -> Any:
    return network.posterior(inputs).loc


@dataclass(frozen=True)
class Encoder:
    """Turns windows of `channels` at `rate` Hz into features.

    Attributes:
        scaling: (2, channels) the mean and standard deviation of the samples that trained it.
        axes: (latent, features) the directions of the latent space that are the features.
        training: how the training went, as plain JSON values.
    """

    channels: list[str]
    rate: float
    scaling: np.ndarray
    network: Network
    axes: np.ndarray
    training: dict[str, Any]

    @property
    def length(self) -> int:
        return len(self.network.band) + 1

    def inputs(self, windows: np.ndarray) -> np.ndarray:
        """The network's standardised inputs for raw (windows, samples, channels)."""
        inputs = transform((windows - self.scaling[0]) / self.scaling[1]).inputs
        return (np.asarray(inputs) - self.network.centre) / self.network.spread

    def encode(self, inputs: np.ndarray) -> pd.DataFrame:
        """The mean of q(z | y) along each of the `axes`."""
        values = np.asarray(latent_means(self.network, inputs)) @ self.axes
        return pd.DataFrame(values).rename(columns=lambda index: f"z{index + 1}")

    def reconstruct(self, windows: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
        """The decoder's mean, its standard deviation and one draw, each shaped as `windows`."""
        z = latent_means(self.network, self.inputs(windows))
        level, noise = eqx.filter_jit(_emitted)(self.network, z)
        level, noise = np.asarray(level)[..., None], np.asarray(noise)
        waves = noise * np.random.default_rng(seed).standard_normal(noise.shape)
        draw = level + fft.idct(np.insert(waves, 0, 0, axis=-1), norm="ortho")
        sd = np.sqrt((noise**2).sum(axis=-1, keepdims=True) / self.length)
        mean, sd, draw = (x.transpose(0, 2, 1) for x in np.broadcast_arrays(level, sd, draw))
        centre, scale = self.scaling
        return centre + scale * mean, scale * sd, centre + scale * draw

    def to_json(self) -> bytes:
        network = self.network
        arrays = {"scaling": self.scaling, "centre": network.centre, "spread": network.spread}
        layers = jax.tree.leaves(eqx.filter(network[:2], eqx.is_array))
        content = {"movezoo_encoder": _FORMAT, "channels": self.channels, "rate": self.rate}
        content |= {"samples": self.length, "training": self.training, "axes": self.axes.tolist()}
        content |= {name: values.tolist() for name, values in arrays.items()}
        content |= {"weights": [layer.tolist() for layer in layers]}
        return json.dumps(content, allow_nan=False).encode() + b"\n"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `to_json` wrote. Nothing in the file is run."""
        mend = "Give --encoder the .encoder.json file that 'movezoo features' wrote."
        try:
            with Path(path).expanduser().open("rb") as file:
                content = json.loads(file.read(_MOST_BYTES))
            version = content["movezoo_encoder"]
            if version == _FORMAT:
                return cls._of(content)
        except OSError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}). {mend}") from None
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise InputError(f"{path} is not an encoder, or is damaged. {mend}") from None
        raise InputError(f"{path} has format {version!r:.20}, which needs a newer movezoo.")

    @classmethod
    def _of(cls, content: dict[str, Any]) -> Self:
        def array(values: Any, *shape: int) -> np.ndarray:
            found = np.array(values, np.float32)
            if found.shape != shape or not found.size or not np.isfinite(found).all():
                raise ValueError
            return found

        channels, length = [*map(str, content["channels"])], int(content["samples"])
        rate, latent = float(content["rate"]), len(content["axes"])
        sized = FEWEST_SAMPLES <= length <= MOST_NUMBERS and latent <= MOST_LATENT
        if not (sized and 0 < rate < np.inf):
            raise ValueError
        shape = len(channels), bands(length)[-1] + 2
        centre, spread = (array(content[name], *shape) for name in ("centre", "spread"))
        scaling = array(content["scaling"], 2, len(channels))
        axes = array(content["axes"], latent, len(content["axes"][0]))
        if min(spread.min(), scaling[1].min()) <= 0:
            raise ValueError
        blank = eqx.filter_eval_shape(
            lambda: untrained(centre, spread, length, latent, jax.random.key(0))[:2]
        )
        leaves, tree = jax.tree.flatten(blank)
        slots = [at for at, leaf in enumerate(leaves) if isinstance(leaf, jax.ShapeDtypeStruct)]
        for at, values in zip(slots, content["weights"], strict=True):
            leaves[at] = array(values, *leaves[at].shape)
        encoder, decoder = jax.tree.unflatten(tree, leaves)
        network = Network(encoder, decoder, bands(length), centre, spread)
        return cls(channels, rate, scaling, network, axes, dict(content["training"]))


def _emitted(network: Network, z: Any) -> tuple[Any, Any]:
    level, waves = network.emission(z)
    return level.loc, waves.scale
