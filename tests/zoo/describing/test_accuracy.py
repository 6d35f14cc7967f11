"""Balanced accuracy and the confusion table."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from synthetic_fit import fit_of, fixes

from movezoo.cli.output import show_fit
from movezoo.describing.accuracy import balanced_accuracy
from movezoo.groups import agreement
from movezoo.report.topics.agreement import agreement as section


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[5, 0, 5], [0, 3, 0]], 1.0),  # two states go to one label
        ([[800, 200], [1, 9]], 0.85),  # the second state goes to the rare label
        ([[90], [5], [5]], 1 / 3),
        ([[6, 2, 0], [0, 0, 0], [1, 3, 0]], 0.75),  # a label and a state that never occur
    ],
)
def test_it_is_the_mean_recall(counts, expected):
    assert balanced_accuracy(counts) == pytest.approx(expected)


def labelled(without=()):
    """A fit that was scored against labels, less some keys of its record."""
    tracks, best = fixes(5 * np.arange(9)), [1, 1, 1, 2, 3, 3, 3, 3, 1]
    fit = fit_of(tracks, best, 3)
    labels = pd.Series([*["lie\ndown"] * 5, *["walk"] * 3, np.nan], name="seen")
    groups = {"decoded": fit.tree["decoded"].dataset}
    part = agreement.group(
        SimpleNamespace(labels=labels, target=SimpleNamespace(data=tracks), groups=groups)
    )
    record = {k: value for k, value in part.summary["agreement"].items() if k not in without}
    fit.tree["agreement"] = part.groups["agreement"]
    fit.tree.attrs["summary"] = json.dumps(fit.summary | {"agreement": record})
    return fit


def test_the_summary_and_the_terminal_have_the_score_and_the_table(capsys):
    record = labelled().summary["agreement"]
    assert (record["balanced_accuracy"], record["hamming_error"]) == pytest.approx((0.9, 0.25))
    assert record["confusion"] == {
        "labels": ["lie\ndown", "walk"],
        "counts": [[3, 1, 1], [0, 0, 3]],
    }
    show_fit(labelled(), Path("fit"))
    said = capsys.readouterr().out
    assert "Balanced accuracy: 90.0%" in said
    assert ["lie\\ndown", "3", "1", "1", "80%"] in [line.split() for line in said.splitlines()]


def test_the_report_scores_a_fit_that_stored_only_the_counts():
    text, table = section(labelled(without=("balanced_accuracy", "confusion")), None).blocks
    assert "balanced accuracy is 90.0%" in text and "Hamming error is 25.0%" in text
    assert [cell.mark for cell in table.rows[0][1:-1]] == ["matched", "matched", ""]
    assert [row[-1] for row in table.rows] == ["80%", "100%"]
