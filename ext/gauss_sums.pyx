"""Sums of a Gaussian product kernel times powers of the scaled distance."""

from libc.stdint cimport int32_t

from common cimport dispatched, gaussian, inlined, load_quad, plus_times, store_quad

include "buffers.pxi"
include "lanes.pxi"


cdef enum:
    # Sources that are taken at a time.
    SOURCES = 64


cdef struct Problem:
    const double* sources
    const double* values
    Py_ssize_t n_sources
    const double* targets
    Py_ssize_t n_targets
    const double* inverse_bandwidth
    Py_ssize_t n_axes
    const int32_t* powers
    const int32_t* widths
    Py_ssize_t n_monomials
    double radius
    double* out
    Py_ssize_t n_lines


cdef inline inlined add_tile(
    Problem p,
    const double* centres,
    Py_ssize_t start,
    Py_ssize_t count,
    double* tiles,
    double* sums,
) noexcept nogil:
    """Add some sources to the sums of a group of targets, whose negatives are `centres`."""
    cdef double* kernel = tiles
    cdef double* product = tiles + SOURCES * LANES
    cdef double* distances = tiles + 2 * SOURCES * LANES
    cdef double* distance
    cdef const double* current
    cdef double[4] ones = [1.0, 1.0, 1.0, 1.0]
    cdef double limit = p.radius * p.radius, scale, z, weight
    cdef Py_ssize_t size = count * LANES, a, i, j, k, m, _repeat
    for a in range(p.n_axes):
        distance, scale = distances + a * SOURCES * LANES, p.inverse_bandwidth[a]
        for j in range(count):
            z = p.sources[a * p.n_sources + start + j]
            for k in range(0, LANES, 4):
                store_quad(
                    distance + j * LANES + k,
                    plus_times(load_quad(centres + a * LANES + k), z, load_quad(ones)),
                )
        for i in range(size):
            distance[i] = min(max(distance[i] * scale, -p.radius), p.radius)
            kernel[i] = distance[i] * distance[i] + (kernel[i] if a else 0.0)
    for i in range(size):
        weight = gaussian(min(kernel[i], limit))
        kernel[i] = weight if kernel[i] < limit else 0.0
    for m in range(p.n_monomials):
        current = kernel
        for a in range(p.n_axes):
            distance = distances + a * SOURCES * LANES
            for _repeat in range(p.powers[m * p.n_axes + a]):
                if current == kernel:
                    for i in range(size):
                        product[i] = kernel[i] * distance[i]
                else:
                    for i in range(size):
                        product[i] *= distance[i]
                current = product
        add_lines(current, p.values + start, p.n_sources, count, p.widths[m], sums, LANES)
        sums += p.widths[m] * LANES


cdef dispatched sum_targets(
    Problem p, Py_ssize_t first, Py_ssize_t last, double* tiles, double* sums
) noexcept nogil:
    # Neighbouring targets share a window, so each takes one lane of a vector and no sum has to
    # be gathered across lanes.
    cdef double* centres = tiles + (2 + p.n_axes) * SOURCES * LANES
    cdef double reach = p.radius / p.inverse_bandwidth[0], low, high
    cdef Py_ssize_t size, start, stop, a, lane, line
    while first < last:
        low = high = p.targets[first]
        size = 1
        while size < LANES and first + size < last:
            if not low <= p.targets[first + size] <= low + 16 * reach:
                break
            high = max(high, p.targets[first + size])
            size += 1
        start = first_at_least(p.sources, p.n_sources, low - reach)
        stop = first_at_least(p.sources, p.n_sources, high + reach)
        while stop < p.n_sources and p.sources[stop] == high:
            stop += 1  # The reach can be lost to rounding beside a huge z.
        for a in range(p.n_axes):
            for lane in range(LANES):
                centres[a * LANES + lane] = -p.targets[
                    a * p.n_targets + first + min(lane, size - 1)
                ]
        for lane in range(p.n_lines * LANES):
            sums[lane] = 0.0
        while start < stop:
            add_tile(p, centres, start, min(<Py_ssize_t> SOURCES, stop - start), tiles, sums)
            start += SOURCES
        for line in range(p.n_lines):
            for lane in range(size):
                p.out[line * p.n_targets + first + lane] = sums[line * LANES + lane]
        first += size


def write_gauss_sums(
    const double[:, ::1] sources,
    const double[:, ::1] values,
    const double[:, ::1] targets,
    const double[::1] inverse_bandwidth,
    const int32_t[:, ::1] powers,
    const int32_t[::1] widths,
    double radius,
    Py_ssize_t first,
    Py_ssize_t last,
    double[:, ::1] out,
):
    """For targets first..last, write sum_j exp(-|D|^2 / 2) D^powers[m] values[c, j] to `out`.

    D = (sources[:, j] - target) / bandwidth, and sources with |D| >= radius are left out.
    `sources` is sorted by its first line, and sorted targets are faster. `out` has widths[m]
    lines, c = 0, 1, ..., for each m.
    """
    cdef Scratch tiles = Scratch((2 + sources.shape[0]) * (SOURCES + 1) * LANES)
    cdef Scratch sums = Scratch(out.shape[0] * LANES)
    cdef Problem problem = Problem(
        &sources[0, 0], &values[0, 0], sources.shape[1], &targets[0, 0], targets.shape[1],
        &inverse_bandwidth[0], sources.shape[0], &powers[0, 0], &widths[0], widths.shape[0],
        radius, &out[0, 0], out.shape[0],
    )
    with nogil:
        sum_targets(problem, first, last, tiles.data, sums.data)
