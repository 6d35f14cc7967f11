"""Each animal's own range: the scales for its priors, and the process that its parameters give."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpyro.distributions import LogNormal

from movezoo.models.parts.data import Data, Derived, Tracks
from movezoo.models.parts.derived import derive
from movezoo.models.parts.emissions.fix_quality import is_argos
from movezoo.models.parts.emissions.location_error import location_error
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.places.attraction import AttractedOU

RESIDENTS = "residents"
MOST_ANIMALS = 40


class Residents(NamedTuple):
    """The animals in a data set. Arrays are (animal,) unless they say otherwise."""

    ids: tuple[str, ...]
    of_row: Any  # (row,) each row's animal
    mean: Any  # (animal, 2) of its fixes, from which its centre is measured
    spread: Any  # the standard deviation of its fixes on one axis, in metres
    crossing_time: Any  # roughly, in minutes
    minutes: Any  # tracked, without gaps


def residents(tracks: Tracks) -> Residents:
    made = derive(tracks, RESIDENTS, _measured)
    return Residents(made.labels, made.rows, *made.constants)


def _measured(tracks: Data, memory: dict[str, Any] | None) -> Derived:
    assert isinstance(tracks, Tracks)
    (animal, ids), (step, opens) = pd.factorize(tracks.table["id"]), tracks.clock
    if len(ids) > MOST_ANIMALS:
        raise InputError(
            f"Each animal has its own range, and one fit takes at most {MOST_ANIMALS}, not "
            f"{len(ids):,}. Fit them in groups."
        )
    places = pd.DataFrame(tracks.xy).groupby(animal)
    mean, minutes = places.mean().to_numpy(), np.bincount(animal, step)
    spread = np.sqrt(places.var(ddof=0).mean(axis=1).to_numpy())
    spread = np.where(spread > 0, spread, tracks.scales.distance)
    squares = np.bincount(animal, ~opens * np.square(places.diff().fillna(0)).sum(axis=1))
    crossing = np.divide(4 * spread**2 * minutes, squares, 0 * minutes, where=squares > 0)
    crossing = np.maximum(crossing, tracks.scales.interval)
    found = {"ids": [*map(str, ids)], "spread": spread.tolist()}
    if memory and not (memory["ids"] == found["ids"] and np.allclose(memory["spread"], spread)):
        raise InputError("A home range belongs to the fixes that it was fitted to. Fit these anew.")
    return Derived(animal, (mean, spread, crossing, minutes), tuple(map(str, ids)), found)


def _usual_errors(tracks: Data, _: Any) -> Derived:
    """Heavy only for Argos. On other fixes, heavy tails would take real outings for errors."""
    return Derived(None, labels="heavy" if is_argos(tracks.table).mean() > 0.1 else "normal")


def ranging(
    tracks: Tracks,
    area: Array,
    crossing_time: Array,
    tau: Array,
    centre: tuple[Array, Array],
    stretch: tuple[Array, Array],
    errors: str,
    error_by: str,
) -> AttractedOU:
    """Sample the location error, and give each row the process of its own animal.

    The first three parameters are (state, animal), and the pairs are (animal,) for all states.
    Under covariates, any of them has a further first axis of rows.
    """
    animals, rows = residents(tracks), jnp.arange(len(tracks.xy))

    def by_row(value: Array) -> Array:
        value = jnp.reshape(value, (1,) * (3 - jnp.ndim(value)) + jnp.shape(value))
        return value[rows % len(value), :, animals.of_row]

    if errors == "auto":
        errors = derive(tracks, "errors", _usual_errors).labels
    prior = LogNormal(jnp.log(tracks.scales.distance / 5), 3.0)
    error, _ = location_error(tracks, prior, errors, error_by)
    crossings = animals.minutes / crossing_time.reshape(-1, len(animals.ids)).min(axis=0)
    return AttractedOU(
        by_row(tau),
        by_row(crossing_time),
        by_row(area),
        centre=jnp.asarray(animals.mean)[animals.of_row] + jnp.hstack([*map(by_row, centre)]),
        stretch=jnp.hstack([*map(by_row, stretch)]),
        positions=tracks.xy,
        crossings=dict(zip(animals.ids, crossings, strict=True)),
        rounding=tracks.scales.rounding,
        **error,
    )
