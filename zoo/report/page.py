"""report.html."""

from typing import Any

from movezoo.result import Fit


def render(fit: Fit, timezone: Any = None) -> str:
    return fit.parameters.to_html()
