"""Numbers and labels from cells."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from movezoo.reading.sheet import Sheet

_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|(?i:[-+]?inf(inity)?)"
_GROUPED = r"[-+]?[1-9][0-9]{0,2},[0-9]{3}"


def attempt_numbers(cells: pd.Series) -> pd.Series:
    """The cells as floats, with NaN for any that is not a number."""
    if pd.api.types.is_any_real_numeric_dtype(cells):
        return cells.astype(float)
    text = cells.astype("str")
    try:
        return _floats(text)
    except pa.ArrowInvalid:
        text = text.str.replace("\u2212", "-")
    if not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")
    return _floats(text.where(text.str.fullmatch(_NUMBER)))


def _floats(text: pd.Series) -> pd.Series:
    values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(values, text.index, name=text.name)


def mostly_numbers(cells: pd.Series) -> bool:
    """Whether over half of a sample of the cells that hold anything are numbers."""
    filled = cells.dropna()
    sample = filled.iloc[:: len(filled) // 1000 + 1]
    return bool(attempt_numbers(sample).notna().sum() > len(sample) / 2)


def numbers(sheet: Sheet, cells: pd.Series) -> pd.Series:
    """The cells as floats, NaN where missing or infinite. Any other text is refused."""
    values = attempt_numbers(cells)
    mend = "Write plain numbers with one decimal mark, and no units or thousands separators."
    sheet.refuse(cells, values.isna() & cells.notna(), f"is not a number. {mend}")
    if cells.dtype == "str" and not sheet.decimal_comma and _commas_may_group(cells):
        sheet.refuse(cells, cells.str.contains(","), f"may be in thousands or decimals. {mend}")
    return values.mask(np.isinf(values))


def _commas_may_group(cells: pd.Series) -> bool:
    commas = cells[cells.str.contains(",", regex=False)]
    return len(commas) > 0 and bool(commas.str.fullmatch(_GROUPED).all())


def degrees(sheet: Sheet, cells: pd.Series) -> pd.Series:
    """As `numbers`, where a compass letter may stand for the sign, as in "4.97 W"."""
    if cells.dtype == "str" and not mostly_numbers(cells):
        cells = cells.str.replace(r"\s*°", "", regex=True)
        for letters, sign in (("NE", ""), ("SW", "-")):
            pattern = rf"^(?:[{letters}]\s*([\d.,]+)|([\d.,]+)\s*[{letters}])$"
            cells = cells.str.replace(pattern, sign + r"\1\2", regex=True)
    return numbers(sheet, cells)


def labels(cells: pd.Series) -> pd.Series:
    """The cells as text, with accents composed and whole numbers free of ".0"."""
    if cells.dtype == "str" and cells.fillna("").str.isascii().all():
        return cells
    codes, values = pd.factorize(cells)
    names = [
        unicodedata.normalize("NFC", v) if isinstance(v, str) else str(v).removesuffix(".0")
        for v in values
    ]
    taken = pd.array(names, dtype="str").take(codes, allow_fill=True)
    return pd.Series(taken, cells.index, name=cells.name)


def natural(sheet: Sheet, cells: pd.Series) -> pd.Series:
    """A column that is only carried along: numbers if nothing is lost by that, else as it is."""
    if cells.dtype != "str" or not mostly_numbers(cells):
        return cells
    values = attempt_numbers(cells)
    code = cells.str.contains(r"^(?:0[0-9]|[0-9]{16,}$)").any()
    doubtful = not sheet.decimal_comma and _commas_may_group(cells)
    if code or doubtful or values.count() < cells.count():
        return cells
    whole = (values.abs() < 2**53).all() and (values == values.round()).all()
    return values.astype("int64") if whole else values
