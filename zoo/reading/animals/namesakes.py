"""Merge ids that are two spellings of one animal, and split ids that two animals share."""

import numpy as np
import pandas as pd

from movezoo.models.parts.errors import InputError
from movezoo.reading.animals.plausibility import Fixes, measure, pairs, some_fixes, try_labels
from movezoo.reading.options import some
from movezoo.reading.rows import Rows

_ROUNDING = 15  # metres by which two exports of one fix may differ


def _fixes(rows: Rows, own: pd.Series) -> tuple[Fixes, np.ndarray]:
    """The fixes of some rows, and the label of each one's burst or group."""
    table = rows.table
    fixes = some_fixes(table["time"], rows.unit, table[rows.values], own, rows.kind)
    return fixes, pd.factorize(table["burst"].iloc[fixes.rows])[0]


def join_spellings(rows: Rows) -> None:
    """Make one animal of ids that differ only in case or spaces, where they share one schedule."""
    table = rows.table
    counts = table["id"].value_counts()
    plain = (
        counts.index.str.normalize("NFKC").str.casefold().str.replace(r"\s|[.,]$", "", regex=True)
    )
    for _, alike in counts[plain.duplicated(keep=False)].groupby(plain[plain.duplicated(False)]):
        own = table["id"].isin(alike.index)
        fixes, burst = _fixes(rows, own)
        spelling = pd.factorize(table["id"].iloc[fixes.rows])[0]
        earlier, later = pairs(fixes, burst)
        crosses = spelling[earlier] != spelling[later]
        metres, clash = measure(fixes, earlier, later)
        if not crosses.any() or clash[crosses].mean() > 0.2:
            continue
        gaps = fixes.minutes[later] - fixes.minutes[earlier]
        first, second = pairs(fixes, burst, spelling)
        usual = np.quantile(
            np.r_[fixes.minutes[second] - fixes.minutes[first], np.inf], 0.25, method="lower"
        )
        near = np.median(metres[crosses]) <= 10 * np.quantile(
            np.r_[measure(fixes, first, second)[0], 0], 0.9
        )
        if not (near and np.median(gaps[crosses]) >= 0.7 * usual):
            raise InputError(
                f"The ids {some(alike.index)} differ only in case or spaces. If they are one "
                f"animal, spell them alike. If they are not, give --id {rows.columns['id']!r}."
            )
        table["id"] = table["id"].mask(own, alike.index[0])
        rows.account.notes.append(
            f"The ids {some(alike.index)} were read as one animal; --id keeps them apart."
        )


def part_files(rows: Rows, animals: dict[str, str]) -> None:
    """Give separate ids where several files use one id for different animals.

    `animals` maps each file's name to the id that its rows then take.
    """
    table = rows.table
    held = table[["id", "file"]].drop_duplicates()
    for name in held["id"][held["id"].duplicated()].unique():
        own = table["id"] == name
        fixes, burst = _fixes(rows, own)
        file, files = pd.factorize(table["file"].iloc[fixes.rows])
        earlier, later = pairs(fixes, burst)
        crosses = file[earlier] != file[later]
        # Consecutive downloads, whose times do not interleave.
        if crosses.sum() < max(4, 2 * len(files)):
            continue
        metres, clash = (each[crosses] for each in measure(fixes, earlier, later))
        at_once = fixes.minutes[earlier[crosses]] == fixes.minutes[later[crosses]]
        copies = at_once & (metres <= (_ROUNDING if fixes.fastest < np.inf else 0))
        if copies.mean() > 0.2:  # overlapping downloads of one animal
            continue
        merged, apart = try_labels(fixes, burst), try_labels(fixes, burst, file)
        if clash.mean() < 0.2 and apart.length > merged.length / 4:
            rows.account.warnings.append(
                f"{some(files)} have different fixes of {name!r} from one period, and were read as "
                "one animal. If each is another animal, give --id file."
            )
        elif held["file"][held["file"].isin(files)].is_unique:
            table["id"] = table["id"].mask(own, table["file"].map(animals))
            rows.account.notes.append(
                f"No one animal could have left the tracks that {some(files)} call {name!r}, so "
                "each file's name is its id; --id changes that."
            )
        else:
            raise InputError(
                f"No one animal could have left the tracks that {some(files)} call {name!r}. Give "
                "each its own id, or name a second column with --id A,B. To read them as one "
                f"animal, give --id {rows.columns['id']!r}."
            )
