"""The weighted cross-product of [1, dense columns, coded columns]."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from common cimport PITCH, TILE, Column, dispatched, inlined, load

include "buffers.pxi"


cdef inline inlined four_by_four(
    const double* a, const double* b, Py_ssize_t count, double* out, Py_ssize_t width
) noexcept nogil:
    # Sixteen running sums stay in registers, so each load feeds four multiplications.
    cdef double[16] total
    cdef Py_ssize_t i, j, k
    for j in range(16):
        total[j] = 0.0
    for i in range(count):
        for j in range(4):
            for k in range(4):
                total[4 * j + k] += a[j * PITCH + i] * b[k * PITCH + i]
    for j in range(4):
        for k in range(4):
            out[j * width + k] += total[4 * j + k]


cdef dispatched dense_tile(
    const Column* columns,
    const double* shift,
    Py_ssize_t n_columns,
    const double* weights,
    Py_ssize_t start,
    Py_ssize_t count,
    double* tiles,
    double* out,
    Py_ssize_t width,
) noexcept nogil:
    """Fill `tiles` with sqrt(w) [1, x - shift] and add their products to out's lower blocks."""
    cdef Py_ssize_t i, j, k
    cdef double* tile
    if weights == NULL:
        for i in range(count):
            tiles[i] = 1.0
    else:
        for i in range(count):
            tiles[i] = sqrt(weights[start + i])
    for j in range(n_columns):
        tile = tiles + (j + 1) * PITCH
        load(columns[j], start, count, shift[j], tile)
        if weights != NULL:
            for i in range(count):
                tile[i] *= tiles[i]
    for j in range(0, width, 4):
        for k in range(0, j + 1, 4):
            four_by_four(tiles + j * PITCH, tiles + k * PITCH, count, out + j * width + k, width)


def add_gram(
    dense,
    const double[::1] shift,
    const int32_t[:, ::1] index,
    const double[:, ::1] value,
    const double[::1] weights,
    double[:, ::1] out,
):
    """Add the lower triangle of sum w r r' to `out`.

    Row i is r = [1, dense - shift, ...], with value[s, i] (1 if `value` is None) in column
    index[s, i]. Down each column of `index` the positions must rise.
    """
    cdef Py_ssize_t n_rows = index.shape[1], n_coded = index.shape[0]
    cdef Columns columns = Columns(dense, n_rows)
    cdef Py_ssize_t n_dense = columns.count + 1
    cdef Py_ssize_t width = (n_dense + 3) // 4 * 4
    cdef Scratch tiles = Scratch(width * PITCH), corner = Scratch(width * width)
    cdef const double* w = NULL
    cdef bint valued = value is not None
    cdef Py_ssize_t start = 0, count, i, j, k, s, t
    cdef double scaled
    cdef double* line
    if weights is not None:
        w = &weights[0]
    with nogil:
        while start < n_rows:
            count = min(<Py_ssize_t> TILE, n_rows - start)
            dense_tile(
                columns.at, &shift[0], columns.count, w, start, count,
                tiles.data, corner.data, width,
            )
            for s in range(n_coded):
                for i in range(count):
                    line = &out[index[s, start + i], 0]
                    scaled = tiles.data[i] * (value[s, start + i] if valued else 1.0)
                    for j in range(n_dense):
                        line[j] += scaled * tiles.data[j * PITCH + i]
                    scaled *= tiles.data[i]
                    for t in range(s + 1):
                        line[index[t, start + i]] += (
                            scaled * (value[t, start + i] if valued else 1.0)
                        )
            start += count
        for j in range(n_dense):
            for k in range(j + 1):
                out[j, k] += corner.data[j * width + k]
