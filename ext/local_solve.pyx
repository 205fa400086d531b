"""Local constant and local linear fits from their kernel sums, a tile of points at a time."""

from common cimport PITCH, TILE, Column, dispatched, inlined, load

include "buffers.pxi"


cdef struct Problem:
    const Column* moments
    Py_ssize_t n_moments
    const Column* totals
    Py_ssize_t n_weights
    const Column* squares
    Py_ssize_t n_squares
    const Column* floor
    const double* bandwidth
    Py_ssize_t n_axes
    Py_ssize_t degree
    Py_ssize_t derivative
    double* out
    Py_ssize_t n_points
    Py_ssize_t n_columns


cdef inline Py_ssize_t pair(Py_ssize_t a, Py_ssize_t b, Py_ssize_t size) noexcept nogil:
    """Where the tile of a <= b starts among those of an upper triangle."""
    return (a * (2 * size - a - 1) // 2 + b) * PITCH


cdef inline inlined subtract_product(
    double* out, const double* first, const double* second, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] -= first[i] * second[i]


cdef inline inlined solve_floored(
    double* upper, double* floor, double* x, double* ratio, Py_ssize_t size, Py_ssize_t count
) noexcept nogil:
    """Gaussian elimination with no pivot under its floor.

    The solution replaces x, and what was added to each pivot replaces its floor.
    """
    cdef Py_ssize_t a, b, c, i
    cdef double* pivot
    cdef double raised
    for a in range(size):
        pivot = upper + pair(a, a, size)
        for i in range(count):
            raised = max(pivot[i], floor[a * PITCH + i])
            floor[a * PITCH + i], pivot[i] = raised - pivot[i], raised
        for b in range(a + 1, size):
            for i in range(count):
                ratio[i] = upper[pair(a, b, size) + i] / pivot[i]
            subtract_product(x + b * PITCH, ratio, x + a * PITCH, count)
            for c in range(b, size):
                subtract_product(upper + pair(b, c, size), ratio, upper + pair(a, c, size), count)
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            subtract_product(x + a * PITCH, upper + pair(a, b, size), x + b * PITCH, count)
        for i in range(count):
            x[a * PITCH + i] /= upper[pair(a, a, size) + i]


cdef inline inlined weigh(
    Problem p, Py_ssize_t start, Py_ssize_t count, double* weights, double* doubt, double* tiles
) noexcept nogil:
    """Write the coefficients of 1 and of each D, and the variance that the floor stands for."""
    cdef Py_ssize_t size = p.n_axes, a, b, i
    cdef double* mass = tiles
    cdef double* mean = mass + PITCH
    cdef double* upper = mean + size * PITCH
    cdef double* floor = tiles + p.n_moments * PITCH
    cdef double* tilt = weights + PITCH
    cdef double scale, slope
    for a in range(p.n_moments):
        load(p.moments[a], start, count, 0.0, tiles + a * PITCH)
    for a in range(1, p.n_moments):
        for i in range(count):
            tiles[a * PITCH + i] /= mass[i]
    for i in range(count):
        weights[i], doubt[i] = p.derivative < 0, 0.0
    for a in range(p.n_weights - 1):
        scale = (a == p.derivative) / p.bandwidth[a]
        for i in range(count):
            tilt[a * PITCH + i] = -mean[a * PITCH + i] if p.derivative < 0 else scale
    if p.degree:
        for a in range(size):
            load(p.floor[a], start, count, 0.0, floor + a * PITCH)
            scale = p.bandwidth[a] * p.bandwidth[a]
            for i in range(count):
                floor[a * PITCH + i] /= scale
            for b in range(a, size):
                subtract_product(
                    upper + pair(a, b, size), mean + a * PITCH, mean + b * PITCH, count
                )
        solve_floored(upper, floor, tilt, floor + size * PITCH, size, count)
        for a in range(size):
            for i in range(count):
                slope = tilt[a * PITCH + i]
                doubt[i] += floor[a * PITCH + i] * slope * slope / mass[i]
    for a in range(p.n_weights - 1):
        subtract_product(weights, mean + a * PITCH, tilt + a * PITCH, count)
    for a in range(p.n_weights):
        for i in range(count):
            weights[a * PITCH + i] /= mass[i]


cdef dispatched solve(Problem p, double* weights, double* tiles) noexcept nogil:
    cdef Py_ssize_t start = 0, count, a, b, c, i, m
    cdef const double* total
    cdef double* out
    cdef double* variance
    cdef double twice
    while start < p.n_points:
        count = min(<Py_ssize_t> TILE, p.n_points - start)
        out, variance = p.out + start, p.out + p.n_points + start
        weigh(p, start, count, weights, variance, tiles)
        for i in range(count):
            out[i] = weights[i]
        for c in range(p.n_columns):
            out = p.out + (2 + c) * p.n_points + start
            for a in range(p.n_weights):
                total = <const double*> p.totals[a].data + c * p.n_points + start
                for i in range(count):
                    out[i] = weights[a * PITCH + i] * total[i] + (out[i] if a else 0.0)
        if p.n_squares:
            # With the constant as axis 0, pairs of axes come in the order of the sums.
            m = 0
            for a in range(p.n_weights):
                for b in range(a, p.n_weights):
                    load(p.squares[m], start, count, 0.0, tiles)
                    m, twice = m + 1, 1 + (a != b)
                    for i in range(count):
                        variance[i] += (
                            twice * weights[a * PITCH + i] * weights[b * PITCH + i] * tiles[i]
                        )
            for i in range(count):
                variance[i] = max(variance[i], 0.0)
        start += count


def write_local_fits(
    moments,
    totals,
    squares,
    floor,
    const double[::1] bandwidth,
    Py_ssize_t degree,
    Py_ssize_t derivative,
    double[:, ::1] out,
):
    """Write the leverage, the variance if there are `squares`, and each column's fit to `out`.

    The sums are those of `LocalSums`, with each of `totals` flattened. There are 1 + n_axes of
    those for a line or a slope, and else one. `floor` has a line an axis, and `derivative` is the
    axis of a slope, or -1.
    """
    cdef Py_ssize_t n_points = out.shape[1], n_columns = out.shape[0] - 2
    cdef Columns firsts = Columns(moments, n_points), seconds = Columns(squares, n_points)
    cdef Columns sums = Columns(totals, n_columns * n_points), floors = Columns(floor, n_points)
    cdef Problem problem = Problem(
        firsts.at, firsts.count, sums.at, sums.count, seconds.at, seconds.count,
        floors.at, &bandwidth[0], bandwidth.shape[0], degree, derivative,
        &out[0, 0], n_points, n_columns,
    )
    cdef Scratch weights = Scratch(sums.count * PITCH)
    cdef Scratch tiles = Scratch((firsts.count + floors.count + 1) * PITCH)
    with nogil:
        solve(problem, weights.data, tiles.data)
