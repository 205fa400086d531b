"""Dense algebra on cross-product matrices."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from plmx.arrays import Floats, Positions


def ordered_cholesky(gram: Floats, floor: Floats) -> tuple[Positions, Floats]:
    """Factor a cross-product, passing over each column that the ones before it explain.

    Column j is passed over when its residual sum of squares is at most floor[j], so that of two
    collinear columns the later one goes, as in R's lm. Returns the positions that were kept
    and the lower Cholesky factor of their submatrix.
    """
    size = len(gram)
    if size:
        factor, failed = dpotrf(gram, lower=True)
        if not failed and (factor.diagonal() ** 2 > floor).all():
            return np.arange(size), factor
    factor = np.zeros((size, size), order="F")
    kept: list[int] = []
    for j in range(size):
        rank = len(kept)
        column = gram[j:, j] - factor[j:, :rank] @ factor[j, :rank]
        if column[0] > floor[j]:
            factor[j:, rank] = column / np.sqrt(column[0])
            kept.append(j)
    return np.array(kept, dtype=np.intp), factor[kept, : len(kept)]


def cholesky_inverse(factor: Floats) -> Floats:
    """The inverse of L L', given the lower factor L."""
    if not len(factor):
        return factor
    return symmetric(dpotri(factor, lower=True)[0])


def symmetric(lower: Floats) -> Floats:
    """Complete a matrix that is zero above its diagonal."""
    full = lower + lower.T
    np.fill_diagonal(full, lower.diagonal())
    return full


def quadratic_forms(matrix: Floats, vectors: Floats) -> Floats:
    """v' M v for each column v of `vectors`."""
    return np.einsum("ij,ij->j", matrix @ vectors, vectors)
