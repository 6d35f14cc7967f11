"""Learned features."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer import TraceMeanField_ELBO
from recordings import recording
from scipy import stats

import movezoo
from movezoo import InputError
from movezoo.accelerometer import training
from movezoo.accelerometer.encoder import Encoder, bands, transform
from movezoo.models import vae

pytestmark = pytest.mark.slow

RAW = recording(["rest", "walk", "trot", "walk", "rest", "trot"] * 2, 60, rate=40)
NEW = recording(["trot", "rest", "walk"], 60, rate=40, seed=1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder in which the manual's first command ran, and its table."""
    from typer.testing import CliRunner

    from movezoo.cli.app import app

    folder = tmp_path_factory.mktemp("features")
    RAW.to_csv(folder / "collar_acc.csv", index=False)
    words = "features collar_acc.csv --columns x,y,z --rate 40 --window 3 --out features.csv"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(training, "_PATIENCE", 4)
        CliRunner().invoke(app, words.split(), catch_exceptions=False)
    return folder, pd.read_csv(folder / "features.csv")


@pytest.fixture
def path(trained):
    return trained[0] / "features.encoder.json"


def test_features_tell_rhythms_apart_in_a_new_recording(trained, path):
    learned, truth = trained[1].filter(regex="^z"), RAW["behaviour"][::120].to_numpy()
    centres = learned.groupby(truth).mean()
    new = movezoo.features(NEW, encoder=path, labels="behaviour")
    distances = np.linalg.norm(new[list(learned)].to_numpy()[:, None] - centres.to_numpy(), axis=2)
    assert (centres.index[distances.argmin(axis=1)] == new["label"]).mean() > 0.95
    assert centres["z1"].idxmin() == "rest"
    assert new.attrs["record"]["warnings"] == []
    assert (trained[0] / "features.png").read_bytes().startswith(b"\x89PNG")


def test_the_saved_encoder_gives_the_same_features(trained, path):
    learned = trained[1].filter(regex="^z")
    renamed = RAW.rename(columns={"x": "a", "y": "b", "z": "c"})
    for source, columns in ((RAW, "z,x,y"), (renamed, "a,b,c")):
        again = movezoo.features(source, encoder=path, columns=columns)
        np.testing.assert_allclose(again[list(learned)], learned, atol=1e-5)
    assert Encoder.load(path).to_json() == path.read_bytes()


def test_training_stops_early_and_keeps_the_best_round(path):
    record = json.loads(path.read_text())["training"]
    bounds = record["held_out_elbo"]
    assert bounds[record["steps"] // training._STEPS] == max(bounds) > bounds[0] + 100
    assert len(bounds) < training._ROUNDS
    assert record["windows"] + record["held_out"] == 240


@pytest.mark.full
def test_the_network_that_is_kept_is_the_best_and_not_the_last(path, quick_compiling):
    """Training on resting alone forgets trotting, so the best for that is the one it began as."""
    encoder = Encoder.load(path)
    seen, held = (spectra(encoder, windows_of(NEW)[part]) for part in (slice(20, 40), slice(20)))
    kept, bounds = training.optimise(encoder.network, seen, held, jax.random.key(0), 1e9)
    assert np.argmax(bounds) == 0 < len(bounds) - 1 == training._PATIENCE
    np.testing.assert_array_equal(*(n.decoder.layers[0].weight for n in (kept, encoder.network)))


@pytest.mark.parametrize(("count", "most"), [(10, 100), (1000, 1000), (50_000, 2000)])
def test_held_out_windows_come_in_blocks_and_are_never_trained_on(count, most):
    seen, held = training.split(count, most, np.random.default_rng(0))
    assert not set(seen) & set(held)
    assert len(seen) + len(held) == pytest.approx(min(count, most), abs=2)
    assert 0.1 < len(held) / min(count, most) <= 0.2
    assert count < 1000 or not set(seen // 20) & set(held // 20)


def windows_of(table):
    return table[["x", "y", "z"]].to_numpy("float32").reshape(-1, 120, 3)


def spectra(encoder, windows):
    scaled = (windows - encoder.scaling[0]) / encoder.scaling[1]
    return transform(scaled)._replace(inputs=encoder.inputs(windows))


def test_the_bound_is_equation_11_with_a_dense_gaussian(path, quick_compiling):
    encoder, windows = Encoder.load(path), windows_of(NEW)[[0, 25, 45]]
    network, data = encoder.network, spectra(encoder, windows)

    @jax.jit
    def at_one_z():
        q = network.posterior(data.inputs)
        guide = handlers.substitute(vae.guide, {"z": q.loc + 0.05})
        loss = TraceMeanField_ELBO().loss(jax.random.key(0), {}, vae.vae, guide, data, network)
        return -loss, q, *network.emission(q.loc + 0.05)

    bound, q, level, waves = jax.device_get(at_one_z())
    cosines = np.cos(np.pi * np.outer(np.arange(1, 120), np.arange(120) + 0.5) / 120) / 60**0.5
    scaled, expected = (windows - encoder.scaling[0]) / encoder.scaling[1], 0.0
    for at, channel in np.ndindex(3, 3):
        variances = np.asarray(waves.scale, float)[at, channel] ** 2
        covariance = vae.LEVEL_ERROR**2 + cosines.T * variances @ cosines
        normal = stats.multivariate_normal(np.full(120, level.loc[at, channel]), covariance)
        expected += normal.logpdf(scaled[at, :, channel]) + np.log(120) / 2  # a level's Jacobian
    expected -= np.sum((q.loc**2 + q.scale**2 - 1) / 2 - np.log(q.scale))
    assert float(bound) == pytest.approx(float(expected), abs=0.05)


def test_reconstructions_have_each_windows_level_size_and_rhythm(path):
    windows = windows_of(NEW)
    mean, sd, draw = Encoder.load(path).reconstruct(windows, seed=0)
    assert abs(mean[:, 0] - windows.mean(axis=1)).max() < 0.05
    assert np.median(abs(np.log(sd[:, 0] / windows.std(axis=1)))) < 0.15
    peaks = abs(np.fft.rfft(draw - mean, axis=1)).sum(axis=2).argmax(axis=1) / 3
    assert np.median(peaks[:20]) == pytest.approx(4.5, abs=0.7)
    assert np.median(peaks[40:]) == pytest.approx(2, abs=0.4)


def test_every_length_has_bands_of_two_frequencies_or_more():
    for length in range(4, 400):
        counts = np.bincount(bands(length))
        assert (counts.sum(), counts.min() >= 2, len(counts) <= 16) == (length - 1, True, True)


@pytest.mark.parametrize(
    ("change", "warning"),
    [({"x": NEW["x"] * 9.8, "z": NEW["z"] * 9.8}, "same unit"), ({"z": -NEW["z"]}, "far from")],
)
def test_other_units_or_a_turned_tag_get_a_warning(path, change, warning):
    table = movezoo.features(NEW.assign(**change), encoder=path)
    assert warning in table.attrs["record"]["warnings"][0]


def test_an_encoder_that_does_not_suit_is_refused(path, tmp_path):
    for options in ({"window": 2}, {"rate": 20}, {"columns": "x,y"}):
        with pytest.raises(InputError, match="The encoder takes"):
            movezoo.features(NEW, encoder=path, **options)
    content = json.loads(path.read_text())
    damaged = {
        "cannot be read": None,
        "not an encoder": path.read_text()[:5000],
        "is damaged": json.dumps(content | {"weights": content["weights"][::-1]}),
        "or is damaged": json.dumps(content | {"scaling": [[0] * 3] * 2}),
        "newer movezoo": json.dumps(content | {"movezoo_encoder": 2}),
    }
    for message, text in damaged.items():
        if text:
            (tmp_path / "e.json").write_text(text)
        with pytest.raises(InputError, match=message):
            movezoo.features(NEW, encoder=tmp_path / "e.json")


@pytest.mark.full
def test_the_seed_decides_the_features(trained):
    learned = trained[1].filter(regex="^z")
    same, other = (movezoo.features(RAW, columns="x,y,z", seed=seed) for seed in (0, 1))
    np.testing.assert_allclose(same[list(learned)], learned, atol=1e-5)
    assert abs(other["z1"] - learned["z1"]).max() > 0.01


@pytest.mark.full
def test_a_fit_of_the_file_finds_the_behaviours(trained, cli):
    status, _ = cli(f"fit gaussian-hsmm {trained[0] / 'features.csv'} --states 3 --out fit")
    table = pd.crosstab(pd.read_csv("fit/states.csv")["state"], RAW["behaviour"][::120].to_numpy())
    assert (status, table.idxmax()["rest"]) == (0, 1)
    assert table.max(axis=1).sum() > 0.95 * 240
