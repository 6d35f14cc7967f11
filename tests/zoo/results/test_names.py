"""The names of states in a fit's tables and pictures."""

import pandas as pd
from matplotlib.text import Text
from synthetic_fit import synthetic_fit

from movezoo import plots
from movezoo.binding import knowledge
from movezoo.report.tables import parameter_table, state_table
from movezoo.results.csv_text import csv

NAMES = ["=rest", r"_$\nosuch$"]


def test_tables_gain_a_last_column_and_keep_their_numbers():
    plain, named = synthetic_fit(), synthetic_fit(state_names=NAMES)
    for before, after in ((plain.states, named.states), (plain.parameters, named.parameters)):
        pd.testing.assert_frame_equal(after.iloc[:, :-1], before)
        expected = ["" if pd.isna(state) else NAMES[state - 1] for state in before["state"]]
        assert after["state_name"].tolist() == expected
        assert b",'=rest\n" in csv(after)
    assert [row[0].text for row in state_table(named).rows] == NAMES
    assert parameter_table(named).rows[0][1].text == "=rest"


def test_pictures_show_names_as_plain_text():
    for plot in (plots.budget, plots.bouts):
        figure = plot(synthetic_fit(state_names=NAMES))
        figure.draw_without_rendering()  # which fails if a name is taken for mathematics
        assert set(NAMES) <= {text.get_text() for text in figure.findobj(Text)}


def test_warnings_name_the_states_that_they_number():
    warning = knowledge.named("State 2 is rare, and tau in state 1 loose.", {"state_names": "ab"})
    assert warning == "State 2 (b) is rare, and tau in state 1 (a) loose."
