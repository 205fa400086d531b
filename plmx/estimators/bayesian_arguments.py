"""Checks the arguments of `BayesianPLM`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.design.correlation import GAUSSIAN, Detail
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.design.warp import Warp
from plmx.errors import PlmxError, check_choice, check_count
from plmx.estimators.one_smooth import axis_values
from plmx.inference.effects import given_table, term_block
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.settings import Settings

MOST_KNOTS, MOST_AXES = 4_000, 50


def read_settings(given: Mapping[str, Any], plan: Plan, seed: int) -> Settings:
    """`given` holds the estimator's arguments by name."""
    if (n_axes := len(plan.smooths[0])) > MOST_AXES:
        raise PlmxError(f"The smooth has {n_axes:,} variables, and the most is {MOST_AXES}.")
    knots, count, scale = given["knots"], given["n_knots"], given["length_scale"]
    for name, choice in (("knots", "published"), ("n_knots", "auto")):
        if isinstance(given[name], str):
            check_choice(name, given[name], (choice,))
    points = None if knots is None or isinstance(knots, str) else _read_knots(knots, plan)
    n_knots = None if isinstance(count, str) else _knot_count("n_knots", count)
    if points is not None and n_knots not in (None, points.shape[1]):
        raise PlmxError(f"n_knots={n_knots}, but knots= holds {points.shape[1]}.")
    prior = _read_prior(given["prior"], n_knots if points is None else points.shape[1])
    if given["method"] == "gp" and (n_knots or knots is not None or prior.covariance is not None):
        raise PlmxError('method="gp" has no knots, so it takes no knots, n_knots or prior["V"].')
    ratio = given["signal_ratio"]
    if prior.covariance is not None and ratio is not None:
        raise PlmxError('Give either signal_ratio= or prior["V"], not both.')
    settings = Settings(
        _smoothness(given["kernel"], given["nu"]),
        None if scale is None else _read_length_scale(scale, plan),
        None if ratio is None else _positive("signal_ratio", ratio),
        points,
        n_knots,
        isinstance(knots, str),
        n_knots or _knot_count("max_knots", given["max_knots"]),
        prior,
        check_count("max_iter", given["max_iter"], 1),
        seed,
        warp=_read_warp(given["warp"], plan),
        detail=_read_detail(given["detail"], plan),
    )
    has_detail = isinstance(settings.detail, Detail)
    if given["method"] == "gp" and (has_detail or settings.given_warp):
        raise PlmxError('method="gp" has one length scale an axis, and takes no warp or detail.')
    if has_detail and not settings.fixes_basis:
        raise PlmxError("A given detail= needs a given kernel, length_scale and knots as well.")
    return settings


def _is_auto(argument: str, given: Any) -> bool:
    if given is not None:
        check_choice(argument, given, ("auto",))
    return given is not None


def _read_warp(warp: Any, plan: Plan) -> Warp | bool:
    if warp is None or isinstance(warp, str):
        return _is_auto("warp", warp)
    labels = plan.labels(plan.smooths[0])
    if not isinstance(warp, Mapping):
        raise PlmxError(f"warp must map variables to pairs (centre, width), not {warp!r}.")
    pairs = np.zeros((2, len(labels)))
    for key, given in warp.items():
        check_choice("A key of warp", key, labels)
        pair = _floats(given)
        if pair.shape != (2,) or not (abs(pair[0]) < 1e140 and 1e-140 < pair[1] < 1e140):
            raise PlmxError(f"warp[{key!r}] must be a centre and a positive width, not {given!r}.")
        pairs[:, labels.index(key)] = pair
    return bool(warp) and Warp(*pairs)


def _read_detail(detail: Any, plan: Plan) -> Detail | bool:
    if detail is None or isinstance(detail, str):
        return _is_auto("detail", detail)
    if not isinstance(detail, Mapping) or set(detail) != {"length_scale", "share"}:
        raise PlmxError(f'detail must be a mapping of "length_scale" and "share", not {detail!r}.')
    scale = _read_length_scale(detail["length_scale"], plan, 'detail["length_scale"]')
    return Detail(scale, _positive('detail["share"]', detail["share"]))


def _smoothness(kernel: Any, nu: Any) -> tuple[float, ...]:
    check_choice("kernel", kernel, ("auto", "gaussian", "matern"))
    check_choice("nu", nu, (None, 2.5, 1.5))
    if kernel == "gaussian" and nu is not None:
        raise PlmxError('nu is the smoothness of a Matern kernel, and kernel="gaussian".')
    matern = (2.5, 1.5) if nu is None else (float(nu),)
    return (GAUSSIAN,) * (kernel != "matern") + matern * (kernel != "gaussian")


def _read_length_scale(scale: Any, plan: Plan, argument: str = "length_scale") -> Floats:
    labels = plan.labels(plan.smooths[0])
    if isinstance(scale, pd.Series) and not isinstance(scale.index, pd.RangeIndex):
        scale = scale.to_dict()
    if isinstance(scale, Mapping):
        for key in scale:
            check_choice(f"A key of {argument}", key, labels)
        scale = [scale.get(label) for label in labels]
    return axis_values(argument, scale, len(labels))


def read_points(argument: str, given: Any, plan: Plan, tally: Tally | None = None) -> Floats:
    """Values of the smooth's variables, with one line an axis. Without a tally, of any kind."""
    slots = plan.smooths[0]
    table = given_table(given, plan.labels(slots), argument)
    block = term_block(plan, tally or Tally(), slots, plan.terms.smooths[0].label, table, argument)
    return np.array(block.numbers(slots))


def _read_knots(knots: Any, plan: Plan) -> Floats:
    points = read_points("knots", knots, plan)
    _knot_count("knots", points.shape[1])
    if np.unique(points, axis=1).shape != points.shape:
        raise PlmxError("knots= holds the same point twice.")
    return points


def _knot_count(argument: str, count: Any) -> int:
    if (count := check_count(argument, count, 1)) > MOST_KNOTS:
        raise PlmxError(f"{argument}= asks for {count:,} knots, and the most is {MOST_KNOTS:,}.")
    return count


def _positive(argument: str, value: Any) -> float:
    if not (isinstance(value, Real) and 1e-100 < float(value) < 1e100):
        raise PlmxError(f"{argument} must be a positive number, not {value!r}.")
    return float(value)


def _floats(value: Any) -> Floats:
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        return np.array(np.nan)


def _read_prior(prior: Any, n_knots: int | None) -> Prior:
    """`n_knots` is None unless the user fixed it."""
    if prior is None:
        return Prior()
    if not isinstance(prior, Mapping):
        raise PlmxError(f'prior must be a mapping with any of "mu", "V", "a", "q", not {prior!r}.')
    for key in prior:
        check_choice("A key of prior", key, ("mu", "V", "a", "q"))
    shape, rate = (_numbers(key, prior.get(key, 0.0), 0, None) for key in "aq")
    if min(shape, rate) < 0:
        raise PlmxError('prior["a"] and prior["q"] must not be negative.')
    if "V" not in prior:
        if "mu" in prior:
            raise PlmxError('prior["mu"] needs prior["V"], the covariance about that mean.')
        return Prior(float(shape), float(rate))
    covariance = _numbers("V", prior["V"], 2, n_knots)
    if not _is_covariance(covariance):
        raise PlmxError('prior["V"] must be positive, or a symmetric positive definite matrix.')
    mean = prior.get("mu", 0.0)
    fitted = isinstance(mean, str) and mean == "ml"
    mean = None if fitted else _numbers("mu", mean, 1, n_knots)
    return Prior(float(shape), float(rate), mean, covariance)


def _is_covariance(given: Floats) -> bool:
    if given.ndim < 2:
        return bool((given > 0).all())
    blur = 1e-12 * given.max()
    symmetric = (given.diagonal() > 0).all() and np.abs(given - given.T).max() <= blur
    return bool(symmetric and np.linalg.eigvalsh(given)[0] > -blur)


def _numbers(key: str, value: Any, most_axes: int, n_knots: int | None) -> Floats:
    numbers = _floats(value)
    if numbers.ndim > most_axes or not np.isfinite(numbers).all():
        forms = ("a number", 'a number, one for each knot, or "ml"', "a number, vector or matrix")
        raise PlmxError(f'prior["{key}"] must be finite, and {forms[most_axes]}, not {value!r}.')
    if numbers.ndim and n_knots is None:
        raise PlmxError(f'prior["{key}"] has a value for each knot, so give knots= or n_knots=.')
    if numbers.shape != (n_knots,) * numbers.ndim:
        raise PlmxError(f'prior["{key}"] has the shape {numbers.shape}, for {n_knots} knots.')
    return numbers
