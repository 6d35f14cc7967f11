"""Tables as CSV that is safe to open in a spreadsheet."""

import io
import re

import pandas as pd
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

_FORMULA = r"\s*[-+=@]|[\t\r]"


def csv(table: pd.DataFrame) -> bytes:
    """UTF-8 with times in ISO 8601, and no text that a spreadsheet would run as a formula."""
    written = {"M": as_iso, "O": _as_text}
    columns = {
        name: written.get(column.dtype.kind, pd.Series)(column)
        for name, (_, column) in zip(
            _as_text(table.columns.to_series()), table.items(), strict=True
        )
    }
    texts = [pd.Series(list(columns)), *(x for x in columns.values() if x.dtype.kind == "O")]
    awkward = any(text.str.contains('[,"\r\n]').any() for text in texts)
    quoting, sink = "needed" if awkward else "none", io.BytesIO()  # Arrow quotes all text, or none
    options = WriteOptions(quoting_style=quoting, quoting_header=quoting)
    write_csv(pa.Table.from_pandas(pd.DataFrame(columns), preserve_index=False), sink, options)
    return sink.getvalue()


def as_iso(column: pd.Series) -> pd.Series:
    """Format UTC times as ISO 8601, with the fewest decimals that keep every time exact."""
    times = column.dt.tz_localize(None).to_numpy()
    coarser = (times.astype(f"M8[{unit}]") for unit in ("s", "ms", "us"))
    times = next((each for each in coarser if (each == times).all()), times)
    text = pa.array(times).cast(pa.string()).to_pandas().set_axis(column.index)
    return text.str.replace(" ", "T") + "Z"


def from_text(cell: str) -> str:
    """Remove the apostrophe that `csv` puts before text that looks like a formula."""
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def _as_text(text: pd.Series) -> pd.Series:
    text = text.astype("str")
    kinds = text.drop_duplicates()
    formula = kinds.str.match(_FORMULA) & ~kinds.str.fullmatch(r"[-+]?[\d.]+")
    return text.mask(text.isin(kinds[formula]), "'" + text)
