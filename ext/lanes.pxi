from common cimport inlined, load_quad, plus_times, quad, store_quad


cdef enum:
    # Targets that are summed together.
    LANES = 16
    QUADS = 4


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
    double* sums,
    Py_ssize_t sums_pitch,
) noexcept nogil:
    """sums[c, lane] += sum_j values[c, j] kernel[j, lane], for a `width` that is a constant."""
    cdef quad[3 * QUADS] total
    cdef Py_ssize_t c, j, k
    cdef double value
    for k in range(width * QUADS):
        total[k] = load_quad(sums + k // QUADS * sums_pitch + 4 * (k % QUADS))
    for j in range(count):
        for c in range(width):
            value = values[c * pitch + j]
            for k in range(QUADS):
                total[c * QUADS + k] = plus_times(
                    total[c * QUADS + k], value, load_quad(kernel + j * LANES + 4 * k)
                )
    for k in range(width * QUADS):
        store_quad(sums + k // QUADS * sums_pitch + 4 * (k % QUADS), total[k])


cdef inline inlined add_lines(
    const double* kernel,
    const double* values,
    Py_ssize_t pitch,
    Py_ssize_t count,
    Py_ssize_t width,
    double* sums,
    Py_ssize_t sums_pitch,
) noexcept nogil:
    """`add_products` for any width."""
    while width >= 3:
        add_products(kernel, values, pitch, count, 3, sums, sums_pitch)
        values, sums, width = values + 3 * pitch, sums + 3 * sums_pitch, width - 3
    if width == 2:
        add_products(kernel, values, pitch, count, 2, sums, sums_pitch)
    elif width == 1:
        add_products(kernel, values, pitch, count, 1, sums, sums_pitch)
