"""Find the columns that hold the positions."""

from collections.abc import Iterator

import numpy as np

from movezoo.models.parts.errors import InputError
from movezoo.reading import names
from movezoo.reading.files.maps import WKT
from movezoo.reading.files.numbers import attempt_numbers, glance
from movezoo.reading.files.sheet import NotData, Sheet
from movezoo.reading.options import Account

_GRAVITY = (1, 9.81, 1000, 1024)  # in the units that accelerometers write


def position_columns(sheet: Sheet, account: Account, on_grid: bool) -> tuple[str, str]:
    """The names of the x and y columns. For WKT both are the same column.

    Longitude and latitude are preferred, unless the coordinates are known to be `on_grid`.
    """
    given = {a: sheet.named(a, account.options[a])[0] for a in "xy" if a in account.options}
    if "geometry x" in sheet.cells:
        given = {"x": "geometry x", "y": "geometry y"} | given
    on_grid |= bool({*given.values()}.difference(*sheet.known("lon"), *sheet.known("lat")))
    pairs = _pairs(sheet, given, on_grid)
    first = next(pairs, None)
    if first and first[0] == first[1]:
        raise InputError(f"--x and --y are both {first[0]!r}. Name two columns.")
    if first and given:
        return first
    if first and not _is_accelerometer(sheet, first):
        better = not on_grid and names.fills(first[0], "x") and _by_contents(sheet)
        if better and _scatter(sheet, first) > 1 and _scatter(sheet, better) < 1:
            sheet.notes.append(
                f"{first[0]!r} and {first[1]!r} make no track, and were passed over."
            )
            return better
        return _unless_bettered(sheet, first, pairs)
    if found := next(pairs, None) or _by_contents(sheet):
        return found
    if first:
        raise NotData(
            f"In {sheet.name}, {first[0]!r} and {first[1]!r} look like an accelerometer's axes. "
            "Name the columns of coordinates with --x and --y."
        )
    raise sheet.lacks("columns of coordinates, such as lon and lat", "Name them with --x and --y.")


def has_positions(sheet: Sheet) -> bool:
    named = "geometry x" in sheet.cells or any([*sheet.known("lon"), *sheet.known("x")])
    return named or _by_contents(sheet) is not None


def _pairs(sheet: Sheet, given: dict[str, str], on_grid: bool) -> Iterator[tuple[str, str]]:
    kinds = [("lon", "lat"), ("x", "y")]
    for roles in kinds[::-1] if on_grid else kinds:
        found = [
            [given[axis]]
            if axis in given
            else sheet.best(role, axis) or next(sheet.known(role), [])
            for axis, role in zip("xy", roles, strict=True)
        ]
        if all(found):
            yield found[0][0], found[1][0]
            lists = ([c for (c,) in sheet.known(role)] for role in roles)
            yield from (pair for pair in zip(*lists, strict=False) if pair[0] != found[0][0])


def _unless_bettered(
    sheet: Sheet, first: tuple[str, str], others: Iterator[tuple[str, str]]
) -> tuple[str, str]:
    """Choose the `first` pair of columns, unless it is constant and another pair varies.

    Raises `InputError` if it is mostly empty and another pair is much fuller.
    """
    filled = sheet.cells[first[0]].count()
    still = all(len(glance(sheet.cells[column])) <= 1 for column in first)
    if not still and filled >= len(sheet.cells) / 2:
        return first
    for other in others:
        cells = sheet.cells[other[0]]
        if len(glance(cells)) <= 2 or _is_accelerometer(sheet, other):
            continue
        if still:
            sheet.notes.append(f"{first[0]!r} and {first[1]!r} never change, and were passed over.")
            return other
        if (more := (attempt_numbers(cells).fillna(0) != 0).sum()) > 2 * filled:
            raise InputError(
                f"{sheet.name} has {filled:,} positions in {first[0]!r} and {first[1]!r}, and "
                f"{more:,} in {other[0]!r} and {other[1]!r}. Choose with --x and --y."
            )
    return first


def _is_accelerometer(sheet: Sheet, pair: tuple[str, str]) -> bool:
    """Whether (x, y, z) has about the magnitude of gravity, and x and y do not form a track."""
    if not (third := sheet.best("z")) or not names.fills(pair[0], "x"):
        return False
    cells = sheet.cells[[*pair, *third]].iloc[:10_000]
    axes = cells.apply(attempt_numbers).dropna().to_numpy()
    if len(axes) < 10:
        return False
    low, middle, high = np.quantile(np.linalg.norm(axes, axis=1), [0.25, 0.5, 0.75])
    as_gravity = any(0.7 < middle / g < 1.4 for g in _GRAVITY) and high - low < middle / 2
    spread = np.median(np.hypot(*(axes[:, :2] - np.median(axes[:, :2], axis=0)).T))
    return as_gravity and (_scatter(sheet, pair) > 0.5 or high - low < spread / 5)


def _scatter(sheet: Sheet, pair: tuple[str, str]) -> float:
    """The median step over the median distance from the centre: 1.4 for noise, less for a track."""
    xy = sheet.cells[[*pair]].iloc[:10_000].apply(attempt_numbers).dropna().to_numpy()
    if len(xy) < 10:
        return 0.0
    spread = np.median(np.hypot(*(xy - np.median(xy, axis=0)).T))
    return np.median(np.hypot(*np.diff(xy, axis=0).T)) / max(spread, 1e-12)


def _by_contents(sheet: Sheet) -> tuple[str, str] | None:
    """Fall back on a WKT column, or on the one varying pair with lon and lat in their names."""
    for column, cells in sheet.cells.items():
        if cells.dtype == "str" and glance(cells).str.fullmatch(WKT).mean() > 0.5:
            return column, column
    found = [
        [
            column
            for column, cells in sheet.cells.items()
            if any(names.is_listed(word, role) for word in names.words(column))
            and attempt_numbers(glance(cells)).count() > 2
        ]
        for role in ("lon", "lat")
    ]
    if [*map(len, found)] != [1, 1] or found[0] == found[1]:
        return None
    return found[0][0], found[1][0]
