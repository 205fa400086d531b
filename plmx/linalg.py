"""Dense algebra on cross-product matrices."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpstrf, dtrtrs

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


def independent_columns(gram: Floats, share: float) -> Positions:
    """Columns, found with pivoting, of which the others leave more than this share."""
    if not len(gram):
        return np.arange(0)
    units = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    _, pivots, rank, _ = dpstrf(gram / units / units[:, None], tol=share)
    return np.sort(pivots[:rank]).astype(np.intp) - 1


def cholesky_inverse(factor: Floats) -> Floats:
    """The inverse of L L', given the lower factor L."""
    if not len(factor):
        return factor
    return symmetric(dpotri(factor, lower=True)[0])


def diagonal_run(gram: Floats) -> slice:
    """The longest run of columns that are orthogonal to each other, as a factor's levels are."""
    size = len(gram)
    # A run of a quarter of the columns leaves a sixteenth of the matrix zero.
    if size < 200 or np.count_nonzero(gram) > size + size**2 * 15 // 16:
        return slice(0, 0)
    # The earliest start of a run that can reach each column.
    own = [np.flatnonzero(gram[j, :j]).max(initial=-1) + 1 for j in range(size)]
    starts = np.maximum.accumulate(own)
    last = int(np.argmax(np.arange(size) - starts))
    return slice(starts[last], last + 1) if last - starts[last] > size // 4 else slice(0, 0)


def ridge_inverse(gram: Floats, ridge: Floats, run: slice) -> tuple[Floats, float] | None:
    """The inverse of gram + diag(ridge) and its log determinant, or None unless it is positive.

    The `run` of orthogonal columns is eliminated first, at a cost that is not cubic in its length.
    """
    if run.stop == run.start:
        factor, failed = dpotrf(gram + np.diag(ridge), lower=True)
        return None if failed else (cholesky_inverse(factor), 2 * np.log(factor.diagonal()).sum())
    rest = np.r_[: run.start, run.stop : len(gram)]
    pivots, side = gram.diagonal()[run] + ridge[run], gram[rest, run]
    lines = np.zeros((len(rest), len(gram)))
    lines[:, run], lines[np.arange(len(rest)), rest] = -side / pivots, 1.0
    factor, failed = dpotrf(lines @ gram[:, rest] + np.diag(ridge[rest]), lower=True)
    if failed or pivots.min() <= 0:
        return None
    lines = dtrtrs(factor, lines, lower=True)[0] if len(rest) else lines
    inverse = lines.T.copy() @ lines
    inverse.flat[run.start * (len(gram) + 1) : run.stop * (len(gram) + 1) : len(gram) + 1] += (
        1 / pivots
    )
    return inverse, 2 * np.log(factor.diagonal()).sum() + np.log(pivots).sum()


def symmetric(lower: Floats) -> Floats:
    """Complete a matrix that is zero above its diagonal."""
    full = lower + lower.T
    np.fill_diagonal(full, lower.diagonal())
    return full


def shifted(gram: Floats, step: Floats) -> Floats:
    """The cross-product once `step` is added to each row, whose first entry is 1."""
    cross = np.outer(step, gram[0] + 0.5 * gram[0, 0] * step)
    return gram + cross + cross.T


def margin_sums(tensor: Floats, shape: list[int]) -> list[Floats]:
    """For each axis of a flattened tensor, its sums over the other axes."""
    axes = set(range(len(shape)))
    return [tensor.reshape(shape).sum(axis=tuple(axes - {axis})) for axis in range(len(shape))]


def quadratic_forms(matrix: Floats, vectors: Floats) -> Floats:
    """v' M v for each column v of `vectors`."""
    return np.einsum("ij,ij->j", matrix @ vectors, vectors)


@dataclass(frozen=True, eq=False)
class ColumnMap:
    """A matrix T that makes new columns X T from old ones, held as its blocks.

    Each block has its old columns, its new columns, and a matrix, which is None for a copy.
    """

    n_old: int
    n_new: int
    blocks: tuple[tuple[slice | Positions, slice | Positions, Floats | None], ...]

    def forward(self, sums: Floats) -> Floats:
        """T' sums."""
        out = np.zeros((self.n_new, *sums.shape[1:]))
        for old, new, matrix in self.blocks:
            out[new] = sums[old] if matrix is None else matrix.T @ sums[old]
        return out

    def back(self, coefficients: Floats) -> Floats:
        """T coefficients."""
        out = np.zeros((self.n_old, *coefficients.shape[1:]))
        for old, new, matrix in self.blocks:
            out[old] = coefficients[new] if matrix is None else matrix @ coefficients[new]
        return out

    def congruent(self, gram: Floats) -> Floats:
        """T' gram T."""
        return self.forward(self.forward(gram).T)

    def magnitudes(self, sizes: Floats) -> Floats:
        """How large each new column would be if nothing in it cancelled."""
        blocks = tuple(
            (old, new, own if own is None else np.abs(own)) for old, new, own in self.blocks
        )
        return ColumnMap(self.n_old, self.n_new, blocks).forward(sizes)
