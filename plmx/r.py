"""plmx models as R objects, through rpy2 or reticulate.

`to_r` is for Python users, and `SCRIPT` is the file that R users source. That file calls the rest.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, partial, wraps
from itertools import count
from typing import Any

import numpy as np

from plmx import registry
from plmx.data import r_frames
from plmx.errors import ArgumentError, PlmxError, check_choice
from plmx.estimators.base import Estimator
from plmx.estimators.gam import GAM

SCRIPT = str(r_frames.SCRIPT)

# The functions that R objects made by `to_r` may still call.
_held: dict[float, Callable[..., Any]] = {}
_keys = count(0.0)


def to_r(model: Estimator) -> Any:
    """A fitted model as an R object, with R's `coef`, `vcov`, `confint`, `predict` and `print`.

    It stands for the model as it is now, whatever rows the model takes later.
    """
    try:
        from rpy2 import robjects
    except ImportError as error:
        raise ImportError("R objects need R and rpy2: pip install rpy2") from error
    return robjects.ListVector(r_frames.script()[".plmx_object"](_as_r(_parts(model))))


def _as_r(value: Any) -> Any:
    """The R value that reticulate would make."""
    from rpy2 import rinterface

    if isinstance(value, dict):
        return rinterface.baseenv["list"](**{name: _as_r(own) for name, own in value.items()})
    if callable(value):
        _held[key := next(_keys)] = value
        return r_frames.script()[".plmx_held"](_caller(), key)
    if isinstance(value, str | list):
        return rinterface.StrSexpVector([value] if isinstance(value, str) else value)
    if isinstance(value, bool):
        return rinterface.BoolSexpVector([value])
    return rinterface.FloatSexpVector(np.ravel(value).astype(np.float64))


@cache
def _caller() -> Any:
    """An R function that calls a held function or, given its key alone, lets it go.

    There is one for good, since R crashes if it calls one whose Python wrapper has been freed.
    """
    from rpy2 import rinterface

    def call(key: Any, *arguments: Any) -> Any:
        if not arguments:
            del _held[key[0]]
            return key
        return _as_r(_held[key[0]](*map(r_frames.from_r, arguments)))

    return rinterface.rternalize(call)


def _relayed(function: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """Return warnings and errors as values, for R to signal as its own."""

    @wraps(function)
    def relay(*arguments: Any) -> dict[str, Any]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                answer = {"value": function(*arguments)}
            except PlmxError as error:
                answer = {"error": str(error)}
            except Exception as error:
                answer = {"error": f"{type(error).__name__}: {error}"}
        return {**answer, "warnings": list(dict.fromkeys(str(own.message) for own in caught))}

    return relay


@_relayed
def fit(
    estimator: str, formula: str, frames: Sequence[Any], arguments: Mapping[str, Any]
) -> Estimator:
    arguments = dict(arguments)
    tables = [r_frames.decoded_frame(own) for own in frames]
    # R users give weights as a vector, as well as by name.
    weights = arguments.pop("weights") if np.ndim(arguments.get("weights", 0)) else None
    model = registry.create(estimator, formula, **arguments)
    return model.fit(tables[0] if len(tables) == 1 else tables, sample_weight=weights)


def _parts(model: Estimator) -> dict[str, Any]:
    if not isinstance(model, Estimator):
        raise ArgumentError(f"Expected a fitted plmx model, not {type(model).__name__}.")
    coefficients = model._fit.coefficients
    return {
        "names": list(coefficients.names),
        "estimate": coefficients.estimate.copy(),
        "vcov": coefficients.covariance.flatten(),
        "nobs": float(model.n_obs_),
        "df": float(coefficients.df),
        "converged": bool(model.converged_),
        "summary": str(model.summary()),
        # A model's state is immutable, so a shallow copy keeps it.
        "ask": partial(_answer, copy(model)),
    }


describe = _relayed(_parts)


@_relayed
def _answer(model: Estimator, question: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if "frame" in arguments:
        arguments["frame"] = r_frames.decoded_frame(arguments["frame"])
    lines = _QUESTIONS[question](model, **arguments)
    return {name: np.array(values) for name, values in lines.items()}


def _predict(
    model: Estimator, frame: Any, scale: str, se: bool, interval: str, level: float, unseen: str
) -> dict[str, Any]:
    options = {"unseen": unseen}
    if isinstance(model, GAM) and not model._gam.family.is_linear:
        if interval == "prediction" and scale == "link":
            raise PlmxError('With this family, interval = "prediction" needs type = "response".')
        options["scale"] = scale
    if interval == "none" and not se:
        return {"fit": model.predict(frame, **options)}
    kind = "observation" if interval == "prediction" else "mean"
    table = model.predict_interval(frame, level, kind, **options)
    # In R, se.fit is that of the mean, whatever the interval.
    means = model.predict_interval(frame, level, **options) if se and kind != "mean" else table
    return {"fit": table.estimate, "se": means.se, "lwr": table.lower, "upr": table.upper}


def _residuals(model: Estimator, frame: Any, kind: str) -> dict[str, Any]:
    if isinstance(model, GAM):
        return {"residuals": model.residuals(frame, kind=kind)}
    check_choice("type", kind, ("response",))
    return {"residuals": model.residuals(frame)}


def _confint(model: Estimator, level: float) -> dict[str, Any]:
    table = model.coef_table(level)
    return {"lower": table.lower, "upper": table.upper}


_QUESTIONS: dict[str, Callable[..., dict[str, Any]]] = {
    "predict": _predict,
    "residuals": _residuals,
    "confint": _confint,
}
