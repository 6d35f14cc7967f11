"""Known states from a table of spans."""

import numpy as np
import pandas as pd
import pytest

import movezoo
from movezoo.binding.bind import bind
from movezoo.catalogue import find_model
from movezoo.models.parts.handlers.known import SITE

HEAD = "Animal;Start;End;Behaviour\n"


def bound(tmp_path, text, memories=None):
    (tmp_path / "seen.csv").write_text(text)
    time = pd.date_range("2024-05-01 10:00", periods=6, freq="10min").tolist() * 2
    table = pd.DataFrame({"id": [*"aaaaaabbbbbb"], "time": time, "level": np.sin(range(12))})
    data = movezoo.read_series(table, timezone="Europe/Madrid")
    settings = {"known": str(tmp_path / "seen.csv"), "names": "rest,walk", "dwell": "markov"}
    return bind(find_model("gaussian-hsmm"), data, settings, memories=memories)


def test_spans_label_the_rows_within_them_on_the_datas_clock(tmp_path):
    text = HEAD + "a;2024-05-01 10:20;2024-05-01 10:35;Walk\n"
    text += "a;2024-05-01 10:05;2024-05-01 10:20;rest\n\n"
    text += "b;2024-05-01 10:40;2024-05-01 10:40;1|2\nb;2024-05-01 10:00;2024-05-01 10:10;\n"
    target = bound(tmp_path, text + "c;2024-05-01 10:00;2024-05-01 11:00;rest\n")
    sets = np.nan_to_num(target.data.derived[SITE].rows)
    assert sets.tolist() == [0, 1, 1, 2, 0, 0, 0, 0, 0, 0, 3, 0]
    assert dict(target.options)["known"] == target.data.record["inputs"][-1]["name"] == "seen.csv"
    assert "1 of 4 spans hold no row" in target.data.record["warnings"][-1]


def test_a_stored_fit_opens_no_file(tmp_path):
    target = bound(tmp_path, HEAD + "a;2024-05-01;2024-05-01;rest\n", memories={SITE: {}})
    assert list(target.structure.hidden.streams) == ["value"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEAD + "a;2024-05-01;2024-05-01;run\n",
            "seen.csv, row 1, column 'Behaviour': 'run' names",
        ),
        (HEAD + "a;2024-05-02;2024-05-01;rest\n", "row 1, column 'End'.* before"),
        (HEAD + "a;2024-05-01;2024-05-01;1\nb;2024-05-01;;1\n", "row 2, column 'End'.* empty"),
        (HEAD + "a;10:00;10:30;rest\n", "row 1, column 'Start'"),
        (HEAD + "a;2023-05-01;2023-05-01;rest\n", "No span of seen.csv holds a row"),
        (HEAD + "a;2024-05-01;2024-05-01;1\na;2024-05-01 10:20;2024-05-02;2\n", "row 2 overlaps"),
        (HEAD, "no rows below its header"),
        ("start,end,state\n2024-05-01,2024-05-01,1\n", "needs columns id"),
    ],
)
def test_bad_spans_get_a_message(tmp_path, text, message):
    with pytest.raises(movezoo.InputError, match=message):
        bound(tmp_path, text)
