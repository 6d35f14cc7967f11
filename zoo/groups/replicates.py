"""Posterior predictive checks: histograms of the data, and of replicates at the same times."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from movezoo.binding.inputs import time_unit
from movezoo.inference.execution.threads import in_background
from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.predictive import Drawn, draw_data
from movezoo.inference.programs.program import interpreted
from movezoo.inference.progress import announce
from movezoo.inference.target import Target
from movezoo.models.parts import midpoints, unobserved
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Tracks
from movezoo.models.parts.handlers import known
from movezoo.models.parts.places.selection import USED
from movezoo.results.runs import length_bins, runs

GROUP = "replicates"
STEPS, TURNS, BOUTS = "step length", "turning angle", "bout length"
REPLICATES = 39  # the data are then the most extreme of all with probability 1 in 20
ROWS, _FEW, _STRETCHES = 8192, 1024, 8
_BINS, _MOST_QUANTITIES, _SEQUENCES = 24, 12, 16


class Quantity(NamedTuple):
    name: str
    unit: str
    observed: np.ndarray  # (row,) NaN where there is none
    simulated: np.ndarray  # (replicate, row)


type Finish = Callable[[xr.Dataset, xr.Dataset | None], xr.Dataset]
"""A function from `observed_data` and any `decoded` to the group `replicates`, perhaps empty."""


def replicate(target: Target, draws: np.ndarray | None, seed: int) -> Finish:
    """Start simulating at the (draw, free) draws, and return a function that collects the result.

    The simulation runs in a thread, beside the decoder.
    """
    if draws is None or not target.rows or target.structure.simulated:
        return lambda *_: xr.Dataset()
    part = target.take(sample_rows(target.rows)) if target.local else target
    points = draws[np.linspace(0, len(draws) - 1, REPLICATES).astype(int)]
    pending = in_background(_simulate, part.with_cutoffs(Cutoffs()), points, seed)
    return partial(_histograms, target, pending)


def _histograms(
    target: Target, pending: Future, observed: xr.Dataset, decoded: xr.Dataset | None
) -> xr.Dataset:
    if error := pending.exception():  # a user's distribution need not implement `sample`
        announce(f"The model cannot be simulated ({error!r}), so it gets no predictive check")
        return xr.Dataset()
    (drawn, follows), rows = pending.result(), sample_rows(target.rows)
    part = target.take(rows)
    own, clock = slice(None) if target.local else rows, part.data.clock
    fixes, at_fixes = _at_fixes(part)

    found: list[Quantity] = []
    for name, simulated in drawn.observations.items():
        if name in (known.SITE, unobserved.SITE, USED):  # these measure nothing of the animal
            continue
        site = observed[name]
        if site.dims[:1] == ("observation",):
            held = _holding(part, site.values[rows]) if at_fixes is not part.data else fixes
            found += _by_row(site[rows[held]], simulated[:, own][:, held], at_fixes, follows[name])
        else:
            found += _columns(site, simulated)
    found.sort(key=lambda each: {STEPS: 0, TURNS: 1}.get(each.name, 2))
    tables = [_histogram(each) for each in found if np.isfinite(each.observed).any()]
    tables = tables[:_MOST_QUANTITIES]
    if decoded is not None and drawn.states is not None:
        sampled = decoded["sampled_states"].values[:_SEQUENCES, rows]
        tables += _bouts(
            sampled,
            1 + drawn.states[:, own] % target.structure.states,
            clock,
            time_unit(target.data),
        )
    if not tables:
        return xr.Dataset()
    return xr.concat(tables, "bin").assign_attrs(rows=int((rows >= 0)[fixes].sum()))


def _at_fixes(part: Target) -> tuple[Any, Any]:
    """The rows that hold fixes, and the data at those rows alone."""
    if (observed := unobserved.observed_rows(part.data)) is None:
        return slice(None), part.data
    minutes, burst = (np.cumsum(each)[observed] for each in part.data.clock)
    clock = Clock.of_fixes(minutes, burst)
    return observed, replace(part.data, clock=clock, xy=part.data.xy[observed])


def _holding(part: Target, values: np.ndarray) -> np.ndarray:
    """For each fix, the row that holds its observation."""
    numbers = np.arange(len(values))
    present = ~np.isnan(values).reshape(len(values), -1).all(axis=1)
    found = midpoints.at_fixes(part.data, np.where(present, numbers, np.nan))
    return np.where(np.isnan(found), midpoints.state_rows(part.data), found).astype(int)


def sample_rows(count: int) -> np.ndarray:
    """All the rows, padded with -1 to one of two lengths, or else evenly spaced stretches."""
    if count <= ROWS:
        return np.r_[np.arange(count), np.full((_FEW if count <= _FEW else ROWS) - count, -1)]
    length = ROWS // _STRETCHES
    firsts = np.linspace(0, count - length, _STRETCHES).astype(int)
    return (firsts[:, None] + np.arange(length)).ravel()


@interpreted
def _draw(target: Target, seed: Any, point: Any) -> Drawn:
    return draw_data(target, jax.random.key(seed), point)._replace(values={})


def _simulate(target: Target, points: np.ndarray, seed: int) -> tuple[Any, dict[str, bool]]:
    """The replicates, and whether each site's draws depend on the real fixes before them."""

    def draw(target: Target, index: int) -> Drawn:
        return _draw(target, seeds[index], points[index])

    rng, data = np.random.default_rng(seed), target.data
    seeds = rng.integers(2**62, size=len(points))
    each = [draw(target, index) for index in range(len(points))]
    again = each[0]
    if isinstance(data, Tracks):
        jolt = rng.normal(size=data.xy.shape) * ~data.clock.opens[:, None]
        again = draw(replace(target, data=replace(data, xy=data.xy + jolt)), 0)
    follows = {
        name: not np.allclose(value, again.observations[name], 0, 1e-6, equal_nan=True)
        for name, value in each[0].observations.items()
    }
    return jax.tree.map(lambda *x: np.stack(x), *each), follows


def _by_row(site: xr.DataArray, simulated: np.ndarray, data: Any, follows: bool) -> list[Quantity]:
    """The quantities to check: steps and turns if a site holds positions or moves, else values."""
    scored = xr.DataArray(data.clock.step > 0, dims="observation")
    if not isinstance(data, Tracks):
        return list(_columns(site.where(scored), simulated))

    def moves_of(positions: np.ndarray, before: np.ndarray) -> np.ndarray:
        return np.where(scored.values[:, None], positions - np.roll(before, 1, axis=-2), np.nan)

    moves = moves_of(data.xy, data.xy)
    real = {STEPS: ("m", _lengths(moves)), TURNS: ("rad", _turns(moves, moves))}
    if _same(site.values, data.xy):
        simulated = moves_of(simulated, data.xy if follows else simulated)
    elif not _same(site.values, moves):
        found = list(_columns(site.where(scored), simulated))
        for name, (unit, values) in real.items():
            found = [
                q._replace(name=name, unit=unit) if _same(q.observed, values) else q for q in found
            ]
        return found
    made = _lengths(simulated), _turns(simulated, moves if follows else simulated)
    return [Quantity(name, *real[name], each) for name, each in zip(real, made, strict=True)]


def _lengths(moves: np.ndarray) -> np.ndarray:
    return np.linalg.norm(moves, axis=-1)


def _turns(moves: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Anticlockwise turns from the previous row of `before` to `moves`, or NaN at length 0."""
    turn = (moves @ [1, 1j]) * np.roll(before @ [1, -1j], 1, axis=-1)
    return np.where(turn == 0, np.nan, np.angle(turn))


def _same(values: np.ndarray, expected: np.ndarray) -> bool:
    if values.shape != expected.shape or not (both := np.isfinite(values + expected)).any():
        return False
    return bool(np.isclose(values[both], expected[both]).mean() > 0.9)


def _columns(site: xr.DataArray, simulated: np.ndarray) -> Iterator[Quantity]:
    site = site[:ROWS] if site.ndim else site.expand_dims("row")
    simulated = simulated[:, :ROWS] if simulated.ndim > 1 else simulated[:, None]
    for index in np.ndindex(site.shape[1:]):
        column = site[:, *index]
        labels = [str(column[dim].item()) for dim in site.dims[1:]]
        name = " ".join(labels if site.dims[1:] == ("column",) else [str(site.name), *labels])
        yield Quantity(name, "", column.values.astype(float), simulated[:, :, *index].astype(float))


def _histogram(quantity: Quantity) -> xr.Dataset:
    """Counts over the rows where the data have a value."""
    present = np.isfinite(quantity.observed)
    observed, simulated = quantity.observed[present], quantity.simulated[:, present]
    edges, scale = _edges(quantity.name, observed, simulated[np.isfinite(simulated)])
    counts = [_counts(each, edges) for each in simulated]
    return _bins(quantity.name, 0, quantity.unit, scale, edges, _counts(observed, edges), counts)


def _edges(name: str, observed: np.ndarray, simulated: np.ndarray) -> tuple[np.ndarray, str]:
    if name == TURNS:
        return np.linspace(-np.pi, np.pi, _BINS + 2), "linear"  # one bin is centred on no turn
    both = [each for each in (observed, simulated) if each.size]
    whole = all((each == each.round()).all() for each in both)
    median, top = np.quantile(observed, [0.5, 0.99])
    skewed = not whole and min(map(np.min, both)) >= 0 and top > 5 * median
    if logs := (name == STEPS or skewed) and observed.any():
        both = [np.log(each[each > 0]) for each in both if (each > 0).any()]
    ends = np.array([np.quantile(each, [0.002, 0.998]) for each in both])
    low, high = ends.min(), ends.max()
    if whole and not logs:
        width = (high - low + 1) // _BINS + 1
        return np.arange(np.floor(low) - 0.5, high + width + 0.5, width), "linear"
    edges = np.histogram_bin_edges([low, high], _BINS)
    return (np.exp(edges), "log") if logs else (edges, "linear")


def _counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The end bins take all that lies beyond them."""
    return np.histogram(values[~np.isnan(values)].clip(edges[0], edges[-1]), edges)[0]


def _bouts(sampled: np.ndarray, simulated: np.ndarray, clock: Clock, unit: str) -> list[xr.Dataset]:
    """Dwell time histograms of state sequences sampled given the data, and simulated without them.

    If the model is right, the two have the same distribution. The most probable sequence would not,
    since it drops short bouts that are uncertain. Only uncensored bouts count, and the same gaps
    censor both kinds.
    """
    step, burst = clock.step, np.cumsum(clock.opens)
    source = np.arange(len(step)) + (step == 0)  # a first fix has the state of the step after it
    found = [runs(each.take(source, mode="clip"), step, burst) for each in (*sampled, *simulated)]
    whole = [
        (t["state"].to_numpy() * t["whole"].to_numpy(), t["minutes"].to_numpy()) for t in found
    ]
    tables = []
    for state in range(1, max(states.max(initial=0) for states, _ in whole) + 1):
        lengths = [minutes[states == state] for states, minutes in whole]
        edges = length_bins(clock.interval(), max(each.max(initial=0) for each in lengths))
        real, made = np.split(np.array([_counts(each, edges) for each in lengths]), [len(sampled)])
        tables.append(_bins(BOUTS, state, unit, "log", edges, real.mean(axis=0), made))
    return tables


def _bins(
    name: str, state: int, unit: str, scale: str, edges: np.ndarray, observed: Any, simulated: Any
) -> xr.Dataset:
    labels = {"quantity": name, "state": state, "unit": unit, "scale": scale}
    columns = {key: np.full(len(observed), value) for key, value in labels.items()}
    columns |= {"from": edges[:-1], "to": edges[1:], "observed": observed.astype(float)}
    dataset = xr.Dataset({key: ("bin", value) for key, value in columns.items()})
    return dataset.assign(simulated=(("replicate", "bin"), np.array(simulated, np.int32)))
