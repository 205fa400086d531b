"""The cells, as axes around a base case, and the peers that go beside each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from benchmarks.wide import python_peers, r_peers
from benchmarks.wide.inputs import INPUTS, MOST_ROWS

SHAPES = {
    "incremental_ols": "linear",
    "online_plm": "curve",
    "gam": "curve",
    "modal_plm": "outliers",
    "subsampled_gam": "curve",
    "bayesian_plm": "surface",
}
AFTER_FIT = ["predict", "predict_interval", "partial_effect", "summary", "save", "load"]
OPERATIONS = ["fit", "partial_fit", "merge", "robust", "select_rows", *AFTER_FIT]
SCALING = ["one_thread", "memory"]
INTERFACES = ["pandas", "polars", "arrays", "arrow_stream"]
SIZES, GROWTH = [10**3, 10**5, 10**7], [10**6, 10**7]

_ADDITIVE = {"smooths_20", "by_factor", "random_2000"}
NOT_OFFERED = {
    "incremental_ols": _ADDITIVE | {"tensor", "select_rows"},
    "online_plm": _ADDITIVE | {"select_rows"},
    "gam": {"select_rows"},
    "modal_plm": {"partial_fit", "merge", "select_rows", "random_2000"},
    "subsampled_gam": {"partial_fit", "merge"},
    "bayesian_plm": _ADDITIVE | {"robust", "select_rows"},
}


class Task(NamedTuple):
    """One measurement. It is a cell if `who` is an estimator, and otherwise a peer's."""

    rows: int
    input: str
    shape: str
    who: str
    operation: str
    interface: str = "pandas"

    @property
    def offered(self):
        return not NOT_OFFERED.get(self.who, set()) & {self.input, self.operation}


@dataclass(frozen=True)
class Peer:
    """A package at one setting. Its time is known to grow as the rows to the `power`."""

    start: Callable
    operations: set[str]
    estimators: set[str]
    inputs: set[str]
    power: int = 1


def _peer(kind, estimators, inputs=INPUTS, setting=None, power=1, operations=None):
    start = partial(kind, setting=setting) if setting else kind
    return Peer(start, operations or kind.operations, set(estimators), set(inputs), power)


_OLS, _MODAL, _CURVE = ["incremental_ols"], ["modal_plm"], ["gam", "online_plm"]
_SMOOTH, _BASE, _SKEWED = [*_CURVE, "bayesian_plm"], ["base"], ["skewed"]
_CURVES = set(INPUTS) - {"tensor", "by_factor"}
# A setting that has only the base case is there for its operations, or is far slower than others.
PEERS = {
    "polars-ols chol": _peer(python_peers.PolarsOLS, _OLS, setting="chol"),
    "polars-ols qr": _peer(python_peers.PolarsOLS, _OLS, _BASE, "qr"),
    "scikit-learn cholesky": _peer(python_peers.ScikitLearn, _OLS, setting="cholesky"),
    "scikit-learn lstsq": _peer(python_peers.ScikitLearn, _OLS, _BASE),
    "glum": _peer(python_peers.Glum, _OLS, setting="auto"),
    "lm": _peer(r_peers.LM, _OLS, _BASE),
    "biglm": _peer(r_peers.BIGLM, _OLS),
    "bam discrete": _peer(r_peers.bam(1), _SMOOTH),
    "bam discrete, 2 threads": _peer(r_peers.bam(2), _SMOOTH),
    "bam": _peer(r_peers.bam(1, discrete=False), _SMOOTH, _BASE),
    "mgcv-rust REML": _peer(python_peers.MgcvRust, _CURVE, _CURVES, ("REML", False, 10)),
    "mgcv-rust fREML": _peer(python_peers.MgcvRust, _CURVE, _CURVES, ("fREML", False, 10)),
    "mgcv-rust discrete": _peer(python_peers.MgcvRust, _CURVE, _CURVES, ("fREML", True, 10)),
    "mgcv-rust, larger basis": _peer(python_peers.MgcvRust, _CURVE, _SKEWED, ("fREML", False, 30)),
    "bam discrete, larger basis": _peer(r_peers.bam(1, style=r_peers.LARGER), _SMOOTH, _SKEWED),
    "KernSmooth": _peer(r_peers.KERNSMOOTH, ["online_plm"], _CURVES),
    "np": _peer(r_peers.NP, ["online_plm"], _BASE, power=2),
    "scikit-learn GP": _peer(python_peers.GaussianProcess, ["bayesian_plm"], _BASE, power=2),
    "gam on a subsample": _peer(
        r_peers.SMALL_GAM, ["subsampled_gam"], _BASE, operations=set(AFTER_FIT)
    ),
    "lmrob": _peer(r_peers.LMROB, _MODAL, _BASE),
    "lmrob M-S": _peer(r_peers.LMROB_WITH_FACTORS, _MODAL, ["flights"]),
    "rlm": _peer(r_peers.RLM, _MODAL, _BASE),
    "lmrob on a matrix": _peer(r_peers.LMROB_ON_MATRIX, _MODAL),
    "rlm on a matrix": _peer(r_peers.RLM_ON_MATRIX, _MODAL),
}


def is_scaling(cell):
    return cell.input == "base" and (cell.operation in SCALING or cell.rows == GROWTH[0])


def cells(sizes=(*SIZES, GROWTH[0])):
    for who, shape in SHAPES.items():
        for rows in sizes:
            base = Task(rows, "base", shape, who, "fit")
            yield base
            if rows in GROWTH:
                yield from (base._replace(operation=own) for own in SCALING)
            if rows == GROWTH[0]:
                continue
            yield from (base._replace(operation=own) for own in OPERATIONS[1:])
            for own in INTERFACES[1:]:
                yield base._replace(interface=own)
                yield base._replace(interface=own, operation="predict")
            for own in INPUTS[1:]:
                yield base._replace(input=own, rows=min(rows, MOST_ROWS.get(own, rows)))


def beside(cell):
    """The peers' tasks. One serves every interface, and every estimator of the same shape."""
    if not cell.offered or is_scaling(cell):
        return []
    return [
        cell._replace(who=name, interface="pandas")
        for name, own in PEERS.items()
        if cell.who in own.estimators
        and cell.input in own.inputs
        and cell.operation in own.operations
    ]
