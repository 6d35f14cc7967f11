"""`read_tracks`: read animals' positions over time."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from movezoo.maps.columns import add_columns
from movezoo.models.parts.clock import Clock
from movezoo.models.parts.data import Tracks, TrackScales
from movezoo.models.parts.errors import InputError
from movezoo.reading.bursts import drop_repeats, finish, order
from movezoo.reading.gathering import gather
from movezoo.reading.options import Source, TrackOptions, kept, open_account
from movezoo.reading.positions.coordinates import is_degrees, read_positions, settle_system
from movezoo.reading.positions.ground import locate
from movezoo.reading.positions.precision import deviations_in_metres, imprecision
from movezoo.reading.positions.projection import TOLERANCE, in_local_metres, project
from movezoo.reading.screening.checks import screen
from movezoo.reading.side_tables.joins import join
from movezoo.reading.trimming import trim


def read_tracks(source: Source, **options: Unpack[TrackOptions]) -> Tracks:
    """Read the fixes of one or more animals.

    Args:
        source: a file, a folder, a DataFrame or GeoDataFrame, or a list of them.
        options: those of `movezoo tracks`, with underscores: `id`, `time`, `x`, `y`, `crs`,
            `timezone`, `date_format`, `time_unit`, `encoding`, `from_`, `to`, `deployments`,
            `animals`, `weather`, `features`, `max_speed` (km/h), `max_hdop`, `max_gap` (minutes),
            `burst`, `group`, `exclude`, `keep`, `trips`, `raster` and `layer`.

    Returns:
        The usable fixes in metres. Its `record` lists assumptions, dropped rows and warnings.

    Raises:
        InputError: if the input is damaged or ambiguous, or has no usable fix.
    """
    return tracks_from(source, options, regular=False)


def tracks_from(source: Source, options: Mapping[str, Any], regular: bool) -> Tracks:
    """`read_tracks`, except that with `regular` the fixes may lack times and be evenly spaced."""
    account = open_account(options, TrackOptions, "tracks")
    rows = gather(source, account, lambda sheet: read_positions(sheet, account, regular))
    trim(rows)
    if "max_hdop" in account.options:
        if "hdop" not in rows.table:
            raise InputError("--max-hdop needs a column of numbers named HDOP. Name it so.")
        rows.drop(rows.table["hdop"] > account.options["max_hdop"], "high_hdop")
    order(rows)
    system = settle_system(rows)
    drop_repeats(rows, imprecision)

    def coordinates() -> tuple[np.ndarray, np.ndarray]:
        return rows.table["x"].to_numpy(), rows.table["y"].to_numpy()

    ground = screen(rows, locate(*coordinates(), system))
    plane = project(*coordinates(), system, ground)
    if plane.distortion > TOLERANCE and "flat-map" not in kept(account.options):
        plane = in_local_metres(plane, ground, rows.animal)
        account.notes.append(
            f"One flat map would be up to {plane.distortion:.1%} off over so wide an area, so "
            "each step has its true length on the ground."
        )
    deviations_in_metres(rows.table, plane.xy, system, rows.columns["error"])
    if is_degrees(system):
        names = {"x": "lon", "y": "lat"}
        rows.table = rows.table.rename(columns=names)
        rows.columns = {names.get(role, role): name for role, name in rows.columns.items()}

    join(rows)
    maps = add_columns(rows, plane.projection)
    table, record = finish(rows)
    clock = Clock.of_fixes(rows.minutes, table["burst"].to_numpy())
    scales = TrackScales.measure(clock, plane.xy, plane.rounding)
    record |= {"projection": plane.projection, "keep": sorted(kept(account.options))}
    failed = rows.faulty.loc[rows.faulty["reason"] == "failed_fix", ["id", "time"]].dropna()
    if rows.unit is None:
        failed["time"] = failed["time"].dt.tz_localize("UTC")
    return Tracks(clock, plane.xy, scales, table, record, failed=failed, maps=maps)
