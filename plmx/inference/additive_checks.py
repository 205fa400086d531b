"""Checks of an additive model: whether its bases are large enough, and its terms distinct."""

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.spatial import KDTree
from scipy.special import ndtr

from plmx.arrays import Floats, Positions
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.inference.gam_fit import GAMFit
from plmx.linalg import ordered_cholesky


def basis_check(fit: GAMFit, sample: Block) -> pd.DataFrame:
    """Whether near rows have like residuals, as they do when a basis is too small."""
    offsets = sample.numbers(fit.coordinates.layout.plan.offsets)
    residuals = fit.residuals(sample, sum(offsets, fit.mean(sample)), "pearson")
    # Shuffled, so that tied rows are not paired by their order in time.
    shuffled = np.random.default_rng(0).permutation(sample.n_rows)
    rows = {}
    for curve in fit.coordinates.curves:
        spec = fit.coordinates.bases[curve.smooth].spec
        if not spec.margins:
            continue
        own, errors = shuffled, residuals
        if isinstance(by := sample.values.get(spec.by), Factor):  # type: ignore[arg-type]
            own = own[
                np.array([label == curve.level for label in by.labels.tolist()])[by.codes[own]]
            ]
        elif by is not None:
            errors = errors * by
        index = p_value = np.nan
        if len(own) > 3 and errors[own].any():
            errors = errors[own] / np.sqrt(np.mean(errors[own] ** 2))
            first, second = errors[_neighbours(np.array(sample.numbers(spec.slots))[:, own])]
            index, products = np.mean((first - second) ** 2) / 2, first * second
            p_value = ndtr(-products.sum() / (np.linalg.norm(products) + 1e-300))
        rows[curve.label] = curve.size, fit.curve_edf(curve), index, p_value
    columns = ["size", "edf", "k_index", "p_value"]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns)


def _neighbours(z: Floats) -> Positions:
    """Pairs of near points, each pair once."""
    if len(z) == 1:
        order = np.argsort(z[0], kind="stable")
        return np.array([order[:-1], order[1:]])
    # By ranks, which have no units and break ties.
    ranks = np.argsort(np.argsort(z, axis=1, kind="stable"), axis=1).T
    return np.unique(np.sort(KDTree(ranks).query(ranks, 2)[1], axis=1), axis=0).T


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
