"""Fits that released versions stored. Those in `stored/` are of simulated data, in format 1."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from small_data import counts

import movezoo

STORED = Path(__file__).parents[1] / "stored"
# Each file's model, its first parameter, its rows, and a figure of its own.
KINDS = {
    "format_1": (None, "tau", 120, "tracks"),
    "format_1_pooled": ("gaussian-hsmm", "mu", 240, "individuals"),
    "format_1_idhmm": ("idhmm", "mu", 160, "state_count"),
    "format_1_spp_fpe": ("spp-fpe", "alpha", 120, "dynamics"),
    "format_1_own_model": ("counts", "rate", 160, "series"),
    "format_1_no_locations": ("hsmm-iou", "tau", 160, "timeline"),
}


def assert_saves_again(fit, folder):
    fit.save(folder)
    again = movezoo.load(folder)
    assert again.tree.identical(fit.tree) and again.states.equals(fit.states)
    assert (folder / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("path", sorted(STORED.glob("*.nc")), ids=lambda path: path.stem)
def test_it_opens_whole_and_saves_again(path, tmp_path):
    fit, (model, first, rows, figure) = movezoo.load(path), KINDS[path.stem]
    with xr.open_datatree(path, engine="h5netcdf") as raw:
        assert {k: set(g) for k, g in raw.items()} == {k: set(g) for k, g in fit.tree.items()}
    assert model in (None, fit.summary["model"]) and fit.parameters["parameter"][0] == first
    assert len(fit.states) == fit.summary["observations"] == rows
    assert getattr(movezoo.plots, figure)(fit).axes
    assert_saves_again(fit, tmp_path / "again")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pooled", "idhmm", "own_model"])
def test_it_decodes_its_own_data_as_it_did(kind):
    fit = movezoo.load(STORED / f"format_1_{kind}.nc")
    data = fit.states[["id", "time", *fit.summary["data"]["columns"]["values"]]]
    again = movezoo.decode(fit, data, model=counts if kind == "own_model" else None)
    assert (again.states["state"] == fit.states["state"]).mean() > (
        0.98 if kind == "idhmm" else 0.999
    )
    assert again.summary["log_likelihood"] == pytest.approx(fit.summary["log_likelihood"], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "formulas"),
    [
        ("sheep", "awkward/sheep_base.csv", None),
        ("elk", "tracks/elk.csv", {"switching": "~ dist_water"}),
    ],
)
def test_released_fits_of_real_animals(name, file, formulas, real_data, tmp_path):
    (folder,) = (real_data / "released").glob(f"*{name}*")
    fit = movezoo.load(folder)
    assert_saves_again(fit, tmp_path / "again")
    again = movezoo.decode(fit, real_data / file, formulas=formulas)
    np.testing.assert_allclose(again.states["p_1"], fit.states["p_1"], atol=2e-3)  # cut-offs
    if name == "sheep":
        path = movezoo.predict(fit).merge(fit.states, on=["id", "time"])
        assert len(path) == len(fit.states) and (abs(path["lat_x"] - path["lat_y"]) < 0.002).all()
