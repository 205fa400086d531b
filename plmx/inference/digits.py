"""Numbers as text, with the digits that matter, in columns whose decimal points line up."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from plmx.arrays import Floats

# Rows share one number of decimals unless that would give some this many more than they need.
_MOST_SPARE = 2
_MOST_DECIMALS, _LARGEST_FIXED = 7, 1e10


def number(value: Any) -> str:
    """Four significant digits, and every digit before the point."""
    if isinstance(value, tuple):
        return ", ".join(map(number, value))
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < _LARGEST_FIXED else f"{value:#.4g}"


def fixed(value: float, decimals: int) -> str:
    if np.isnan(value):
        return ""
    return f"{value:z,.{decimals}f}" if abs(value) < _LARGEST_FIXED else f"{value:.3e}"


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else fixed(value, 4)


def to_their_errors(rows: Floats) -> list[list[str]]:
    """Rows that begin with an estimate and its standard error, to two digits of that error.

    The estimate gets three digits or more, unless it is lost in its error.
    """
    estimate, se = np.abs(rows[:, :2].T)
    # An exact fit has only the estimate to go by.
    unit = np.where(se > 0, np.minimum(se, np.maximum(estimate, se) / 10), estimate / 100)
    unit = np.where(unit > 0, unit, 1.0)
    decimals = np.maximum(1 - np.floor(np.log10(unit)), 0).astype(int)
    plain = decimals <= _MOST_DECIMALS
    common = decimals[plain & ~np.isnan(estimate)]
    if len(common) and np.ptp(common) <= _MOST_SPARE:
        decimals[plain] = common.max()
    return [
        [fixed(value, places) if is_plain else number(value) for value in row]
        for row, places, is_plain in zip(rows, decimals, plain, strict=True)
    ]


def aligned(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right, so that their units line up when they are set flush right.

    Words, and numbers with an exponent, are left as they are.
    """
    tails = [re.fullmatch(r"[-<]?[\d,]+(\.\d+|)", cell) for cell in cells]
    most = max((len(own[1]) for own in tails if own), default=0)
    return [
        cell + " " * (most - len(own[1])) if own else cell
        for cell, own in zip(cells, tails, strict=True)
    ]
