"""Predictive checks pass the model that made the data, in NumPy, and fail another."""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from synthetic_fit import fit_of

from movezoo import InputError, MarkovChain, Switching, plots, read_series, read_tracks
from movezoo.groups import replicates
from movezoo.inference.target import Target
from movezoo.models.parts.emissions.steps import steps_and_angles
from movezoo.results.export import without_locations

pytestmark = pytest.mark.usefixtures("x64", "quick_compiling")

ROWS, SIZES, LEAVE = 3000, np.array([2.0, 30.0]), 0.1


def checked(model, data, site, values, point, states=None, local=False):
    """A fit with replicates at `point`, whose one sampled sequence is `states`."""
    fit = fit_of(data, states, 0 if states is None else 2)
    decoded = None if states is None else fit.tree["decoded"].to_dataset()
    observed = xr.Dataset({site: (("observation", "axis")[: values.ndim], values)})
    target = Target(model, data, local=local)
    fit.tree["replicates"] = replicates.replicate(target, np.array([point]), 0)(observed, decoded)
    return fit


def inside(figure, by="quantity"):
    table = figure.table
    return table["observed"].between(table["lower"], table["upper"]).groupby(table[by]).mean()


def tracks_at(xy):
    time = pd.Timestamp("2024-05-01") + pd.to_timedelta(5 * np.arange(len(xy)), "min")
    table = pd.DataFrame({"id": np.arange(len(xy)) // 1000, "time": time})
    return read_tracks(table.assign(x=5e5 + xy[:, 0], y=4e6 + xy[:, 1]))


def walk(tracks):
    """Each fix is drawn about the real one before it."""
    size, leave = (numpyro.sample(name, dist.LogNormal()) for name in ("size", "leave"))
    chain = MarkovChain(leave + (1 - 2 * leave) * jnp.eye(2), tracks.clock)
    z, before = numpyro.sample("states", chain), jnp.roll(tracks.xy, 1, axis=0)[:, None]
    emission = dist.Normal(before, size * SIZES[:, None]).to_event(1)
    numpyro.sample("position", Switching(z, emission, tracks.clock), obs=tracks.xy)


def test_steps_turns_and_bouts_of_a_model_that_follows_the_fixes(monkeypatch):
    monkeypatch.setattr(replicates, "ROWS", 2048)
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(ROWS) < LEAVE) % 2
    data = tracks_at(np.cumsum(SIZES[states, None] * rng.normal(size=(ROWS, 2)), axis=0))

    def fit(size, leave):
        point = np.log([size, leave])
        return without_locations(checked(walk, data, "position", data.xy, point, 1 + states, True))

    right, wrong = fit(1, LEAVE), fit(2, 3 * LEAVE)
    assert inside(plots.simulated_data(right)).min() > 0.8
    assert inside(plots.simulated_bouts(right), "state").min() > 0.8
    assert inside(plots.simulated_data(wrong))["step length"] < 0.5
    assert inside(plots.simulated_bouts(wrong), "state").max() < 0.6
    # Eight stretches and two changes of animal within them each lose a step.
    steps = plots.simulated_data(right).table.query("quantity == 'step length'")
    assert steps["observed"].sum() == pytest.approx(steps["simulated"].sum()) == 2048 - 8 - 2


def test_the_histograms_of_a_model_with_no_states_are_those_of_plain_geometry():
    def home(tracks):
        size = numpyro.sample("size", dist.LogNormal())
        numpyro.sample("position", dist.Normal(tracks.xy[0] * 0, size), obs=tracks.xy)

    xy = np.random.default_rng(0).normal(0, 50, (900, 2))
    xy[5] = xy[4]
    data = tracks_at(xy)
    figure = plots.simulated_data(checked(home, data, "position", data.xy, [np.log(50)]))
    assert inside(figure).min() > 0.8
    moves = np.diff(xy, axis=0)
    headings = [math.atan2(y, x) if x or y else math.nan for x, y in moves]
    turns = [math.remainder(turn, math.tau) for turn in np.diff(headings) if not math.isnan(turn)]
    for name, values in {"step length": np.hypot(*moves.T), "turning angle": turns}.items():
        own = figure.table[figure.table["quantity"] == name]
        edges = np.r_[-np.inf, own["to"][:-1], np.inf]
        assert own["observed"].tolist() == np.histogram(values, edges)[0].tolist()


def test_whole_numbers_get_a_bin_each_and_missing_values_are_not_simulated():
    def die(series):
        value = jnp.nan_to_num(series.values[:, 0]).astype(int)
        numpyro.sample("face", dist.Categorical(jnp.full(3, 1 / 3)), obs=value)

    values = np.tile([0, 1, 2, 2.0], 50)
    data = read_series(pd.DataFrame({"v": values}))
    data = replace(data, values=np.where(values == 1, np.nan, values)[:, None])
    fit = checked(die, data, "face", data.values[:, 0], [])
    table = plots.simulated_data(fit).table
    assert table[["from", "observed"]].to_numpy().tolist() == [[-0.5, 50], [0.5, 0], [1.5, 100]]
    np.testing.assert_allclose(table["simulated"], 50, atol=3)
    with pytest.raises(InputError, match="no whole bouts"):
        plots.simulated_bouts(fit)


def test_a_site_that_holds_the_steps_or_the_turns_is_known_by_its_values():
    data = tracks_at(np.random.default_rng(0).normal(0, 50, (40, 2)))
    for name, values in zip(("step length", "turning angle"), steps_and_angles(data), strict=True):
        site = xr.DataArray(values, dims="observation", name="any")
        assert replicates._by_row(site, values[None], data, False)[0].name == name
        assert replicates._by_row(site / 2, values[None], data, False)[0].name == "any"


def test_a_model_that_cannot_be_simulated_is_still_fitted():
    class Scored(dist.Normal):
        sample = dist.Distribution.sample

    def model(series):
        numpyro.sample("v", Scored(), obs=series.values[:, 0])

    data = read_series(pd.DataFrame({"v": np.arange(20.0)}))
    observed = xr.Dataset({"v": ("observation", data.values[:, 0])})
    assert not replicates.replicate(Target(model, data), np.zeros((1, 0)), 0)(observed, None)
