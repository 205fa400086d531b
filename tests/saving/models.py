"""Models that between them hold every kind of record, and the results that they give."""

import importlib.util
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import plmx
from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, SubsampledGAM
from tests.tables import simulated, streamed

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "plmx-harmonic"


@cache
def harmonic():
    """The example plugin's class, without installing it."""
    spec = importlib.util.spec_from_file_location("plmx_harmonic", EXAMPLE / "plmx_harmonic.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.HarmonicRegression


def rows(n_rows=80, seed=0):
    frame = simulated(n_rows, seed)
    count = np.random.default_rng(seed).poisson(np.exp(0.5 + 0.15 * frame.y))
    return frame.assign(count=count, size=np.exp(frame.y / 5), won=np.where(count > 1, "yes", "no"))


def _fit(model, n_rows=80):
    return lambda: model.fit(rows(n_rows))


def _stream(model, n_rows=80, size=30):
    return lambda: streamed(model, rows(n_rows).round({"z": 1}), size)


def _removed():
    model = IncrementalOLS("y ~ x1 + g", cov_type="cluster", cluster="firm").partial_fit(rows())
    return model.remove(rows()[:10]).partial_fit(rows(5, 1))


def _same_splines():
    return ModalPLM("y ~ x1 + s(z, k=5)").fit(rows()).least_squares(rows())


PLM, CLUSTERS = "y ~ x1 + g + s(z)", {"cov_type": "cluster", "cluster": "firm"}
FIXED = {"kernel": "matern", "nu": 2.5, "length_scale": 0.7, "signal_ratio": 4.0}
# These are also the fixtures, so they are small.
MODELS = {
    "incremental_ols": _removed,
    "incremental_ols-forgetting": _fit(
        IncrementalOLS(
            "log(size) ~ x1 * g + I(-(x2 + 1)^2) + offset(u)",
            half_life=50,
            ridge="gcv",
            weights="w",
            cov_type="hc3",
        )
    ),
    "online_plm": _fit(OnlinePLM(PLM, bandwidth=0.3, **CLUSTERS)),
    "online_plm-waiting": _stream(OnlinePLM("y ~ x1 + s(z)", bandwidth={"y": 0.3, "x1": 0.4})),
    "online_plm-exact": _fit(OnlinePLM("y ~ x1 | z + u", method="exact", bandwidth=[0.4, 0.5])),
    "online_plm-blockwise": _stream(
        OnlinePLM("y ~ x1 + s(z)", method="blockwise", bandwidth=0.4, **CLUSTERS), 70
    ),
    "gam": _fit(
        GAM('count ~ x1 + s(z, k=5) + s(g, bs="re")', family="poisson", cov_type="hc1"),
    ),
    "gam-clusters": _fit(GAM("y ~ x1 + s(z, k=5)", **CLUSTERS)),
    "gam-stream": _stream(GAM("y ~ s(z)"), 40_000, 33_000),
    "gam-binomial": _fit(GAM("won ~ te(z, u, k=3)", family="binomial", link="probit")),
    "gam-gamma": _fit(GAM("size ~ s(z, u, k=6)", family="gamma", link="log"), 40),
    "gam-tweedie": _fit(GAM('count ~ s(z, by=g, bs="cr", k=3)', family="tweedie")),
    "gam-quasipoisson": _fit(
        GAM('count ~ s(z, bs="cc", k=5)', family="quasipoisson", knots={"z": (-1, 1)})
    ),
    "gam-negative_binomial": _fit(GAM("count ~ x1", family="negative_binomial", theta=3.0)),
    "modal_plm": _fit(ModalPLM("y ~ x1 + g + s(z, k=6)", random_state=np.random.default_rng(1))),
    "modal_plm-least_squares": _same_splines,
    "subsampled_gam": _fit(SubsampledGAM("y ~ x1 + s(z, k=5)", n_rows=40)),
    "subsampled_gam-matched": _fit(
        SubsampledGAM("y ~ x1 + s(z, k=5)", n_rows=40, method="matched")
    ),
    "bayesian_plm": _fit(BayesianPLM(PLM, knots=pd.DataFrame({"z": [-1, -0.3, 0.4, 1]}), **FIXED)),
    "bayesian_plm-gp": _fit(BayesianPLM(PLM, method="gp", prior={"a": 1, "q": 1}, **FIXED)),
    "bayesian_plm-searched": _fit(BayesianPLM(PLM, n_knots=6)),
    "bayesian_plm-two_scales": _fit(
        BayesianPLM(
            PLM,
            knots=pd.DataFrame({"z": [-1, -0.6, -0.3, 0.4, 1]}),
            warp={"z": (0.2, 0.5)},
            detail={"length_scale": 0.2, "share": 0.1},
            **FIXED,
        )
    ),
    "bayesian_plm-stream": _stream(BayesianPLM("y ~ s(z)", n_knots=6), 70_000, 70_000),
    "harmonic": lambda: harmonic()(PLM, period=2.0).fit(rows()),
    "unfitted": lambda: OnlinePLM(PLM, degree=0),
}


def results(model, frame):
    """What every model gives, as tables."""
    found = {
        "counts": pd.DataFrame([[model.n_obs_, model.n_dropped_, model.converged_]], dtype=float),
        "coefficients": model.coef_table()[["estimate", "se"]],
        "mean": model.predict_interval(frame),
        "observation": model.predict_interval(frame, kind="observation")[["se"]],
        "residuals": pd.DataFrame(model.residuals(frame)),
        "smooths": model.smooth_table()[["edf"]],
    }
    for term in model.smooth_table().index:
        found[term] = model.partial_effect(term, at=frame)[["estimate", "se"]]
    return found


def _flat(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in _flat(part)]
    return np.ravel(value).tolist()


def every_result(model, frame):
    found = results(model, frame) | {"text": pd.DataFrame([repr(model.summary())])}
    fitted = [name for name in dir(type(model)) if name.endswith("_") and name[0] != "_"]
    found |= {name: pd.DataFrame(_flat(getattr(model, name, None))) for name in fitted}
    found |= {f"grid {own}": model.partial_effect(own) for own in model.smooth_table().index}
    for name in (
        "anova",
        "ridge_path",
        "basis_check",
        "concurvity",
        "knot_table",
        "bandwidth_path",
    ):
        with suppress(AttributeError, plmx.PlmxError):
            found[name] = getattr(model, name)()
    return found


def assert_same_results(model, other, frame, tolerance=0.0):
    given = results if tolerance else every_result
    first, second = given(model, frame), given(other, frame)
    assert first.keys() == second.keys()
    for name, table in first.items():
        pd.testing.assert_frame_equal(table, second[name], rtol=tolerance, atol=tolerance, obj=name)


def continued(model, frame):
    """The model with more rows, or None if it takes none."""
    try:
        return model.partial_fit(frame)
    except plmx.PlmxError as error:
        if "partial_fit" not in str(error) and "one pass" not in str(error):
            raise
        return None
