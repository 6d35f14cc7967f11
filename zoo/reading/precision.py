"""What a file says of each fix's quality."""

import pandas as pd

from movezoo.reading.numbers import attempt_numbers, labels
from movezoo.reading.sheet import Sheet

ERRORS = ("accuracy", "semi_major", "semi_minor", "orientation", "argos_class", "hdop", "pdop")

_CLASSES = ("G", "3", "2", "1", "0", "A", "B", "Z")  # best first; G is a GPS fix
_CODES = {"-1": "A", "-2": "B", "-3": "Z", "-9": "Z"}


def read_errors(sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
    """Those of `ERRORS` that the sheet has, and the columns that they came from."""
    errors, sources = {}, set()
    for role in ERRORS:
        vague = sheet.best("quality") if role == "argos_class" else []
        for column in sheet.best(role) or next(sheet.known(role), vague):
            cells = sheet.cells[column]
            if role == "argos_class":
                values = labels(cells).str.upper().replace(_CODES)
                lettered = values.isin(["A", "B"]).any() and values.isin(_CLASSES[1:5]).any()
                understood = values.dropna().isin(_CLASSES).all() and (
                    lettered or [column] != vague or "semi_major" in errors
                )
            else:
                values = attempt_numbers(cells, sheet.decimal_comma)
                understood = values.count() == cells.count()
                if role != "orientation":
                    values = values.where(values > 0)  # loggers write 0 for "unknown"
            if understood and column not in sheet.used:
                errors[role] = values
                sources.add(column)
    sheet.used |= sources
    return pd.DataFrame(errors, sheet.cells.index), [c for c in sheet.cells if c in sources]


def imprecision(table: pd.DataFrame) -> pd.DataFrame:
    """Columns by which to sort fixes, in turn, so that the most precise comes first."""
    keys = table[[name for name in ERRORS if name in table and name != "orientation"]]
    if "argos_class" in keys:
        ranks = {name: rank for rank, name in enumerate(_CLASSES)}
        keys = keys.assign(argos_class=keys["argos_class"].map(ranks))
    return keys


def marked(sheet: Sheet) -> pd.Series:
    """Which rows Movebank hides or marks as outliers. Its mark of "valid" overrides the latter."""

    def says(role: str, *words: str) -> pd.Series:
        result = pd.Series(False, sheet.cells.index)
        for (column,) in sheet.known(role):
            result |= labels(sheet.cells[column]).str.lower().isin(words)
        return result

    true, false = ("true", "t", "1", "yes"), ("false", "f", "0", "no")
    return says("visible", *false) | (says("outlier", *true) & ~says("valid", *true))
