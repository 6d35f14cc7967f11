"""Agreement between decoded states and held-out labels: the confusion table and its scores."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from movezoo.describing.accuracy import balanced_accuracy
from movezoo.groups.context import Context, Part
from movezoo.inference.target import Target
from movezoo.models.parts import columns
from movezoo.models.parts.errors import InputError
from movezoo.models.parts.midpoints import state_rows
from movezoo.models.parts.unobserved import holds_fix, observed_rows

GROUP = "agreement"
_MOST_LABELS = 200


def labels_in(target: Target, name: Any) -> pd.Series:
    """(observation,) the labels in the column `name` as text, with NaN for empty cells."""
    if not target.structure.hidden:
        raise InputError("--labels needs a model with hidden states.")
    if (column := columns.column(target.data, str(name))) is None:
        raise columns.lacking(target.data, str(name), "--labels")
    if column.equals(columns.column(target.data, str(dict(target.options).get("known")))):
        raise InputError(
            f"known gives the fit column {column.name!r}, so that cannot also test it. Give "
            "--labels a column of other labels."
        )
    column = column[holds_fix(target.data)]
    labels = column.convert_dtypes().astype("str").str.strip().replace("", np.nan)
    if not 0 < labels.nunique() <= _MOST_LABELS:
        raise InputError(
            f"Column {column.name!r} holds {labels.nunique():,} different labels, and --labels "
            f"takes 1 to {_MOST_LABELS}. Name a column of behaviours."
        )
    return labels


def group(context: Context) -> Part:
    """The confusion table, its balanced accuracy, and its error under the best matching."""
    if (labels := context.labels) is None:
        return Part()
    data, decoded = context.target.data, context.groups["decoded"]
    states, best = decoded["state"].values, decoded["best_state"].values
    best = best if observed_rows(data) is None else best[state_rows(data)]
    table = pd.crosstab(labels.to_numpy(), best)
    counts = table.reindex(columns=states, fill_value=0).to_numpy()
    rows, columns = linear_sum_assignment(counts, maximize=True)
    matched = np.zeros(len(counts), int)
    matched[rows] = states[columns] * (counts[rows, columns] > 0)
    confusion = xr.Dataset(
        {"count": (("label", "state"), counts), "matched": ("label", matched)},
        {"label": table.index.to_numpy(str), "state": states},
    )
    record = {
        "column": labels.name,
        "labelled": int(counts.sum()),
        "hamming_error": float(1 - counts[rows, columns].sum() / counts.sum()),
        "balanced_accuracy": balanced_accuracy(counts),
        "confusion": {"labels": table.index.tolist(), "counts": counts.tolist()},
    }
    return Part({GROUP: confusion}, {GROUP: record})
