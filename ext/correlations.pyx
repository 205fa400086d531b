"""Gaussian and Matern correlations between knots and points, and the choice of knots.

Coordinates come already divided by the length scales, with one line an axis. `nu` is 1.5, 2.5,
or infinity for the Gaussian.
"""

from libc.math cimport sqrt

from common cimport TILE, bits_of, dispatched, gaussian, inlined

include "buffers.pxi"

# Correlations under about 1e-30 become zero, so that no later product is subnormal and slow.
cdef double FAR = 140.0


cdef struct Pairs:
    const double* knots
    Py_ssize_t n_knots
    const double* points
    Py_ssize_t n_points
    Py_ssize_t n_axes
    double nu


cdef Pairs pairs_of(const double[:, ::1] knots, const double[:, ::1] points, double nu):
    return Pairs(&knots[0, 0], knots.shape[1], &points[0, 0], points.shape[1], knots.shape[0], nu)


cdef inline inlined distances(
    Pairs p, Py_ssize_t knot, Py_ssize_t start, Py_ssize_t count, double* squared
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef const double* line = p.points + start
    cdef double centre = p.knots[knot]
    for i in range(count):
        squared[i] = (line[i] - centre) * (line[i] - centre)
    for k in range(1, p.n_axes):
        line = p.points + k * p.n_points + start
        centre = p.knots[k * p.n_knots + knot]
        for i in range(count):
            squared[i] += (line[i] - centre) * (line[i] - centre)


cdef inline inlined correlate(double nu, bint slope, Py_ssize_t count, double* tile) noexcept nogil:
    """Turn squared distances s into R(s), or with `slope` into -2 dR/ds."""
    cdef Py_ssize_t i
    cdef double far = FAR, t, value, constant = 1.0, linear = 1.0, square = 0.0
    if nu > 3:
        for i in range(count):
            value = gaussian(min(tile[i], far))
            tile[i] = value if tile[i] < far else 0.0
        return
    if nu > 2 and slope:
        constant = linear = 5.0 / 3
    elif nu > 2:
        square = 1.0 / 3
    elif slope:
        constant, linear = 3.0, 0.0
    for i in range(count):
        t = sqrt(2 * nu * tile[i])
        value = (constant + t * (linear + t * square)) * gaussian(min(2 * t, far))
        tile[i] = value if 2 * t < far else 0.0


cdef inline inlined line_of(
    Pairs p, Py_ssize_t knot, Py_ssize_t start, Py_ssize_t count, int axis, double* tile
) noexcept nogil:
    """One knot's correlations with some points, or their derivatives along an axis."""
    cdef Py_ssize_t i
    cdef const double* line
    cdef double centre
    distances(p, knot, start, count, tile)
    correlate(p.nu, axis >= 0, count, tile)
    if axis >= 0:
        line = p.points + axis * p.n_points + start
        centre = p.knots[axis * p.n_knots + knot]
        for i in range(count):
            tile[i] *= centre - line[i]


cdef dispatched fill(Pairs p, int axis, const double* scale, double* out) noexcept nogil:
    cdef double[TILE] tile
    cdef Py_ssize_t i, j, count, part, start
    cdef double* line
    for j in range(p.n_knots):
        for part in range((p.n_points + TILE - 1) // TILE):
            start = part * TILE
            count = min(<Py_ssize_t> TILE, p.n_points - start)
            line_of(p, j, start, count, axis, tile)
            line = out + j * p.n_points + start
            for i in range(count):
                line[i] = tile[i] * scale[start + i]


def fill_correlations(
    const double[:, ::1] knots,
    const double[:, ::1] points,
    double nu,
    int axis,
    const double[::1] scale,
    double[:, ::1] out,
):
    """out[j, i] = scale[i] R(knot j, point i), or its derivative along `axis` unless that is -1."""
    cdef Pairs p = pairs_of(knots, points, nu)
    with nogil:
        fill(p, axis, &scale[0], &out[0, 0])


cdef dispatched combine(Pairs p, int axis, const double* weights, double* out) noexcept nogil:
    cdef double[TILE] tile
    cdef Py_ssize_t i, j, count, part, start
    cdef double weight
    for part in range((p.n_points + TILE - 1) // TILE):
        start = part * TILE
        count = min(<Py_ssize_t> TILE, p.n_points - start)
        for j in range(p.n_knots):
            line_of(p, j, start, count, axis, tile)
            weight = weights[j]
            for i in range(count):
                out[start + i] += weight * tile[i]


def add_combination(
    const double[:, ::1] knots,
    const double[:, ::1] points,
    double nu,
    int axis,
    const double[::1] weights,
    double[::1] out,
):
    """out[i] += sum_j weights[j] R(knot j, point i), with `axis` as in `fill_correlations`."""
    cdef Pairs p = pairs_of(knots, points, nu)
    with nogil:
        combine(p, axis, &weights[0], &out[0])


cdef dispatched contract(
    Pairs p,
    const double* scale,
    const double* adjoint,
    const double* left,
    const double* right,
    double* total,
    double* by_knot,
    double* by_point,
) noexcept nogil:
    cdef double[TILE] tile, changes
    cdef Py_ssize_t i, j, k, count, part, start
    cdef const double* line
    cdef const double* own
    cdef double* sums
    cdef double centre, change, weight, with_adjoint, with_right
    for j in range(p.n_knots):
        weight = left[j]
        for part in range((p.n_points + TILE - 1) // TILE):
            start = part * TILE
            count = min(<Py_ssize_t> TILE, p.n_points - start)
            distances(p, j, start, count, tile)
            correlate(p.nu, True, count, tile)
            for i in range(count):
                tile[i] *= scale[start + i]
            own = adjoint + j * p.n_points + start
            for k in range(p.n_axes):
                line = p.points + k * p.n_points + start
                sums = by_point + k * p.n_points + start
                centre = p.knots[k * p.n_knots + j]
                with_adjoint = with_right = 0.0
                for i in range(count):
                    change = tile[i] * (line[i] - centre) * (line[i] - centre)
                    with_adjoint += change * own[i]
                    with_right += change * right[start + i]
                    changes[i] = change
                # A loop that writes through a pointer runs unvectorised if the arrays lie close
                # together. The order of the sums above must not depend on that.
                for i in range(count):
                    sums[i] += weight * changes[i]
                total[k] += with_adjoint
                by_knot[k * p.n_knots + j] += with_right


def add_scale_derivatives(
    const double[:, ::1] knots,
    const double[:, ::1] points,
    double nu,
    const double[::1] scale,
    const double[:, ::1] adjoint,
    const double[::1] left,
    const double[::1] right,
    double[::1] total,
    double[:, ::1] by_knot,
    double[:, ::1] by_point,
):
    """Contract D, the derivative of `fill_correlations` in the log length scale of each axis k.

    total[k] += sum(D * adjoint), by_knot[k] += D right, and by_point[k] += left' D.
    """
    cdef Pairs p = pairs_of(knots, points, nu)
    with nogil:
        contract(
            p, &scale[0], &adjoint[0, 0], &left[0], &right[0],
            &total[0], &by_knot[0, 0], &by_point[0, 0],
        )


cdef dispatched approach(Pairs p, Py_ssize_t knot, double* gaps, long long* widest) noexcept nogil:
    """Lower each point's squared gap to a knot's. `widest` gets the bits of each tile's largest."""
    cdef double[TILE] tile
    cdef Py_ssize_t i, count, part, start
    cdef long long most
    for part in range((p.n_points + TILE - 1) // TILE):
        start = part * TILE
        count = min(<Py_ssize_t> TILE, p.n_points - start)
        distances(p, knot, start, count, tile)
        most = 0
        for i in range(count):
            gaps[start + i] = min(gaps[start + i], tile[i])
            # Doubles that are not negative sort as their bits do, and this maximum vectorises.
            most = max(most, <long long> bits_of(gaps[start + i]))
        widest[part] = most


def farthest_points(
    const double[:, ::1] knots, const double[:, ::1] points, Py_ssize_t[::1] chosen
):
    """Fill `chosen` with the point farthest from the knots and from those chosen before it.

    Returns how many were chosen, which is fewer if every point is taken.
    """
    cdef Pairs given = pairs_of(knots, points, 0.0), own = pairs_of(points, points, 0.0)
    cdef Py_ssize_t n_tiles = (own.n_points + TILE - 1) // TILE, count = 0, i, best
    cdef Scratch gaps = Scratch(own.n_points), tiles = Scratch(n_tiles)
    cdef long long* widest = <long long*> tiles.data
    with nogil:
        for i in range(own.n_points):
            gaps.data[i] = 1e300
        for i in range(given.n_knots):
            approach(given, i, gaps.data, widest)
        while count < chosen.shape[0]:
            best = 0
            for i in range(n_tiles):
                best = i if widest[i] > widest[best] else best
            if widest[best] == 0:
                break
            i = best * TILE
            while <long long> bits_of(gaps.data[i]) != widest[best]:
                i += 1
            chosen[count] = i
            count += 1
            approach(own, i, gaps.data, widest)
    return count
