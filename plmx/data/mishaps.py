"""Signs that a table was read or put together wrongly, each with a sentence that says so."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

from plmx.data.columns import Label
from plmx.errors import PlmxError, suggestion

# Up to this many dates or amounts, such as a survey's waves or a trial's doses, may well be levels.
_FEW_LEVELS = 20
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\s*(?:\d{{1,4}}[-/. ]+(?:\d\d?|{_MONTH})[-/., ]+\d{{1,4}}|{_MONTH} \d\d?,? \d{{4}}"
    r"|\d\d?:\d\d)(?:[ T:].*)?",
    re.IGNORECASE,
)
_INDEXED = (pd.Series, pd.DataFrame)
_AMOUNT = re.compile(r"\s*[-+]?\d[\d.,]*\s*(\D+)")


def why_absent(name: str, names: Sequence[str]) -> str:
    """What most likely became of a column that is not among the names."""
    for own in names:
        if own.strip() == name:
            return f"It has {own!r}: strip the spaces from its names."
        if name in re.split(r"""["' ]*[;,|\t]["' ]*""", own.strip("\"'")) and len(names) == 1:
            return f"It came in as the one column {own[:80]!r}: read it with its own separator."
    unnamed = 2 * sum(own.startswith("Unnamed: ") for own in names) >= max(len(names), 1)
    return suggestion(name, names) + " Is there a line above the file's header?" * unnamed


# A stream's blocks mostly repeat their labels.
@lru_cache(maxsize=32)
def check_labels(name: str, labels: frozenset[Label]) -> None:
    """Refuse a factor whose labels differ only in spaces, or are dates or amounts."""
    texts = [own for own in labels if isinstance(own, str)]
    problem = None
    if len({*map(str.strip, texts)}) < len(texts):
        stem = Counter(sorted(map(str.strip, texts))).most_common(1)[0][0]
        first, second, *_ = sorted(own for own in texts if own.strip() == stem)
        problem = f"has both {first!r} and {second!r}. Strip the spaces from its labels"
    elif len(texts) > _FEW_LEVELS:
        units = Counter(found[1] for found in map(_AMOUNT.fullmatch, texts) if found)
        if 2 * len(dates := [*filter(_DATE.fullmatch, texts)]) > len(texts):
            problem = f"holds dates or times as text, such as {min(dates)!r}. Convert it to dates"
        elif 2 * max(units.values(), default=0) > len(texts):
            amount = min(filter(_AMOUNT.fullmatch, texts))
            problem = f"holds numbers with a unit, such as {amount!r}. Convert it to numbers"
    if problem:
        raise PlmxError(
            f"Column {name!r} {problem}, or write factor({name}) to keep each as a level."
        )


def check_same_order(columns: Mapping[Any, Any]) -> None:
    """Refuse pandas objects that have the same rows, going by their indexes, in different orders.

    Rows are matched by position, as in scikit-learn, where pandas would match them by label.
    """
    indexes = [(name, own.index) for name, own in columns.items() if isinstance(own, _INDEXED)]
    for name, own in indexes[1:]:
        first, index = indexes[0]
        if own.equals(index) or (len(own), own.nlevels) != (len(index), index.nlevels):
            continue
        if index.isin(own).all() and own.isin(index).all():
            raise PlmxError(
                f"The index of {name} has the rows of {first} in another order. Reindex it to "
                "match them by label, or pass its to_numpy() to match them by position."
            )
