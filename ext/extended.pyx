"""Matrices in double-double arithmetic: each number is hi + lo, with about 32 digits.

An extended array has hi in [0] and lo in [1]. The error-free sums and products below (Knuth's
and Dekker's) are exact only as written, so this file is built without reassociation.
"""

from libc.math cimport fma
from libc.stdint cimport int32_t, uint8_t

from common cimport Column, dispatched, inlined

include "buffers.pxi"


cdef struct Number:
    double hi
    double lo


cdef struct Line:
    double* hi
    double* lo


cdef inline Line moved(Line line, Py_ssize_t step) noexcept nogil:
    return Line(line.hi + step, line.lo + step)


cdef inline Number product(double a, double b) noexcept nogil:
    return Number(a * b, fma(a, b, -(a * b)))


cdef inline Number quotient(Number a, Number b) noexcept nogil:
    cdef double first = a.hi / b.hi
    cdef double rest = (fma(-first, b.hi, a.hi) + a.lo - first * b.lo) / b.hi
    return Number(first + rest, rest - ((first + rest) - first))


cdef inline inlined add_multiple(Line out, Number a, Line x, Py_ssize_t count) noexcept nogil:
    """out += a x. A null x.lo stands for zeros."""
    cdef Py_ssize_t k
    cdef double term, error, total, taken
    for k in range(count):
        term = a.hi * x.hi[k]
        error = fma(a.lo, x.hi[k], fma(a.hi, x.hi[k], -term))
        if x.lo != NULL:
            error = fma(a.hi, x.lo[k], error)
        total = out.hi[k] + term
        taken = total - out.hi[k]
        error += (out.hi[k] - (total - taken)) + (term - taken) + out.lo[k]
        term = total + error
        out.hi[k] = term
        out.lo[k] = error - (term - total)


cdef inline Line line_of(const double[:, :, ::1] matrix) noexcept:
    return Line(<double*> &matrix[0, 0, 0], <double*> &matrix[1, 0, 0])


cdef dispatched add_rows(
    const Column* dense,
    Py_ssize_t n_dense,
    const int32_t* index,
    const double* value,
    Py_ssize_t n_coded,
    const double* weights,
    Py_ssize_t n_rows,
    double* row,
    Line corner,
    Py_ssize_t pitch,
    Line out,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t i, j, s, t
    cdef double weight, own
    cdef Number scaled
    cdef Line line
    row[0] = 1.0
    for i in range(n_rows):
        weight = 1.0 if weights == NULL else weights[i]
        for j in range(1, n_dense):
            row[j] = (<const double*> (dense[j - 1].data + i * dense[j - 1].stride))[0]
        for j in range(n_dense):
            # Whole vectors are faster. What spills past the diagonal is never read.
            add_multiple(
                moved(corner, j * pitch), product(weight, row[j]), Line(row, NULL), (j + 8) & ~7
            )
        for s in range(n_coded):
            scaled = product(weight, 1.0 if value == NULL else value[s * n_rows + i])
            line = moved(out, index[s * n_rows + i] * size)
            add_multiple(line, scaled, Line(row, NULL), n_dense)
            for t in range(s + 1):
                own = 1.0 if value == NULL else value[t * n_rows + i]
                add_multiple(moved(line, index[t * n_rows + i]), scaled, Line(&own, NULL), 1)
    for j in range(n_dense):
        add_multiple(moved(out, j * size), Number(1.0, 0.0), moved(corner, j * pitch), j + 1)


def add_extended_gram(
    dense,
    const int32_t[:, ::1] index,
    const double[:, ::1] value,
    const double[::1] weights,
    double[:, :, ::1] out,
):
    """`add_gram` with no shift, into an extended matrix."""
    cdef Columns columns = Columns(dense, index.shape[1])
    cdef Py_ssize_t n_dense = columns.count + 1, pitch = (n_dense + 7) // 8 * 8
    cdef Scratch row = Scratch(pitch), corner = Scratch(2 * n_dense * pitch)
    cdef Line total = line_of(out)
    cdef const double* values = NULL
    cdef const double* w = NULL
    if value is not None:
        values = &value[0, 0]
    if weights is not None:
        w = &weights[0]
    with nogil:
        add_rows(
            columns.at, n_dense, &index[0, 0], values, index.shape[0], w, index.shape[1], row.data,
            Line(corner.data, corner.data + n_dense * pitch), pitch, total, out.shape[1],
        )


cdef dispatched multiply(
    const double* a, Py_ssize_t n_lines, Py_ssize_t n_inner, Line b, Py_ssize_t width, Line out
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(n_lines):
        for k in range(n_inner):
            if a[i * n_inner + k] != 0:
                add_multiple(
                    moved(out, i * width), Number(a[i * n_inner + k], 0.0),
                    moved(b, k * width), width,
                )


def add_extended_product(const double[:, ::1] a, const double[:, :, ::1] b, double[:, :, ::1] out):
    """out += a b, for a plain matrix a. Its zeros cost nothing."""
    cdef Line right = line_of(b), total = line_of(out)
    with nogil:
        multiply(&a[0, 0], a.shape[0], a.shape[1], right, b.shape[2], total)


cdef dispatched eliminate_lines(
    Line matrix, Py_ssize_t size, const double* floor, uint8_t* kept
) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef Line line, earlier
    cdef Number ratio
    for j in range(size):
        line = moved(matrix, j * size)
        for k in range(j):
            ratio = Number(0.0, 0.0)
            if kept[k] and line.hi[k] != 0:
                earlier = moved(matrix, k * size)
                ratio = quotient(
                    Number(-line.hi[k], -line.lo[k]), Number(earlier.hi[k], earlier.lo[k])
                )
                add_multiple(line, ratio, earlier, size)
            line.hi[k], line.lo[k] = ratio.hi, ratio.lo
        kept[j] = line.hi[j] > floor[j]


def eliminate(double[:, :, ::1] matrix, const double[::1] floor, uint8_t[::1] kept):
    """Gaussian elimination of a cross-product G, in place and in order.

    A column is kept, and used as a pivot, if its residual sum of squares is above its floor.
    Below the diagonal is left the unit triangular T whose line j takes column j's residual on
    the kept columns before it. The rest is T G, whose diagonal has those sums of squares.
    """
    cdef Line lines = line_of(matrix)
    with nogil:
        eliminate_lines(lines, matrix.shape[1], &floor[0], &kept[0])
