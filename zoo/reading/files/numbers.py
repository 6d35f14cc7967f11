"""Parse numbers and labels from cells of text."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from movezoo.reading.files.sheet import Sheet, are_few

_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|(?i:[-+]?inf(inity)?)"
_LEAD = r"[-+]?[1-9][0-9]{0,2}"
_DITTO = ['"', "''", "\u3003", "ditto", "idem"]
_GROUPINGS = [(",", "."), (".", ","), (" ", "."), (" ", ","), ("'", ".")]  # thousands, decimals


def attempt_numbers(cells: pd.Series, decimal_comma: bool = True) -> pd.Series:
    """The cells as floats, with NaN for any that is not a number.

    A comma is the decimal mark if commas outnumber points. If `decimal_comma` is false, some cell
    must also prove it, as "1,5" does, since "1,500" alone may mean fifteen hundred. Thousands
    separators are removed if a cell makes them unambiguous, as "1,500.2" and "1 500" do.
    """
    if pd.api.types.is_any_real_numeric_dtype(cells):
        return cells.astype(float)
    text = cells.astype("str")
    try:
        _floats(text.iloc[:100])  # a failed cast is slow, so try a few cells first
        return _floats(text)
    except pa.ArrowInvalid:
        text = _ungrouped(_plain_signs(text))
    commas = text[text.str.contains(",", regex=False)]
    commas = commas[commas.str.replace(",", ".").str.fullmatch(_NUMBER)]
    settled = decimal_comma or not commas.str.fullmatch(_LEAD + ",[0-9]{3}").all()
    if settled and len(commas) > (points := text.str.contains(".", regex=False)).sum():
        text = text.mask(points).str.replace(",", ".")
    return _floats(text.where(text.str.fullmatch(_NUMBER)))


def _plain_signs(text: pd.Series) -> pd.Series:
    """Convert to ASCII digits, and to a leading minus where a cell has "(1.5)" or "1.5-"."""
    if not text.str.contains("[\u2212\uff0c-\uff19]|[-)]$").any():
        return text
    text = text.mask(text.str.contains("[\uff0c-\uff19]"), text.str.normalize("NFKC"))
    text = text.str.replace(r"^\(([\d., ]+)\)$|^([\d., ]+)-$", r"-\1\2", regex=True)
    return text.str.replace("\u2212", "-")


def _ungrouped(text: pd.Series) -> pd.Series:
    # "36.850.666" is no evidence of thousands separators, since a spreadsheet that expects decimal
    # commas makes it from 36.850666.
    if not text.str.contains(",[0-9]{3}[.]|[.][0-9]{3},|[0-9][ '\xa0\u202f][0-9]{3}").any():
        return text
    text = text.str.replace("[\xa0\u202f]", " ", regex=True)
    numeric = text.str.fullmatch("[-+]?[0-9][0-9., ']*").sum()
    for group, mark in _GROUPINGS:
        form = rf"({_LEAD}([{group}][0-9]{{3}})+|[-+]?[0-9]+)([{mark}][0-9]+)?"
        if text.str.fullmatch(form).sum() == numeric:
            return text.str.replace(group, "").str.replace(mark, ".")
    return text


def _floats(text: pd.Series) -> pd.Series:
    values, done = np.empty(len(text)), 0
    for (cells,) in pa.table([pa.array(text)], [""]).to_batches():  # batches fit in the CPU cache
        values[done : done + len(cells)] = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        done += len(cells)
    return pd.Series(values, text.index, name=text.name, copy=False)


def mostly_numbers(cells: pd.Series) -> bool:
    """Whether over half of a sample of the cells that hold anything are numbers."""
    few = sample(cells)
    return bool(attempt_numbers(few).count() > len(few) / 2)


def sample(cells: pd.Series) -> pd.Series:
    """Up to 1,000 non-missing cells, spread through the column."""
    if len(cells) <= 1000:
        return cells.dropna()
    stride = len(cells) // 10 + 1
    # Slices are used because Arrow copies a whole column to index it by position.
    parts = [cells.iloc[start : start + 100] for start in range(0, len(cells), stride)]
    few = pd.concat(parts)
    if few.dtype == "str":  # join the chunks, since Arrow compiles a regex again for each
        few = pd.Series(few.to_numpy(), few.index, dtype="str", name=few.name)
    few = few.dropna()
    return few if len(few) >= 100 else cells.dropna().iloc[:1000]


def numbers(sheet: Sheet, cells: pd.Series, strict: bool = False) -> pd.Series:
    """The cells as floats, NaN where missing or infinite.

    A few cells that are not numbers also become NaN. Raises `InputError` if there are many or, with
    `strict`, any.
    """
    return checked(sheet, cells, attempt_numbers(cells, sheet.decimal_comma), strict)


def checked(sheet: Sheet, cells: pd.Series, values: pd.Series, strict: bool = False) -> pd.Series:
    """Apply the checks of `numbers` to `values` that were parsed from `cells` in another way."""
    mend = "Write plain numbers with one decimal mark, and no units or thousands separators."
    if (bad := values.isna() & cells.notna()).any():
        # Two or more cells such as "1,500" or ">100" are not typing errors, and treating them as
        # missing would lose the extreme values.
        extreme = cells[bad].astype("str").str.fullmatch(_LEAD + "([.,][0-9]{3})+|[<>≤≥].*")
        extreme &= extreme.sum() > 1
        sheet.refuse(cells[bad], extreme | strict, f"is not one clear number. {mend}")
        sheet.tolerate(cells, bad, f"is not one clear number. {mend}")
    if sheet.decimal_comma and _points_may_group(sheet, cells):
        doubt = "has a point that may separate thousands, since other columns have decimal commas."
        sheet.refuse(cells, cells.str.contains(".", regex=False), f"{doubt} {mend}")
    return values.mask(endless) if (endless := np.isinf(values)).any() else values


def _points_may_group(sheet: Sheet, cells: pd.Series) -> bool:
    """Whether all the cells are like "1.500" or "12", in a table that also has some like "2,5"."""
    return cells.str.fullmatch(_LEAD + r"(\.[0-9]{3})?|0").sum() == cells.count() and any(
        sample(other).str.fullmatch(r"-?[0-9.]+,[0-9]+").any() for _, other in sheet.cells.items()
    )


def glance(cells: pd.Series) -> pd.Series:
    """The distinct values in a sample of the cells, as text, for guessing what a column holds."""
    few = sample(cells).drop_duplicates()
    # Times with a zone cannot be formatted in all years.
    zoned = isinstance(few.dtype, pd.DatetimeTZDtype)
    return (few.dt.tz_convert(None) if zoned else few).astype("str")


def filled_down(cells: pd.Series) -> pd.Series:
    """Forward-fill a column whose labels or dates are written only on the first row of each run.

    Ditto marks are filled too. Any other column is returned unchanged.
    """
    if cells.dtype == "str" and cells.iloc[:100].isin(_DITTO).any():
        return cells.mask(cells.isin(_DITTO)).ffill()
    if cells.empty or not 0 < cells.count() <= len(cells) / 2:
        return cells
    written = cells.notna().to_numpy()
    heads_runs = written[0] and (written[1:] & written[:-1]).sum() <= written.sum() / 4
    return cells.ffill() if heads_runs else cells


def labels(cells: pd.Series) -> pd.Series:
    """The cells as text, in Unicode form NFC, and without ".0" after whole numbers."""
    if cells.dtype == "str" and sample(cells).str.fullmatch(r"\d+\.0").all():
        cells = cells.str.removesuffix(".0")
    if cells.dtype == "str" and pc.all(pc.string_is_ascii(pa.array(cells))).as_py():
        return cells
    codes, values = pd.factorize(cells)
    names = [
        unicodedata.normalize("NFC", v) if isinstance(v, str) else str(v).removesuffix(".0")
        for v in values
    ]
    taken = pd.array(names, dtype="str").take(codes, allow_fill=True)
    return pd.Series(taken, cells.index, name=cells.name)


def natural(sheet: Sheet, cells: pd.Series, needed: Any = True) -> pd.Series:
    """Infer the type of an extra column: numbers if it holds measurements or counts, else text.

    A few bad cells, and any in rows that are not `needed`, do not turn measurements into text.
    """
    if cells.dtype != "str":
        return cells
    if not mostly_numbers(cells):
        return labels(cells)
    values = attempt_numbers(cells, sheet.decimal_comma)
    bad = values.isna() & cells.notna() & needed
    whole = not ((values != values.round()) & values.notna()).any()
    if whole and (values.abs().max() >= 2**53 or cells.str.contains("^0[0-9]").any()):
        return cells  # codes, not counts
    if bad.any():
        coded = whole and (values.nunique() < 10 or cells[bad].str.contains("[0-9]").any())
        if coded or not are_few(bad.sum(), cells.count()):
            return cells
        sheet.tolerate(cells, bad, "")
    if not whole:
        return values
    return values if values.hasnans else values.astype("int64")
