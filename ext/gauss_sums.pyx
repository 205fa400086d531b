"""Sums of a Gaussian product kernel times powers of the scaled distance."""

from libc.math cimport floor
from libc.stdint cimport int32_t, uint64_t

from common cimport PITCH, TILE, dispatched, from_bits, inlined, inlined_double

include "buffers.pxi"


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


cdef inline inlined_double gaussian(double squared) noexcept nogil:
    """exp(-squared / 2) to about 1e-15, for squared up to 1400, in a form that vectorises."""
    cdef double exponent = squared * -0.7213475204444817
    cdef double whole = floor(exponent + 0.5)
    cdef double x = (exponent - whole) * 0.6931471805599453
    cdef double series = 1.0 + x * (1.0 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (
        1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040 + x * (1.0 / 40320 + x * (
            1.0 / 362880 + x * (1.0 / 3628800 + x * (1.0 / 39916800 + x * (1.0 / 479001600)))
        ))))
    )))))
    return series * from_bits(<uint64_t> (<int32_t> whole + 1023) << 52)


cdef inline Py_ssize_t first_at_least(const double* z, Py_ssize_t n, double bound) noexcept nogil:
    cdef Py_ssize_t low = 0, half
    while n > 1:
        half = n >> 1
        low += half if z[low + half - 1] < bound else 0
        n -= half
    return low + (n == 1 and z[low] < bound)


cdef inline inlined add_products(
    const double* kernel,
    const double* values,
    Py_ssize_t pitch,
    Py_ssize_t count,
    Py_ssize_t width,
    double* out,
    Py_ssize_t out_pitch,
) noexcept nogil:
    # Four columns at a time: one sum alone would wait on its own additions.
    cdef double[4] total
    cdef Py_ssize_t c = 0, i, k
    while c + 4 <= width:
        for k in range(4):
            total[k] = 0.0
        for i in range(count):
            for k in range(4):
                total[k] += kernel[i] * values[(c + k) * pitch + i]
        for k in range(4):
            out[(c + k) * out_pitch] += total[k]
        c += 4
    while c < width:
        total[0] = 0.0
        for i in range(count):
            total[0] += kernel[i] * values[c * pitch + i]
        out[c * out_pitch] += total[0]
        c += 1


cdef dispatched sum_targets(
    Problem p, Py_ssize_t first, Py_ssize_t last, double* tiles
) noexcept nogil:
    cdef double* kernel = tiles
    cdef double* product = tiles + PITCH
    cdef double* distances = tiles + 2 * PITCH
    cdef double* distance
    cdef const double* z
    cdef const double* current
    cdef double reach = p.radius / p.inverse_bandwidth[0], limit = p.radius * p.radius
    cdef double centre, scale, gap, weight
    cdef Py_ssize_t target, start, stop, count, a, i, m, _repeat, line
    for target in range(first, last):
        start = first_at_least(p.sources, p.n_sources, p.targets[target] - reach)
        stop = first_at_least(p.sources, p.n_sources, p.targets[target] + reach)
        while stop < p.n_sources and p.sources[stop] == p.targets[target]:
            stop += 1  # The reach can be lost to rounding beside a huge z.
        # Whole vectors only. The added sources lie past the radius and get no weight.
        count = (stop - start + 7) // 8 * 8
        stop = min(start + count, p.n_sources)
        start = max(stop - count, 0)
        while start < stop:
            count = min(<Py_ssize_t> TILE, stop - start)
            for i in range(count):
                kernel[i] = 0.0
            for a in range(p.n_axes):
                z = p.sources + a * p.n_sources + start
                centre, scale = p.targets[a * p.n_targets + target], p.inverse_bandwidth[a]
                distance = distances + a * PITCH
                for i in range(count):
                    gap = min(max((z[i] - centre) * scale, -1e3), 1e3)
                    distance[i] = gap
                    kernel[i] += gap * gap
            for i in range(count):
                weight = gaussian(min(kernel[i], limit))
                kernel[i] = weight if kernel[i] < limit else 0.0
            line = 0
            for m in range(p.n_monomials):
                current = kernel
                for a in range(p.n_axes):
                    distance = distances + a * PITCH
                    for _repeat in range(p.powers[m * p.n_axes + a]):
                        if current == kernel:
                            for i in range(count):
                                product[i] = kernel[i] * distance[i]
                        else:
                            for i in range(count):
                                product[i] *= distance[i]
                        current = product
                add_products(
                    current, p.values + start, p.n_sources, count, p.widths[m],
                    p.out + line * p.n_targets + target, p.n_targets,
                )
                line += p.widths[m]
            start += count


def add_gauss_sums(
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
    """For targets first..last, add sum_j exp(-|D|^2 / 2) D^powers[m] values[c, j] to `out`.

    D = (sources[:, j] - target) / bandwidth, and sources with |D| >= radius are left out.
    `sources` is sorted by its first line. `out` has widths[m] lines, c = 0, 1, ..., for each m.
    """
    cdef Scratch tiles = Scratch((2 + sources.shape[0]) * PITCH)
    cdef Problem problem = Problem(
        &sources[0, 0], &values[0, 0], sources.shape[1], &targets[0, 0], targets.shape[1],
        &inverse_bandwidth[0], sources.shape[0], &powers[0, 0], &widths[0], widths.shape[0],
        radius, &out[0, 0],
    )
    with nogil:
        sum_targets(problem, first, last, tiles.data)
