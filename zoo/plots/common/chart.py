"""`Chart`: a Matplotlib figure that also holds a table of the plotted values."""

import io
import os
from pathlib import Path
from typing import Any, Self

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from movezoo.models.parts.errors import InputError
from movezoo.results import folders

# Without a date, the same figure gives the same bytes.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}
_TEXT_AS_TEXT: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "movezoo"}
_DPI = 300


class Chart(Figure):
    """A Matplotlib figure.

    Attributes:
        table: the numbers that it shows.
    """

    table: pd.DataFrame

    def of(self, table: pd.DataFrame) -> Self:
        """Attach `table` to this figure, and return the figure."""
        self.table = table.reset_index(drop=True)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure as .svg, .pdf or .png, or its table as .csv.

        In the first two every mark is a vector and all text stays text. A file that this method
        did not write, or that has changed since, is never replaced.
        """
        from movezoo.results.csv_text import csv

        path = Path(path)
        kind = path.suffix.lower()[1:]
        if kind == "csv":
            return folders.write_recorded(path, csv(self.table))
        if kind not in _METADATA:
            raise InputError(f"End the name {path} with .svg, .pdf, .png or, for its table, .csv.")
        folders.write_recorded(path, self.encoded(kind))

    def encoded(self, kind: str) -> bytes:
        """The contents of the figure's file, where `kind` is "svg", "pdf" or "png"."""
        content = io.BytesIO()
        with mpl.rc_context(_TEXT_AS_TEXT):
            self.savefig(content, format=kind, dpi=_DPI, metadata=_METADATA[kind])
        return content.getvalue()
