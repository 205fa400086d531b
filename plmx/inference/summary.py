"""The printed summary, as text and as notebook HTML."""

import unicodedata
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.inference.fit import Fit

_HEADINGS = {"p_value": "p", "lower": "2.5%", "upper": "97.5%"}


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, some facts, some tables of text with their captions, and closing lines."""

    title: str
    facts: dict[str, str]
    tables: dict[str, list[list[str]]]
    closing: list[str]

    @classmethod
    def of(cls, fit: Fit, plan: Plan, tally: Tally) -> "Summary":
        rows = f"{tally.n_obs:,} used, {tally.n_dropped:,} dropped as missing"
        if tally.n_weightless:
            rows += f", {tally.n_weightless:,} with zero weight"
        facts = {"Formula": plan.terms.text(), "Rows": rows}
        if plan.weights is not None:
            facts["Weights"] = plan.weights
        tables = {}
        coefficients = fit.coefficients.table()
        if len(coefficients):
            caption = f"Coefficients (standard errors: {fit.coefficients.covariance_name})"
            letter = "z" if np.isinf(fit.coefficients.df) else "t"
            tables[caption] = _cells(coefficients.rename(columns={"statistic": letter}))
        if plan.smooths:
            tables["Smooths"] = _cells(fit.smooth_table().rename(columns={"statistic": "F"}))
        closing = [
            ", ".join(
                f"{name} {value:{'.4g' if abs(value) < 1e3 else ',.1f'}}"
                for name, value in fit.statistics().items()
            )
        ]
        if coefficients["estimate"].isna().any():
            closing.append("An aliased column is spanned by a smooth or by the columns above it.")
        if not fit.converged:
            closing.append("The fit did not converge.")
        return cls(fit.title, facts, tables, closing + fit.notes())

    def __repr__(self) -> str:
        lines = [self.title, *(f"{name + ':':<9}{value}" for name, value in self.facts.items())]
        for caption, cells in self.tables.items():
            widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
            lines += ["", caption]
            for name, *rest in cells:
                numbers = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
                lines.append(
                    "  ".join([name + " " * (widths[0] - _width(name)), *numbers]).rstrip()
                )
        return "\n".join([*lines, "", *self.closing])

    def _repr_html_(self) -> str:
        # Notebooks typeset $...$ unless they find one of these classes.
        parts = ['<div class="tex2jax_ignore mathjax_ignore">', f"<p><b>{escape(self.title)}</b>"]
        parts += [f"<br>{name}: {escape(value)}" for name, value in self.facts.items()]
        parts.append("</p>")
        for caption, (heading, *body) in self.tables.items():
            parts.append(f'<table><caption style="text-align:left">{escape(caption)}</caption>')
            parts.append(_html_row(heading, "th"))
            parts += [_html_row(cells, "td") for cells in body]
            parts.append("</table>")
        return "".join([*parts, "<p>", "<br>".join(map(escape, self.closing)), "</p></div>"])


def _html_row(cells: list[str], tag: str) -> str:
    rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
    return f'<tr><th style="text-align:left">{escape(cells[0])}</th>{rest}</tr>'


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _cells(table: pd.DataFrame) -> list[list[str]]:
    cells = [["", *(_HEADINGS.get(column, column) for column in table.columns)]]
    for name, *values in table.itertuples():
        if table.columns[0] == "estimate" and np.isnan(values[0]):
            cells.append([name, "aliased", *[""] * (len(values) - 1)])
        else:
            cells.append([name, *map(_format, table.columns, values)])
    return cells


def _format(column: str, value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(_format(column, own) for own in value)
    if isinstance(value, int):
        return f"{value:,}"
    if np.isnan(value):
        return ""
    if column == "p_value":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column in ("t", "z", "F", "df", "edf") and abs(value) < 1e6:
        return f"{value:.2f}"
    return f"{value:#.4g}".rstrip(".")
