"""One read of a block that finds each column's range, and whether it holds a NaN."""

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from common cimport TILE, Column, bits_of, dispatched, from_bits, load

include "buffers.pxi"


cdef inline int64_t flip(int64_t bits) noexcept nogil:
    # Makes doubles sort as integers, whose min and max vectorise. It is its own inverse.
    return bits ^ ((bits >> 63) & INT64_MAX)


cdef dispatched scan(
    const Column* columns, Py_ssize_t n_columns, Py_ssize_t n_rows, int64_t* lows, int64_t* highs
) noexcept nogil:
    cdef double[TILE] tile
    cdef Py_ssize_t start = 0, count, i, j
    cdef int64_t low, high, rank
    while start < n_rows:
        count = min(<Py_ssize_t> TILE, n_rows - start)
        for j in range(n_columns):
            load(columns[j], start, count, 0.0, tile)
            low, high = lows[j], highs[j]
            for i in range(count):
                rank = flip(<int64_t> bits_of(tile[i]))
                low = min(low, rank)
                high = max(high, rank)
            lows[j], highs[j] = low, high
        start += count


def column_ranges(arrays, Py_ssize_t n_rows, double[:, ::1] out):
    """Write each column's minimum to out[0] and its maximum to out[1].

    A NaN in a column makes at least one of its two ends NaN, as does an empty column.
    """
    cdef Columns columns = Columns(arrays, n_rows)
    cdef Scratch ranks = Scratch(2 * columns.count)
    cdef int64_t* lows = <int64_t*> ranks.data
    cdef int64_t* highs = lows + columns.count
    cdef Py_ssize_t j
    for j in range(columns.count):
        lows[j], highs[j] = INT64_MAX, INT64_MIN
    with nogil:
        scan(columns.at, columns.count, n_rows, lows, highs)
    for j in range(columns.count):
        out[0, j] = from_bits(flip(lows[j]))
        out[1, j] = from_bits(flip(highs[j]))
