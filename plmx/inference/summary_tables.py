"""The summary's tables of coefficients and smooths, as cells of text."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from plmx.data.levels import label_text
from plmx.design.plan import Plan
from plmx.inference import digits
from plmx.inference.fit import Fit

# A term with more rows than the first number shows the second. Likewise a whole table.
_TERM_ROWS, _TABLE_ROWS = (25, 6), (60, 50)
_TWO_DECIMALS = partial(digits.fixed, decimals=2)
_FORMATS = {"p_value": digits.p_value} | dict.fromkeys(("statistic", "df", "edf"), _TWO_DECIMALS)


@dataclass(frozen=True)
class TextTable:
    """Each row is a name and its cells. A row of one cell is a remark across the table."""

    caption: str
    heading: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, heading: list[str], rows: list[list[str]]) -> "TextTable":
        names, *columns = zip(*(row for row in rows if len(row) > 1), strict=True)
        padded = zip(names, *map(digits.aligned, columns), strict=True)
        rows = [list(next(padded)) if len(row) > 1 else row for row in rows]
        return cls(caption, ["", *heading], rows)


def coefficient_table(fit: Fit, plan: Plan, full: bool) -> TextTable:
    coefficients = fit.coefficients
    table, keys = coefficients.table(), coefficients.keys
    terms = [plan.terms.linear[term].label if term >= 0 else None for term, _ in keys]
    shown = _shown(terms, full, "coef_table()")
    places = [own for own in shown if isinstance(own, int)]
    columns = dict(zip(table.columns.tolist(), table.to_numpy().T, strict=True))
    intervals = np.array([columns[own] for own in ("estimate", "se", "lower", "upper")]).T[places]
    texts, rows = iter(digits.to_their_errors(intervals)), []
    for place in shown:
        if isinstance(place, str):
            rows.append([place])
            continue
        term = keys[place][0]
        if term >= 0 and (not place or keys[place - 1][0] != term):
            (slot, *others), levels = plan.linear[term], fit.tally.levels
            if (
                not others
                and slot in levels
                and (first := levels[slot].ordered()[0],) != keys[place][1]
            ):
                rows.append([f"{terms[place]}[{label_text(first)}]", "baseline", *[""] * 5])
        estimate, *rest = next(texts)
        test = [_FORMATS[own](columns[own][place]) for own in ("statistic", "p_value")]
        rows.append([coefficients.names[place], estimate or "aliased", *rest, *test])
    heading = ["estimate", "se", "2.5%", "97.5%", "z" if np.isinf(coefficients.df) else "t", "p"]
    caption = f"Coefficients (standard errors: {coefficients.covariance_name})"
    return TextTable.of(caption, heading, rows)


def smooth_table(fit: Fit, plan: Plan, full: bool) -> TextTable:
    table = fit.smooth_table()
    names, columns = table.index.tolist(), table.columns.tolist()
    labels = [own.label for own in plan.terms.smooths]
    terms = [next((own for own in labels if name.startswith(f"{own}[")), name) for name in names]
    formats = [_FORMATS.get(column, digits.number) for column in columns]
    cells = [
        [name, *(format(value) for format, value in zip(formats, values, strict=True))]
        for name, values in zip(names, table.to_numpy(object), strict=True)
    ]
    shown = _shown(terms, full, "smooth_table()")
    rows = [cells[own] if isinstance(own, int) else [own] for own in shown]
    heading = [{"statistic": "F", "p_value": "p"}.get(own, own) for own in columns]
    return TextTable.of("Smooths", heading, rows)


def _shown(terms: Sequence[Hashable], full: bool, source: str) -> list[int | str]:
    """The positions of the rows to show, with a remark in place of each run that is left out."""
    shown: list[int | str] = []
    for term, run in groupby(range(len(terms)), terms.__getitem__):
        places = list(run)
        if full or len(places) <= _TERM_ROWS[0]:
            shown += places
        else:
            shown += places[: _TERM_ROWS[1]]
            shown.append(f"... and {len(places) - _TERM_ROWS[1]:,} more for {term}, in {source}")
    if full or len(shown) <= _TABLE_ROWS[0]:
        return shown
    last = max(own for own in shown[: _TABLE_ROWS[1]] if isinstance(own, int))
    return [*shown[: shown.index(last) + 1], f"... and {len(terms) - last - 1:,} more, in {source}"]
