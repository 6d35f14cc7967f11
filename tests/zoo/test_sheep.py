import pytest

import movezoo

# From a separate implementation of the filter.
KNOWN = {
    "tau": [1.70, 5.42],
    "sigma": [1.84, 56.0],
    "dwell_shape": [0.19, 0.69],
    "dwell_mean": [30, 29],
    "error": 10.3,
}


def test_real_sheep(real_data):
    fit = movezoo.fit("hsmm-iou", real_data / "tracks" / "sheep_serrato.csv", progress=False)
    for name, value in KNOWN.items():
        assert fit.tree["estimate"][name].values == pytest.approx(value, rel=0.2)
    assert fit.converged
    assert fit.summary["inference"]["short_cut_error"] < 0.1
    assert any("switch together" in warning for warning in fit.warnings)
    terms = fit.tree["log_likelihood"]["position"]
    assert terms.dims[-1] == "block"
    assert terms.sum("block").mean() == pytest.approx(fit.summary["log_likelihood"] - 4.5, abs=1)
