"""Linear functions of the rows [1, dense columns, coded columns]."""

from libc.stdint cimport int32_t

from common cimport PITCH, TILE, Column, dispatched, load

include "buffers.pxi"


cdef dispatched map_rows(
    const Column* columns,
    Py_ssize_t n_columns,
    const int32_t* index,
    const double* value,
    Py_ssize_t n_coded,
    Py_ssize_t n_rows,
    const double* lines,
    Py_ssize_t n_lines,
    Py_ssize_t width,
    bint squared,
    double* tiles,
    double* out,
) noexcept nogil:
    cdef double[TILE] total
    cdef double[TILE] result
    cdef Py_ssize_t start = 0, count, i, j, k, s, first
    cdef const double* line
    cdef const double* tile
    while start < n_rows:
        count = min(<Py_ssize_t> TILE, n_rows - start)
        for j in range(n_columns):
            load(columns[j], start, count, 0.0, tiles + j * PITCH)
        for i in range(count):
            result[i] = 0.0
        for k in range(n_lines):
            line = lines + k * width
            for i in range(count):
                total[i] = line[0]
            # Four columns at a time, so that the total is stored a quarter as often.
            for j in range(0, n_columns - 3, 4):
                tile = tiles + j * PITCH
                if line[j + 1] or line[j + 2] or line[j + 3] or line[j + 4]:
                    for i in range(count):
                        total[i] += (
                            line[j + 1] * tile[i] + line[j + 2] * tile[i + PITCH]
                            + line[j + 3] * tile[i + 2 * PITCH] + line[j + 4] * tile[i + 3 * PITCH]
                        )
            for j in range(n_columns - n_columns % 4, n_columns):
                for i in range(count):
                    total[i] += line[j + 1] * tiles[j * PITCH + i]
            for s in range(n_coded):
                first = s * n_rows + start
                if value == NULL:
                    for i in range(count):
                        total[i] += line[index[first + i]]
                else:
                    for i in range(count):
                        total[i] += line[index[first + i]] * value[first + i]
            for i in range(count):
                result[i] += total[i] * total[i] if squared else total[i]
        for i in range(count):
            out[start + i] = result[i]
        start += count


def sum_lines(
    dense,
    const int32_t[:, ::1] index,
    const double[:, ::1] value,
    const double[:, ::1] lines,
    bint squared,
    double[::1] out,
):
    """For each row r, laid out as in `add_gram`: the sum of lines r, or of its squares."""
    cdef Columns columns = Columns(dense, index.shape[1])
    cdef Scratch tiles = Scratch(columns.count * PITCH)
    cdef const double* values = NULL
    if value is not None:
        values = &value[0, 0]
    with nogil:
        map_rows(
            columns.at, columns.count, &index[0, 0], values, index.shape[0], index.shape[1],
            &lines[0, 0], lines.shape[0], lines.shape[1], squared, tiles.data, &out[0],
        )


cdef dispatched add_rows(
    const Column* columns,
    Py_ssize_t n_columns,
    const int32_t* index,
    const double* value,
    Py_ssize_t n_coded,
    Py_ssize_t n_rows,
    const int32_t* groups,
    const double* weights,
    Py_ssize_t n_weights,
    Py_ssize_t width,
    double* tiles,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t start = 0, count, i, j, k, s, row
    cdef double weight
    cdef double* line
    while start < n_rows:
        count = min(<Py_ssize_t> TILE, n_rows - start)
        for j in range(n_columns):
            load(columns[j], start, count, 0.0, tiles + j * PITCH)
        for i in range(count):
            row = start + i
            for k in range(n_weights):
                line = out + (groups[row] * n_weights + k) * width
                weight = weights[k * n_rows + row]
                line[0] += weight
                for j in range(n_columns):
                    line[j + 1] += weight * tiles[j * PITCH + i]
                for s in range(n_coded):
                    j = s * n_rows + row
                    line[index[j]] += weight if value == NULL else weight * value[j]
        start += count


def add_group_sums(
    dense,
    const int32_t[:, ::1] index,
    const double[:, ::1] value,
    const int32_t[::1] groups,
    const double[:, ::1] weights,
    double[:, :, ::1] out,
):
    """Add each row, times each line of weights, to out[its group, that line]."""
    cdef Columns columns = Columns(dense, index.shape[1])
    cdef Scratch tiles = Scratch(columns.count * PITCH)
    cdef const double* values = NULL
    if value is not None:
        values = &value[0, 0]
    with nogil:
        add_rows(
            columns.at, columns.count, &index[0, 0], values, index.shape[0], index.shape[1],
            &groups[0], &weights[0, 0], weights.shape[0], out.shape[2], tiles.data, &out[0, 0, 0],
        )
