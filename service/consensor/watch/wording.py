"""Figures as people read them, on the page and in the terminal."""

from typing import Final

import numpy as np

UNKNOWN: Final = "-"


def percent(fraction: float | None) -> str:
    """
    >>> percent(0.9734), percent(None), percent(float("nan"))
    ('97.3%', '-', '-')
    """
    return UNKNOWN if fraction is None or np.isnan(fraction) else f"{fraction:.1%}"


def amount(value: float | None) -> str:
    """Three significant digits, or all of the whole ones, and never an exponent.

    >>> amount(12345.6), amount(1.2345), amount(0.00002), amount(None)
    ('12,346', '1.23', '0.00002', '-')
    """
    if value is None or np.isnan(value):
        return UNKNOWN
    if abs(value) >= 100:
        return f"{value:,.0f}"
    # Twelve places hide what is left over when a correction takes back a sum.
    return np.format_float_positional(round(value, 12) + 0.0, 3, fractional=False, trim="-")


def duration(seconds: float) -> str:
    """
    >>> duration(45), duration(600), duration(30_000)
    ('45 s', '10 min', '8 h')
    """
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7_200 else f"{seconds / 3_600:.0f} h"
