"""Dense algebra on cross-product matrices."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpstrf, dtrtrs

from plmx.arrays import Floats, Positions

_PANEL = 128
_LOWER = np.tri(_PANEL, dtype=bool)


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


def exceeds(gram: Floats, floor: Floats) -> bool:
    """Whether gram - diag(floor) is positive, so that in any order every pivot passes its floor."""
    return not len(gram) or not dpotrf((gram - np.diag(floor)).T, overwrite_a=True, clean=False)[1]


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
    if size < 200:
        return slice(0, 0)
    backwards = ((gram != 0) & np.tri(size, k=-1, dtype=bool))[:, ::-1]
    # The earliest start of a run that can reach each column.
    starts = np.maximum.accumulate(-backwards.argmax(axis=1) % size)
    last = int(np.argmax(np.arange(size) - starts))
    return slice(starts[last], last + 1) if last - starts[last] > size // 4 else slice(0, 0)


@dataclass(frozen=True, slots=True)
class Dense:
    """A symmetric matrix A, with the products that a search for smoothness needs."""

    matrix: Floats

    def whole(self) -> Floats:
        return self.matrix

    def diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def times(self, lines: Floats) -> Floats:
        return lines @ self.matrix

    def less_sandwich(self, middle: Floats) -> "Dense":
        """A - A diag(middle) A."""
        return Dense(self.matrix - (self.matrix * middle) @ self.matrix)

    def traces(self, other: "Inverse", lines: Floats) -> Floats:
        """tr(diag(f) A diag(g) B) for each two of the lines, f and g."""
        return lines @ (self.matrix * other.whole()) @ lines.T


@dataclass(frozen=True, slots=True)
class LowRank:
    """As `Dense`, for the symmetric matrix diag(own) + left'right."""

    own: Floats
    left: Floats
    right: Floats

    def whole(self) -> Floats:
        matrix = self.left.T.copy() @ self.right
        matrix.flat[:: len(matrix) + 1] += self.own
        return matrix

    def diagonal(self) -> Floats:
        return self.own + np.einsum("ij,ij->j", self.left, self.right)

    def times(self, lines: Floats) -> Floats:
        return lines * self.own + (lines @ self.left.T) @ self.right

    def less_sandwich(self, middle: Floats) -> "LowRank":
        share = self.own * middle
        right = self.right - self.times(self.right * middle)
        return LowRank(
            self.own * (1 - share),
            np.vstack([self.left, -share * self.left]),
            np.vstack([right, self.right]),
        )

    def traces(self, other: "Inverse", lines: Floats) -> Floats:
        assert isinstance(other, LowRank)
        on_diagonal = self.own * other.diagonal() + other.own * (self.diagonal() - self.own)
        ends = np.empty((2, len(lines), len(self.left), len(other.left)))
        for j, line in enumerate(lines):
            used = np.flatnonzero(line)
            ends[0, j] = self.left[:, used] * line[used] @ other.left[:, used].T
            ends[1, j] = self.right[:, used] * line[used] @ other.right[:, used].T
        return lines * on_diagonal @ lines.T + np.tensordot(ends[0], ends[1], ((1, 2), (1, 2)))


Inverse: TypeAlias = Dense | LowRank


def ridge_solve(gram: Floats, ridge: Floats, run: slice) -> tuple[Inverse, float] | None:
    """The inverse of gram + diag(ridge) and its log determinant, or None unless it is positive.

    The `run` of orthogonal columns is eliminated first, at a cost that is linear in its length.
    """
    if run.stop == run.start:
        system = gram.copy()
        system.flat[:: len(gram) + 1] += ridge
        factor, failed = dpotrf(system.T, lower=True, overwrite_a=True)
        if failed:
            return None
        return Dense(cholesky_inverse(factor)), 2 * np.log(factor.diagonal()).sum()
    rest = np.r_[: run.start, run.stop : len(gram)]
    pivots, side = gram.diagonal()[run] + ridge[run], gram[rest]
    lines, own = np.zeros((len(rest), len(gram))), np.zeros(len(gram))
    lines[:, run], lines[np.arange(len(rest)), rest] = -side[:, run] / pivots, 1.0
    factor, failed = dpotrf(lines @ side.T + np.diag(ridge[rest]), lower=True)
    if failed or pivots.min() <= 0:
        return None
    lines = dtrtrs(factor, lines, lower=True)[0] if len(rest) else lines
    own[run] = 1 / pivots
    inverse, log_size = LowRank(own, lines, lines), 2 * np.log(factor.diagonal()).sum()
    # Past this rank, products in the compact form cost more than they save.
    compact = 4 * len(rest) < len(gram)
    return inverse if compact else Dense(inverse.whole()), log_size + np.log(pivots).sum()


def ridge_inverse(gram: Floats, ridge: Floats, run: slice) -> tuple[Floats, float] | None:
    """`ridge_solve`, with the inverse written out."""
    solved = ridge_solve(gram, ridge, run)
    return solved and (solved[0].whole(), solved[1])


def log_determinant(gram: Floats) -> float:
    run = diagonal_run(gram)
    solved = ridge_solve(gram, np.zeros(len(gram)), run) if run.stop else None
    return float((solved or np.linalg.slogdet(gram))[1])


def run_times(gram: Floats, run: slice, lines: Floats) -> Floats:
    """lines @ gram, without reading the zeros of its `diagonal_run`."""
    if run.stop == run.start:
        return lines @ gram
    before, after = slice(run.start), slice(run.stop, None)
    out = lines[..., before] @ gram[before] + lines[..., after] @ gram[after]
    out[..., run] += lines[..., run] * gram.diagonal()[run]
    for own in before, after:
        out[..., own] += lines[..., run] @ gram[own, run].T
    return out


def symmetric(lower: Floats) -> Floats:
    """Complete a matrix that is zero above its diagonal."""
    full = lower + lower.T
    full.flat[:: len(full) + 1] = lower.diagonal()
    return full


def mirrored(matrix: Floats) -> Floats:
    """The symmetric matrix with this lower triangle. Panels keep a large one within the cache."""
    full = np.empty(matrix.shape)
    for start in range(0, len(matrix), _PANEL):
        own = slice(start, start + _PANEL)
        block = matrix[own, own]
        full[own, :start] = matrix[own, :start]
        full[:start, own] = full[own, :start].T
        full[own, own] = np.where(_LOWER[: len(block), : len(block)], block, block.T)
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
