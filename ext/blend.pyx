"""The mean of a variable's empirical distribution function and a uniform one."""


def write_blend(
    const double[:] distinct,
    const double[:] ordered,
    double most_rows,
    double widest,
    double even,
    double[::1] out,
):
    """Write the blend at each of two or more `distinct` values, from 0 up to 1.

    A value counts the `ordered` rows from it up to the next, but at least half a row and at most
    `most_rows`, and shares them between its two gaps. A gap counts as at most `widest` long.
    """
    cdef Py_ssize_t j, first, row = 0, last = distinct.shape[0] - 1, n_rows = ordered.shape[0]
    cdef double count, before = 0.0, rows = 0.0, length = 0.0, total = 0.0
    with nogil:
        while row < n_rows and ordered[row] < distinct[0]:
            row += 1
        for j in range(last + 1):
            first = row
            while row < n_rows and (j == last or ordered[row] < distinct[j + 1]):
                row += 1
            count = min(max(<double> (row - first), 0.5), most_rows)
            out[j], before = before + count, count
        out[0] = 0.0
        for j in range(1, last + 1):
            rows += out[j]
            length += min(distinct[j] - distinct[j - 1], widest)
        for j in range(1, last + 1):
            count = min(distinct[j] - distinct[j - 1], widest) / length
            total += (1 - even) / rows * out[j] + even * count
            out[j] = total
