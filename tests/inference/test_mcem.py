from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
import two_levels
from interruptions import assert_resumes

from movezoo import InputError, Kernel
from movezoo.inference.backends import mcem as backend
from movezoo.inference.backends.mcem import mcem
from movezoo.inference.execution import minibatches

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("x64")]


@pytest.mark.parametrize(("least_rows", "batches"), [(2048, 1), (1, 2)])
@pytest.mark.parametrize("seed", range(2))
def test_climbs_to_the_mode(least_rows, batches, seed, monkeypatch):
    monkeypatch.setattr(minibatches, "LEAST_ROWS", least_rows)
    estimate = mcem(replace(two_levels.target(), local=batches > 1), seed)
    mode, _, sd = two_levels.posterior()
    assert estimate.converged and not estimate.warnings and not estimate.sampled
    assert (abs(estimate.point - mode) < sd / 2).all()
    np.testing.assert_allclose(estimate.draws.std(axis=(0, 1)), sd, rtol=0.15)
    assert estimate.record["batches"] == batches
    points, values = estimate.path
    assert points.shape == (len(values), 2) and len(values) == estimate.record["iterations"]

    values = two_levels.series().values[:, 0]
    assert np.corrcoef(estimate.sequences[0].mean(axis=0), values)[0, 1] > 0.7


def test_goes_on_from_any_save_with_the_same_draws(monkeypatch, tmp_path):
    monkeypatch.setattr(minibatches, "LEAST_ROWS", 1)
    for name, value in {"PATIENCE": (10, 20), "CLOSE": 0.0, "SAMPLES": 20}.items():
        monkeypatch.setattr(backend, name, value)
    assert_resumes(partial(mcem, two_levels.target(), 0), tmp_path, times=6)


def test_says_so_when_a_stuck_kernel_keeps_it_from_the_mode(monkeypatch):
    monkeypatch.setattr(backend, "PATIENCE", (20, 40))
    stuck = Kernel(
        "stuck",
        lambda key, states, posterior: (states, {"none": (0, 1)}),
        lambda key, posterior: jnp.arange(two_levels.ROWS) // 5 % 2,
    )
    estimate = mcem(two_levels.target(), 0, kernel=stuck)
    assert not estimate.converged and estimate.record["acceptance"] == {"none": 0.0}
    assert "did not converge" in str(estimate.warnings[0]) and "exact kernel" in str(
        estimate.warnings[0]
    )


def test_an_unknown_kernel_is_refused_before_the_target_is_touched():
    with pytest.raises(InputError, match="no kernel"):
        mcem(None, 0, kernel="shift")
