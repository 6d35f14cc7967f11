"""A fit that is saved without locations must not say where the animals were."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from small_data import simulated
from synthetic_fit import fit_of, synthetic_fit

import movezoo
from movezoo.results.privacy import without_locations

ROWS = 40


def dives(*names, scale=1e-4, centre=(-4.96, 36.82)):
    rng = np.random.default_rng(0)
    places = np.add(centre, scale * rng.normal(size=(ROWS, 2)).cumsum(axis=0))
    return pd.DataFrame(places, columns=names).assign(depth=rng.gamma(4, 10, ROWS))


@pytest.mark.parametrize(
    "table",
    [
        dives("lon", "lat"),
        dives("Longitude (deg)", "Latitude (deg)"),
        dives("location.long", "location.lat"),
        dives("diveStartLong", "diveStartLat"),
        dives("GPS_LONGITUDE_WGS84", "GPS_LATITUDE_WGS84"),
        dives("UTM_E_30N", "UTM_N_30N", scale=10, centre=(3e5, 4e6)),
        dives("X", "Y"),
        dives("x", "y").rename(columns={"depth": "z"}),
        dives("x", "y", scale=30, centre=(3e5, 4e6)).rename(columns={"depth": "z"}),
    ],
    ids=lambda table: ",".join(table),
)
def test_coordinates_are_values_only_if_asked_for_and_are_then_not_shared(table):
    assert movezoo.read_series(table).columns == (table.columns[2],)
    for asked in (list(table), [table.columns[1]]):
        if asked == ["diveStartLat"]:
            continue  # alone, it could as well be a lateral acceleration
        with pytest.raises(movezoo.InputError, match="cannot be saved without locations"):
            without_locations(fit_of(movezoo.read_series(table, columns=asked), None, 0))


@pytest.mark.parametrize("names", [("x", "y", "z"), ("acc_lat", "latency"), ("long_dives", "n")])
def test_other_columns_are_not_taken_for_coordinates(names):
    fit = synthetic_fit(columns=names)
    assert without_locations(fit).summary["data"]["columns"]["values"] == list(names)


@pytest.mark.parametrize(
    "options",
    [{"streams": "depth:gamma,lat:normal"}, {"pool_by": "Easting"}, {"mu": "~ start_latitude"}],
)
def test_no_setting_may_use_a_coordinate(options):
    with pytest.raises(movezoo.InputError, match="cannot be saved without locations"):
        without_locations(synthetic_fit(options=options))


def test_the_command_refuses_before_it_reads(cli):
    status, said = cli("fit gaussian-hsmm absent.csv --columns depth,lat --no-locations --out a")
    assert status == 2 and "uses the coordinate 'lat'" in said


def traces(folder, *secrets):
    """The files, and the variables of fit.nc, that hold these words or nearly these numbers."""
    words = [each for each in secrets if isinstance(each, str)]
    numbers = np.array([each for each in secrets if not isinstance(each, str)])
    tree, found = xr.load_datatree(folder / "fit.nc"), []
    texts = {p.name: p.read_text("utf-8") for p in folder.iterdir() if p.name != "fit.nc"}
    texts["report.html"] = re.sub(
        r"data:[^\"']+|<svg.*?</svg>", "", texts["report.html"], flags=re.S
    )
    texts |= {node.path: json.dumps(node.attrs, default=str) for node in tree.subtree}
    arrays = {
        name: np.array(re.findall(r"(?<![\w.])\d+\.?\d*(?!\w)", text), float)
        for name, text in texts.items()
    }
    for node in tree.subtree:
        for name, variable in node.variables.items():
            if variable.dtype.kind == "f":
                arrays[f"{node.path}/{name}"] = variable.values.ravel()
            elif variable.dtype.kind in "OUT":
                texts[f"{node.path}/{name}"] = " ".join(map(str, variable.values.ravel()))
    found += [name for name, text in texts.items() if any(word in text for word in words)]
    return found + [k for k, x in arrays.items() if (abs(x[:, None] / numbers - 1) < 0.002).any()]


@pytest.mark.slow
@pytest.mark.xdist_group("hsmm-iou")
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("hsmm-iou", {}),
        *(
            pytest.param(*each, marks=pytest.mark.full)
            for each in [
                ("cthmm", {"switching": "~ sun_elevation", "predictive": 4}),
                ("hsmm-iou", {"errors": "heavy"}),
                ("step-angle-hmm", {}),
                ("order-hsmm", {}),
                ("gaussian-hsmm", {}),
                ("sticky-hdp-hmm", {"draws": 20}),
            ]
        ),
    ],
)
def test_no_file_holds_the_place(model, settings, tmp_path, brief_checks):
    table = simulated("hsmm-iou").drop(columns="state")
    table["depth"] = np.random.default_rng(0).gamma(4, 10, len(table))
    east, north = 8_765_432.0, 7_654_321.0  # too large to be met by chance
    table = table.assign(x=table["x"] - table["x"].mean() + east)
    table = table.assign(y=table["y"] - table["y"].mean() + north)
    grid = "+proj=tmerc +lat_0=47.25 +lon_0=12.75 +x_0=8765000 +y_0=7654000"
    series = model in ("gaussian-hsmm", "sticky-hdp-hmm")
    data = movezoo.read_series(table) if series else movezoo.read_tracks(table, crs=grid)
    fit = movezoo.fit(model, data, progress=False, **settings)
    secrets = east, north, "lat_0", "lon_0", "tmerc"
    fit.save(tmp_path / "shared", locations=False)
    assert traces(tmp_path / "shared", *secrets) == []
    if model == "hsmm-iou" and not settings:
        fit.save(tmp_path / "own")
        assert {"states.csv", "summary.json"} <= set(traces(tmp_path / "own", *secrets))
