"""A whole fit with labels, forbidden switches and a further stream."""

import numpy as np
import pytest

import movezoo

pytestmark = pytest.mark.full

SETTINGS = {"dwell": "discrete", "names": "high,low,middle", "forbid": "low:high,high:low"}
SETTINGS |= {"streams": "calls:poisson"}


def test_a_few_labels_decide_which_state_is_which():
    fixes = 2000  # of each animal, so that the search takes a subsample
    table = movezoo.simulate("gaussian-hsmm", fixes=fixes, mu=[6, 0, 3], **SETTINGS)
    labelled = table[50:].groupby("state").head(2).index
    table["seen"] = table["state"][labelled]
    table.loc[::3, "calls"] = np.nan
    data = movezoo.read_series(table, columns="value")
    fit = movezoo.fit("gaussian-hsmm", data, known="seen", method="mle", **SETTINGS)

    states, estimate = fit.states, fit.tree["estimate"]
    assert (states["state"] == table["state"]).mean() > 0.97
    sampled = fit.tree["decoded"]["sampled_states"].values
    assert (sampled[:, labelled] == table["seen"][labelled].to_numpy()).all()
    assert not ((sampled[:, 1:] + sampled[:, :-1] == 3) & ~data.clock.opens[1:]).any()
    assert estimate["transition"].values[[0, 1], [1, 0]].tolist() == [0, 0]
    truth = table.attrs["parameters"]["calls_mean"]
    np.testing.assert_allclose(estimate["calls_mean"], truth, rtol=0.15)
    residuals = fit.tree["decoded"]["residual"].sel(part="calls").values
    assert (np.isnan(residuals) == table["calls"].isna()).all()
    assert np.nanstd(residuals) == pytest.approx(1, abs=0.1)
    assert fit.summary["known_states"] == 6

    bare = movezoo.decode(fit, table.drop(columns=["seen", "calls"]))
    assert (bare.states["state_name"] == states["state_name"]).mean() > 0.95
    assert bare.summary["known_states"] == 0
    assert any("no values of 'calls'" in warning for warning in bare.warnings)
