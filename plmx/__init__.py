"""Partially linear and additive regression for large, streaming or contaminated data."""

from importlib.metadata import version

from plmx import datasets, plugin, r, registry, testing
from plmx.errors import (
    ConvergenceWarning,
    NotFittedError,
    PlmxError,
    ResolutionError,
    TooFewRowsError,
)
from plmx.estimators.base import Estimator
from plmx.estimators.bayesian_plm import BayesianPLM
from plmx.estimators.gam import GAM
from plmx.estimators.incremental_ols import IncrementalOLS
from plmx.estimators.modal_plm import ModalPLM
from plmx.estimators.online_plm import OnlinePLM
from plmx.estimators.row_selection import select_rows
from plmx.estimators.saving import load
from plmx.estimators.subsampled_gam import SubsampledGAM
from plmx.inference.accuracy import gmse, rase

__version__ = version("plmx")
__all__ = [
    "GAM",
    "BayesianPLM",
    "ConvergenceWarning",
    "Estimator",
    "IncrementalOLS",
    "ModalPLM",
    "NotFittedError",
    "OnlinePLM",
    "PlmxError",
    "ResolutionError",
    "SubsampledGAM",
    "TooFewRowsError",
    "datasets",
    "gmse",
    "load",
    "plugin",
    "r",
    "rase",
    "registry",
    "select_rows",
    "testing",
]
