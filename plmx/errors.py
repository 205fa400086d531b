"""The errors that bad input raises."""

import sys
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Real

import sklearn.exceptions

# The packages that call a fit on the user's behalf.
_CALLERS = ("plmx", "sklearn", "joblib")


class PlmxError(ValueError):
    """Input that plmx cannot use. The message names the column, term or argument."""


class ArgumentError(PlmxError, TypeError):
    """An argument that does not exist, or a value of a type that plmx cannot read."""


class NotFittedError(PlmxError, sklearn.exceptions.NotFittedError):
    """A result was asked of a model that has seen no data."""


class TooFewRowsError(PlmxError):
    """The rows so far do not determine a fit. The model can take more."""


class ConvergenceWarning(sklearn.exceptions.ConvergenceWarning):
    """A fit stopped short of its optimum, or has none."""


class ResolutionError(PlmxError):
    """A model's bounded summary is too coarse for the bandwidth."""


def warn_of_convergence(problem: str) -> None:
    """Warn at the user's line, however many calls lie between that and here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _CALLERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(problem, ConvergenceWarning, stacklevel=level)


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that names the nearest of the known names, or lists them."""
    names = [str(option) for option in known]
    by_lower_case = {option.lower(): option for option in names}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    listed = ", ".join(repr(option) for option in names[:30]) or "none"
    return f"The choices are {listed}{', ...' if len(names) > 30 else ''}."


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if not (value is None or isinstance(value, str | Real)) or value not in choices:
        raise PlmxError(f"{argument}={value!r} is not valid. {suggestion(value, choices)}")


def check_count(argument: str, value: object, least: int) -> int:
    """Return a whole number of at least `least`, which may be held as a float."""
    if not (isinstance(value, Real) and float(value).is_integer() and float(value) >= least):
        raise PlmxError(f"{argument} must be a whole number of at least {least}, not {value!r}.")
    return int(float(value))
