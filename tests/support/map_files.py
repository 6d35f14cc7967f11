"""Rasters and vector layers for tests, and animals that choose their steps on them."""

import warnings

import geopandas
import numpy as np
import pandas as pd
import rasterio
from scipy import ndimage

CELL, SIDE, CORNER = 20.0, 1200, (500_000.0, 4_024_000.0)


def write_raster(path, bands, corner, cell, crs=None, driver="GTiff", **options):
    layout = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    place = {"crs": crs, "transform": rasterio.Affine(cell, 0, corner[0], 0, -cell, corner[1])}
    with rasterio.open(path, "w", driver, dtype=bands.dtype, **layout, **place, **options) as file:
        file.write(bands)


def write_layer(path, shapes, crs, layer=None, **fields):
    with warnings.catch_warnings(action="ignore"):  # that there is no CRS
        geopandas.GeoDataFrame(fields, geometry=shapes, crs=crs).to_file(path, layer=layer)


def habitat(path):
    """Write, and return, two smooth random fields with a standard deviation of 1."""
    noise = np.random.default_rng(0).normal(size=(2, SIDE, SIDE))
    fields = ndimage.gaussian_filter(noise, 4, axes=(1, 2))
    fields = (fields / fields.std()).astype("float32")
    write_raster(path, fields, CORNER, CELL)
    return fields


def look_up(fields, places):
    """(..., band) at complex places."""
    row, column = (CORNER[1] - places.imag) // CELL, (places.real - CORNER[0]) // CELL
    return np.moveaxis(fields[:, row.astype(int), column.astype(int)], 0, -1)


def selecting(fields, selection, step_mean, animals, fixes, seed):
    """Each step is picked by its habitat from 1,000 gamma steps of shape 2 with von Mises turns."""
    rng, each = np.random.default_rng(seed), np.arange(animals)
    middle = complex(*CORNER) + CELL * SIDE * (0.5 - 0.5j)
    places = [middle + 1500 * rng.normal(size=(animals, 2)) @ [1, 1j]]
    heading, states = rng.uniform(0, 7, animals), [rng.integers(len(step_mean), size=animals)]
    for _ in range(fixes - 1):
        states.append((states[-1] + (rng.random(animals) < 0.06)) % len(step_mean))
        length = rng.gamma(2, np.array(step_mean)[states[-1], None] / 2, (animals, 1000))
        turned = heading[:, None] + rng.vonmises(0, 0.7, length.shape)
        ends = places[-1][:, None] + length * np.exp(1j * turned)
        weight = np.einsum("apt,at->ap", look_up(fields, ends), np.array(selection)[states[-1]])
        picked = (weight + rng.gumbel(size=weight.shape)).argmax(axis=1)
        places.append(ends[each, picked])
        heading = turned[each, picked]
    place = np.transpose(places).ravel()
    time = np.tile(pd.date_range("2024-05-01", periods=fixes, freq="1h"), animals)
    columns = {"id": np.repeat([f"a{k:02}" for k in each], fixes), "time": time}
    state = 1 + np.transpose(states).ravel()
    return pd.DataFrame(columns | {"x": place.real, "y": place.imag, "state": state})
