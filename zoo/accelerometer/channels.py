"""Accelerometer channel statistics, and checks for stuck sensors, outliers and wrong units."""

import numpy as np

from movezoo.accelerometer.windows import Windows
from movezoo.models.parts.errors import InputError

_WILD = 50  # a peak over this many times the 90th percentile of the windows' peaks is suspect


def measure(windows: Windows, warnings: list[str], refuse_constant: bool) -> np.ndarray:
    """(2, channels) the mean and standard deviation of all samples. Warns of a faulty sensor."""
    origin, count = windows.take([0])[0, 0].astype(float), len(windows.table)
    total, squares, flat = np.zeros((3, len(windows.channels)))
    peaks = []
    for chunk in windows.chunks():
        peaks.append(abs(chunk).max(axis=1))
        shifted = chunk - origin
        total += shifted.mean(axis=1).sum(axis=0)
        squares += (shifted**2).mean(axis=1).sum(axis=0)
        flat += (chunk == chunk[:, :1]).all(axis=1).sum(axis=0)
    spread = np.sqrt((squares / count - (total / count) ** 2).clip(0)).astype(np.float32)
    for name, sd, stuck in zip(windows.channels, spread, flat, strict=True):
        if not sd and refuse_constant:
            raise InputError(f"Column {name!r} is constant. Choose others with --columns.")
        if stuck > 0.05 * count:
            warnings.append(
                f"Column {name!r} is constant within {stuck:,.0f} of {count:,} windows. If its "
                "sensor stuck, leave it out of --columns, or a fit will take that for a behaviour."
            )
    for name, peak in zip(windows.channels, np.concatenate(peaks).T, strict=True):
        if 0 < _WILD * (usual := np.quantile(peak, 0.9, method="lower")) < peak.max():
            where = windows.table.iloc[peak.argmax()]
            warnings.append(
                f"Column {name!r} reaches a size of {peak.max():.6g}, in the window of "
                f"{where['id']!r} at {where['time']}, while most stay within {usual:.3g}. If that "
                "is a code for a failed reading, empty those cells, since it distorts the features."
            )
    return np.array([origin + total / count, spread], np.float32)


def doubt_novelty(scaling: np.ndarray, trained: np.ndarray, strange: float) -> list[str]:
    """Warnings if new data are unlike those that trained the encoder.

    `scaling` and `trained` are the (2, channels) means and standard deviations of the new and the
    training samples. `strange` is the share of windows with an input over 5 standard deviations
    from the training mean.
    """
    ratio = np.linalg.norm(scaling.astype(float)) / np.linalg.norm(trained.astype(float))
    if not 1 / 3 < ratio < 3:
        return [
            f"These samples are {ratio:.2g} times the size of those that trained the encoder. "
            "Convert them to the same unit, or their features mean nothing."
        ]
    if strange > 0.1:
        return [
            f"{strange:.0%} of the windows are far from those that trained the encoder. Check the "
            "unit and how the tag sits, or train on these recordings too."
        ]
    return []
