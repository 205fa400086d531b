from common cimport inlined, plus_times, quad


cdef extern from * nogil:
    """
    /* An octet is eight doubles. It is slower than two quads unless the CPU has AVX-512. */
    #if defined(PLMX_CLONES) && !defined(PLMX_PLAIN_C)
    typedef double octet __attribute__((vector_size(64), aligned(8), may_alias));
    #  define has_octets() __builtin_cpu_supports("avx512f")
    #else
    #  define octet quad
    #  define has_octets() 0
    #endif
    """
    ctypedef struct octet:
        pass
    bint has_octets()
    octet octet_plus_times "plus_times" (octet total, double factor, octet terms)


ctypedef fused vector:
    quad
    octet


cdef enum:
    # Targets that are summed together.
    LANES = 16


cdef inline Py_ssize_t first_at_least(const double* z, Py_ssize_t n, double bound) noexcept nogil:
    cdef Py_ssize_t low = 0, half
    while n > 1:
        half = n >> 1
        low += half if z[low + half - 1] < bound else 0
        n -= half
    return low + (n == 1 and z[low] < bound)


cdef inline inlined add_products(
    const vector* kernel,
    const double* values,
    Py_ssize_t pitch,
    Py_ssize_t count,
    Py_ssize_t width,
    double* sums,
    Py_ssize_t sums_pitch,
) noexcept nogil:
    """sums[c, lane] += sum_j values[c, j] kernel[j, lane], for a `width` that is a constant."""
    cdef vector[12] total
    cdef Py_ssize_t size = LANES * sizeof(double) // sizeof(vector), c, j, k
    cdef double value
    for c in range(width):
        for k in range(size):
            total[c * size + k] = (<vector*> (sums + c * sums_pitch))[k]
    for j in range(count):
        for c in range(width):
            value = values[c * pitch + j]
            for k in range(size):
                if vector is quad:
                    total[c * size + k] = plus_times(
                        total[c * size + k], value, kernel[j * size + k]
                    )
                else:
                    total[c * size + k] = octet_plus_times(
                        total[c * size + k], value, kernel[j * size + k]
                    )
    for c in range(width):
        for k in range(size):
            (<vector*> (sums + c * sums_pitch))[k] = total[c * size + k]


cdef inline inlined add_vectors(
    const vector* kernel,
    const double* values,
    Py_ssize_t pitch,
    Py_ssize_t count,
    Py_ssize_t width,
    double* sums,
    Py_ssize_t sums_pitch,
) noexcept nogil:
    if vector is octet:
        while width >= 6 and sizeof(octet) > sizeof(quad):
            add_products(kernel, values, pitch, count, 6, sums, sums_pitch)
            values, sums, width = values + 6 * pitch, sums + 6 * sums_pitch, width - 6
    while width >= 3:
        add_products(kernel, values, pitch, count, 3, sums, sums_pitch)
        values, sums, width = values + 3 * pitch, sums + 3 * sums_pitch, width - 3
    if width == 2:
        add_products(kernel, values, pitch, count, 2, sums, sums_pitch)
    elif width == 1:
        add_products(kernel, values, pitch, count, 1, sums, sums_pitch)


cdef inline inlined add_lines(
    const double* kernel,
    const double* values,
    Py_ssize_t pitch,
    Py_ssize_t count,
    Py_ssize_t width,
    double* sums,
    Py_ssize_t sums_pitch,
) noexcept nogil:
    """`add_products` for any width, with the widest vectors that the CPU has."""
    if has_octets():
        add_vectors(<const octet*> kernel, values, pitch, count, width, sums, sums_pitch)
    else:
        add_vectors(<const quad*> kernel, values, pitch, count, width, sums, sums_pitch)
