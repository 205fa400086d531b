"""Finds each column's range and whether it holds a NaN, and leaves out the incomplete rows."""

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t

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


def kept_rows(arrays, const uint8_t[::1] keep, double[:, ::1] out):
    """Copy the rows that `keep` marks to `out`, which has a line for each column and fits them."""
    cdef Columns columns = Columns(arrays, keep.shape[0])
    cdef Py_ssize_t[TILE] rows
    cdef Py_ssize_t start = 0, n_done = 0, n_kept, i, j
    cdef Column column
    cdef double* line
    with nogil:
        while start < keep.shape[0]:
            # Missing rows fall at random, so a branch on each would often be mispredicted.
            n_kept = 0
            for i in range(start, min(start + <Py_ssize_t> TILE, keep.shape[0])):
                rows[n_kept] = i
                n_kept += keep[i] != 0
            for j in range(columns.count if n_kept else 0):
                column, line = columns.at[j], &out[j, n_done]
                for i in range(n_kept):
                    line[i] = (<const double*> (column.data + rows[i] * column.stride))[0]
            start += TILE
            n_done += n_kept
