"""Cholesky factors of nearly singular matrices, and products with triangular ones."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpstrf, dtrtri

from plmx.arrays import Floats

_BAND = 48


def steady_cholesky(matrix: Floats) -> Floats:
    """The lower factor of a symmetric matrix, with its diagonal raised if rounding calls for it."""
    if not len(matrix):
        return matrix
    # The transpose is the same matrix in LAPACK's order.
    factor, failed = dpotrf(matrix.T, lower=True)
    share = 1e-14
    while failed and share < 1:
        raised = matrix + np.diag(share * (np.abs(matrix.diagonal()) + 1e-3 * matrix.max()))
        factor, failed = dpotrf(raised.T, lower=True, overwrite_a=True)
        share *= 10
    if failed:
        raise np.linalg.LinAlgError("The matrix is far from positive definite.")
    return factor


def lower_inverse(factor: Floats) -> Floats:
    return dtrtri(factor, lower=True)[0] if len(factor) else factor


def inverse_factor(matrix: Floats) -> Floats:
    """The lower triangular Z with Z'Z = matrix^-1."""
    return lower_inverse(steady_cholesky(matrix))


def covariance_root(covariance: Floats, sizes: Floats | None = None) -> Floats:
    """B with B'B = covariance, which may be singular. It has as few lines as it can.

    Rounding is judged against the variances, or against `sizes` if they came from larger numbers.
    """
    sizes = covariance.diagonal() if sizes is None else sizes
    scale = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    upper, pivots, rank, _ = dpstrf(covariance / np.outer(scale, scale), tol=1e-12)
    return np.triu(upper[:rank])[:, np.argsort(pivots)] * scale


def lower_times(lower: Floats, matrix: Floats) -> Floats:
    """`lower @ matrix`, where `lower` is zero above the diagonal that ends in its last corner.

    SciPy's dtrmm would hold the GIL, so this multiplies a band of lines at a time.
    """
    n_lines, width = lower.shape
    out = np.empty((n_lines, matrix.shape[1]))
    for stop in range(n_lines, 0, -_BAND):
        band, used = slice(max(stop - _BAND, 0), stop), width - n_lines + stop
        np.matmul(lower[band, :used], matrix[:used], out=out[band])
    return out
