"""The sums of `gauss_sums` for points that lie on the rows and columns of a lattice.

The kernel is a product, so a strip of target rows is summed down each column of sources, and those
sums are then summed across.
"""

from libc.stdint cimport int32_t

from common cimport dispatched, gaussian, inlined

include "buffers.pxi"
include "lanes.pxi"


cdef enum:
    # Target columns that are summed together.
    GROUP = 6

STRIP_ROWS = LANES


cdef struct Lattice:
    const double* rows
    Py_ssize_t n_rows
    const double* columns
    Py_ssize_t n_columns
    const int32_t* row
    const int32_t* column
    const Py_ssize_t* order
    const Py_ssize_t* starts
    Py_ssize_t n_points


cdef struct Problem:
    Lattice sources
    const double* values
    Lattice targets
    const double* inverse_bandwidth
    const int32_t* powers
    const int32_t* widths
    Py_ssize_t n_monomials
    double radius
    double* out
    Py_ssize_t n_powers
    # For each power on the first axis, where its lines start among the sums down the columns.
    const int32_t* first_line


cdef inline inlined weigh(
    double* kernel, Py_ssize_t size, Py_ssize_t n_powers, double scale, double radius
) noexcept nogil:
    """Write runs of K, K D, K D^2 and so on, from the differences in the run after them."""
    cdef double* distance = kernel + n_powers * size
    cdef double weight
    cdef Py_ssize_t i, _power
    for i in range(size):
        distance[i] = min(max(distance[i] * scale, -radius), radius)
        weight = gaussian(distance[i] * distance[i])
        kernel[i] = weight if distance[i] * distance[i] < radius * radius else 0.0
    for _power in range(1, n_powers):
        for i in range(size):
            kernel[size + i] = kernel[i] * distance[i]
        kernel += size


cdef inline Py_ssize_t first_above(const double* z, Py_ssize_t n, double bound) noexcept nogil:
    cdef Py_ssize_t at = first_at_least(z, n, bound)
    return at + (at < n and z[at] == bound)


cdef inline inlined sum_down(
    Problem p, Py_ssize_t strip, double* kernel, double* down, double* used, Py_ssize_t* n_used
) noexcept nogil:
    """Write down[line, j, lane] for each column j with a source in reach, listed in `used`."""
    cdef Lattice s = p.sources
    cdef const double* centres = p.targets.rows + strip * LANES
    cdef Py_ssize_t size = min(<Py_ssize_t> LANES, p.targets.n_rows - strip * LANES)
    cdef double reach = p.radius / p.inverse_bandwidth[0]
    cdef Py_ssize_t low = first_at_least(s.rows, s.n_rows, centres[0] - reach)
    cdef Py_ssize_t high = first_above(s.rows, s.n_rows, centres[size - 1] + reach)
    cdef Py_ssize_t run = (high - low) * LANES, pitch = (s.n_columns + 1) * LANES
    cdef Py_ssize_t j, lane, column, start, stop, end, a, line
    cdef double* sums
    for j in range(high - low):
        for lane in range(LANES):
            kernel[p.n_powers * run + j * LANES + lane] = (
                s.rows[low + j] - centres[min(lane, size - 1)]
            )
    weigh(kernel, run, p.n_powers, p.inverse_bandwidth[0], p.radius)
    n_used[0] = 0
    for column in range(s.n_columns):
        start, end = s.starts[column], s.starts[column + 1]
        stop = end
        while start < stop:
            j = (start + stop) >> 1
            start, stop = (j + 1, stop) if s.row[j] < low else (start, j)
        if start == end or s.row[start] >= high:
            continue
        sums, used[n_used[0]] = down + n_used[0] * LANES, s.columns[column]
        n_used[0] += 1
        for line in range(p.first_line[p.n_powers]):
            for lane in range(LANES):
                sums[line * pitch + lane] = 0.0
        while start < end and s.row[start] < high:
            stop = start + 1
            while stop < end and s.row[stop] == s.row[stop - 1] + 1 and s.row[stop] < high:
                stop += 1
            for a in range(p.n_powers):
                add_lines(
                    kernel + a * run + (s.row[start] - low) * LANES,
                    p.values + start, s.n_points, stop - start,
                    p.first_line[a + 1] - p.first_line[a], sums + p.first_line[a] * pitch, pitch,
                )
            start = stop


cdef inline inlined sum_across(
    Problem p,
    Py_ssize_t strip,
    double* kernel,
    const double* down,
    const double* used,
    Py_ssize_t n_used,
) noexcept nogil:
    cdef Lattice t = p.targets
    cdef double[GROUP] centres
    cdef Py_ssize_t[GROUP + 1] starts
    cdef double[GROUP * LANES] sums
    cdef double reach = p.radius / p.inverse_bandwidth[1]
    cdef Py_ssize_t at = t.starts[strip], end = t.starts[strip + 1]
    cdef Py_ssize_t pitch = (p.sources.n_columns + 1) * LANES
    cdef Py_ssize_t size, low, count, run, g, i, m, c
    cdef double* out
    while at < end:
        size = 0
        while at < end and size < GROUP:
            starts[size], centres[size] = at, t.columns[t.column[at]]
            while at < end and t.column[at] == t.column[starts[size]]:
                at += 1
            size += 1
        starts[size] = at
        low = first_at_least(used, n_used, centres[0] - reach)
        count = first_above(used, n_used, centres[size - 1] + reach) - low
        # Whole vectors, so that a weight's rounding does not depend on where it falls.
        run = (size * count + LANES - 1) // LANES * LANES
        for g in range(size):
            for i in range(count):
                kernel[p.n_powers * run + g * count + i] = used[low + i] - centres[g]
        for i in range(size * count, run):
            kernel[p.n_powers * run + i] = 0.0
        weigh(kernel, run, p.n_powers, p.inverse_bandwidth[1], p.radius)
        out = p.out
        for m in range(p.n_monomials):
            for c in range(p.widths[m]):
                for i in range(GROUP * LANES):
                    sums[i] = 0.0
                add_lines(
                    down + (p.first_line[p.powers[2 * m]] + c) * pitch + low * LANES,
                    kernel + p.powers[2 * m + 1] * run, count, count, size, sums, LANES,
                )
                for g in range(size):
                    for i in range(starts[g], starts[g + 1]):
                        out[t.order[i]] = sums[g * LANES + (t.row[i] & (LANES - 1))]
                out += t.n_points


cdef dispatched sum_strips(
    Problem p, Py_ssize_t first, Py_ssize_t last, double* kernel, double* down, double* used
) noexcept nogil:
    cdef Py_ssize_t strip, n_used
    for strip in range(first, last):
        sum_down(p, strip, kernel, down, used, &n_used)
        sum_across(p, strip, kernel, down, used, n_used)


cdef Lattice lattice_of(points):
    cdef const double[::1] rows = points.rows, columns = points.columns
    cdef const int32_t[::1] row = points.row, column = points.column
    cdef const Py_ssize_t[::1] order = points.order, starts = points.starts
    return Lattice(
        &rows[0], rows.shape[0], &columns[0], columns.shape[0],
        &row[0], &column[0], &order[0], &starts[0], order.shape[0],
    )


def write_lattice_sums(
    sources,
    const double[:, ::1] values,
    targets,
    const double[::1] inverse_bandwidth,
    const int32_t[:, ::1] powers,
    const int32_t[::1] widths,
    const int32_t[::1] first_line,
    double radius,
    Py_ssize_t first,
    Py_ssize_t last,
    double[:, ::1] out,
):
    """`write_gauss_sums` for the strips first..last, with `radius` applied to each axis alone.

    `sources` and `targets` have their distinct `rows` and `columns` in order, and list each point's
    `row`, `column` and place in `order`. Sources and their values are listed by column and then
    by row, and `starts` is where each column begins. Targets are listed by strip of STRIP_ROWS rows
    and then by column, and `starts` is where each strip begins.
    """
    cdef Py_ssize_t n_powers = first_line.shape[0] - 1
    cdef Problem p = Problem(
        lattice_of(sources), &values[0, 0], lattice_of(targets), &inverse_bandwidth[0],
        &powers[0, 0], &widths[0], widths.shape[0], radius, &out[0, 0], n_powers, &first_line[0],
    )
    cdef Py_ssize_t n_columns = p.sources.n_columns
    cdef Scratch kernel = Scratch((n_powers + 1) * LANES * max(p.sources.n_rows, n_columns))
    cdef Scratch down = Scratch(first_line[n_powers] * (n_columns + 1) * LANES)
    cdef Scratch used = Scratch(n_columns)
    with nogil:
        sum_strips(p, first, last, kernel.data, down.data, used.data)
