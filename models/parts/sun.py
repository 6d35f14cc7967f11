"""Solar elevation from time and position."""

import numpy as np

_NOON_2000 = np.datetime64("2000-01-01T12:00")


def sun_elevation(time: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Degrees above the horizon at UTC times, without refraction.

    The series is the Astronomical Almanac's short one, good to 0.02 degrees from 1950 to 2050.
    """
    days = (time - _NOON_2000) / np.timedelta64(1, "D")
    anomaly = np.radians(357.528 + 0.9856003 * days)
    along = 280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly)
    along, tilt, lat = np.radians(along), np.radians(23.439 - 4e-7 * days), np.radians(lat)
    ascension = np.arctan2(np.cos(tilt) * np.sin(along), np.cos(along))
    declination = np.arcsin(np.sin(tilt) * np.sin(along))
    hour_angle = np.radians(280.46062 + 360.98564737 * days + lon) - ascension
    sine = np.sin(lat) * np.sin(declination)
    sine += np.cos(lat) * np.cos(declination) * np.cos(hour_angle)
    return np.degrees(np.arcsin(sine.clip(-1, 1)))
