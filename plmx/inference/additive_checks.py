"""Checks of an additive model: whether its bases are large enough, and its terms distinct."""

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from plmx.arrays import Floats, Positions
from plmx.design.blocks import Block
from plmx.inference.gam_fit import GAMFit
from plmx.linalg import ordered_cholesky
from plmx.solvers.neighbours import likeness, pearson_residuals


def basis_check(fit: GAMFit, sample: Block) -> pd.DataFrame:
    """Whether near rows have like residuals, as they do when a basis is too small."""
    residuals, rows = pearson_residuals(fit.solution, sample), {}
    for curve in fit.coordinates.curves:
        spec = fit.coordinates.bases[curve.smooth].spec
        if spec.margins:
            found = likeness(curve, spec, sample, residuals)
            edf = fit.curve_edf(curve)
            rows[curve.label] = curve.size, edf, 1 - found.correlation, ndtr(-found.statistic)
    columns = ["size", "edf", "k_index", "p_value"]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns)


def concurvity(fit: GAMFit) -> pd.DataFrame:
    """The share of each smooth that the model's other terms could stand in for."""
    gram, kept = fit.solution.gram, fit.coordinates.kept
    rows = {}
    for curve in fit.coordinates.curves:
        inside = (kept >= curve.columns.start) & (kept < curve.columns.stop)
        own, rest = np.flatnonzero(inside), np.flatnonzero(~inside)
        shared = _whitened(gram, rest, gram[np.ix_(rest, own)])
        estimate = fit.solution.coefficients[own]
        size = estimate @ gram[np.ix_(own, own)] @ estimate
        overlap = _whitened(gram, own, shared.T)
        rows[curve.label] = (
            np.linalg.norm(overlap, 2) ** 2 if overlap.size else 0.0,
            np.sum((shared @ estimate) ** 2) / size if size > 0 else np.nan,
        )
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=["worst", "observed"])
    return table.clip(upper=1.0)


def _whitened(gram: Floats, columns: Positions, products: Floats) -> Floats:
    """Products with some columns, as those with an orthonormal basis for them."""
    own = gram[np.ix_(columns, columns)]
    found, factor = ordered_cholesky(own, 1e-9 * own.diagonal())
    return solve_triangular(factor, products[found], lower=True) if len(found) else products[:0]
