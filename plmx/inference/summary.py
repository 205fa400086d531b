"""The printed summary, as text and as notebook HTML."""

import textwrap
import unicodedata
from dataclasses import dataclass
from html import escape
from itertools import compress

import numpy as np

from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.inference import digits
from plmx.inference.fit import Fit
from plmx.inference.summary_tables import TextTable, coefficient_table, smooth_table

_WIDTH = 80
_LEAST_NAME_WIDTH = 28
_CORRECTED = (
    "The coefficients' intervals and p-values allow for few or unequal clusters, so they do not "
    "follow from se and t alone."
)
_MOST_FORMULA = 400
_LEFT = "text-align:left;vertical-align:baseline;padding:.15em 1.2em .15em 0"
_NUMBER = "text-align:right;padding:.15em 0 .15em 1.2em;white-space:pre;font-family:monospace"


@dataclass(frozen=True, repr=False)
class Summary:
    """What was fitted, its tables, its measures of fit, and what a reader should know of it."""

    title: str
    target: str
    facts: dict[str, str]
    problems: list[str]
    tables: list[TextTable]
    statistics: dict[str, str]
    notes: list[str]

    @classmethod
    def of(cls, fit: Fit, plan: Plan, tally: Tally, full: bool = False) -> "Summary":
        rows = f"{tally.n_obs:,} used, {tally.n_dropped:,} dropped as missing"
        if tally.n_weightless:
            rows += f", {tally.n_weightless:,} with zero weight"
        formula = plan.terms.text()
        if len(formula) > _MOST_FORMULA and not full:
            formula = f"{formula[:_MOST_FORMULA].rsplit(' + ', 1)[0]} + ..."
        facts = {"Formula": formula, "Rows": rows}
        if plan.weights is not None:
            facts["Weights"] = plan.weights
        facts["Converged"] = "yes" if fit.converged else "no"

        response = plan.variables[0].label
        target, scale = f"This estimates {fit.target(response)}.", fit.effect_scale(response)
        if scale != response:
            target += f" The terms add up to {scale}."
        tables = [coefficient_table(fit, plan, full)] if fit.coefficients.keys else []
        tables += [smooth_table(fit, plan, full)] if plan.smooths else []
        statistics = {
            # Criteria are compared by their differences.
            name: digits.fixed(value, 1) if abs(value) >= 100 else digits.number(value)
            for name, value in fit.statistics().items()
            if not np.isnan(value)
        }
        notes = fit.notes()
        if fit.coefficients.keys and fit.coefficients.clusters is not None:
            notes = [*notes, _CORRECTED]
        if aliased := list(compress(fit.coefficients.names, np.isnan(fit.coefficients.estimate))):
            # The table may be cut short before them.
            names = ", ".join(aliased[:3]) + f" and {len(aliased) - 3:,} more" * (len(aliased) > 3)
            note = f"An aliased column is spanned by a smooth or by the columns above it: {names}."
            notes = [note, *notes]
        return cls(fit.title, target, facts, fit.problems(), tables, statistics, notes)

    def __repr__(self) -> str:
        parts = [
            _wrapped(self.title) + _wrapped(self.target),
            [line for name, own in self.facts.items() for line in _wrapped(own, f"{name:<11}")]
            + [line for own in self.problems for line in _wrapped(own, "Warning    ")],
            *(_wrapped(table.caption) + _table_lines(table) for table in self.tables),
            ["Fit", *_statistic_lines(self.statistics)],
            ["Notes", *(line for own in self.notes for line in _wrapped(own, "- "))],
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if len(lines) > 1)

    def _repr_html_(self) -> str:
        # Notebooks typeset $...$ unless they find one of these classes.
        parts = ['<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em">']
        parts.append(f"<p><b>{escape(self.title)}</b><br>{escape(self.target)}</p>")
        facts = [*self.facts.items(), *(("Warning", own) for own in self.problems)]
        parts.append(_html_table("", [_html_row([*own], _LEFT) for own in facts]))
        for table in self.tables:
            rows = [_html_row(table.heading, _NUMBER + ";border-bottom:1px solid", "th")]
            parts.append(_html_table(table.caption, rows + list(map(_html_row, table.rows))))
        if self.statistics:
            parts.append(_html_table("Fit", [_html_row([*own]) for own in self.statistics.items()]))
        if self.notes:
            items = "".join(f"<li>{escape(own)}</li>" for own in self.notes)
            parts.append(f'<b>Notes</b><ul style="margin-top:.3em">{items}</ul>')
        return "".join([*parts, "</div>"])


def _wrapped(text: str, opening: str = "") -> list[str]:
    if 0 < len(text) <= _WIDTH - len(opening) and text.isprintable():
        return [(opening + text).rstrip()]
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=opening,
        subsequent_indent=" " * len(opening),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table_lines(table: TextTable) -> list[str]:
    """A name that would push the numbers off the screen gets a line of its own."""
    names, *columns = zip(table.heading, *(own for own in table.rows if len(own) > 1), strict=True)
    widths = [2 + max(map(len, column)) for column in columns]
    room = max(_WIDTH - sum(widths), _LEAST_NAME_WIDTH)
    indent = max(own for own in map(_width, names) if own <= room)
    lines = []
    for name, *cells in (table.heading, *table.rows):
        if not cells or _width(name) > indent:
            lines.append(name)
            name = ""
        if cells:
            numbers = "".join(map(str.rjust, cells, widths))
            lines.append((name + " " * (indent - _width(name)) + numbers).rstrip())
    return lines


def _statistic_lines(statistics: dict[str, str]) -> list[str]:
    left, right = (max(map(len, own), default=0) for own in (statistics, statistics.values()))
    return [f"{name:<{left}}  {value:>{right}}" for name, value in statistics.items()]


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
        if not unicodedata.combining(letter)
    )


def _html_table(caption: str, rows: list[str]) -> str:
    style = "caption-side:top;text-align:left;font-weight:bold;color:inherit;white-space:nowrap"
    top = f'<caption style="{style}">{escape(caption)}</caption>' if caption else ""
    style = "border-collapse:collapse;margin:0 0 1em;width:auto;table-layout:auto"
    return f'<table style="{style}">{top}{"".join(rows)}</table>'


def _html_row(cells: list[str], style: str = _NUMBER, tag: str = "td") -> str:
    name, *rest = map(escape, cells)
    if not rest:
        return f'<tr><td colspan="99" style="{_LEFT}"><i>{name}</i></td></tr>'
    numbers = "".join(f'<{tag} style="{style}">{cell}</{tag}>' for cell in rest)
    return f'<tr><th scope="row" style="{_LEFT};font-weight:normal">{name}</th>{numbers}</tr>'
