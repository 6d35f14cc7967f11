"""`movezoo map`: where each behaviour happened."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from movezoo.cli import flags
from movezoo.cli.output import show, show_table

_MOST_ROWS = 60


def occurrence(
    folder: Annotated[Path, Argument(help="A fit's folder.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write. Default: map, in the fit's.")
    ] = None,
    cell: Annotated[
        float | None, Option(metavar="METRES", help="A cell's side. Default: 600 cells across.")
    ] = None,
    barrier: flags.Barrier = None,
    raster: Annotated[
        str | None, Option(metavar="FILE", help="A raster, whose first band is drawn beneath.")
    ] = None,
    layer: Annotated[
        list[str] | None, Option(metavar="FILE", help="A vector layer to draw beneath. Repeatable.")
    ] = None,
    seed: flags.Seed = 0,
    no_locations: flags.NoLocations = False,
) -> None:
    """Map where each behaviour happened, as GeoTIFFs, contours and their areas."""
    from movezoo.maps.barriers import LAND
    from movezoo.places import occurrences
    from movezoo.results.fit import load

    fit = load(folder)
    out = out or (folder if folder.is_dir() else folder.parent) / "map"
    occurrences.check_folder(out, not no_locations)
    found = occurrences.occurrence(fit, cell=cell, barrier=barrier, seed=seed)
    layer = layer or [each for each in barrier or [] if each != LAND]
    found.save(out, locations=not no_locations, raster=raster, layer=layer)
    show_table(found.areas.head(_MOST_ROWS))
    show("\nAreas are in square metres, of occurrence while tracked. They are not home ranges.")
    show(f"Wrote {out}.")
