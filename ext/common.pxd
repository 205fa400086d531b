from libc.math cimport floor
from libc.stdint cimport int32_t, uint64_t


cdef extern from "dispatch.h" nogil:
    ctypedef void dispatched
    ctypedef void inlined
    ctypedef struct quad:
        pass
    quad load_quad(const double* address)
    void store_quad(double* address, quad value)
    void add_quad(double* address, double factor, quad terms)
    quad plus_times(quad total, double factor, quad terms)
    quad plus_products(quad total, quad first, quad second)
    quad zero_quad()
    double sum_of(quad terms)
    void prefetch(const void* address)
    void mark_padding(const void* address, size_t size)
    uint64_t bits_of(double value)
    double from_bits(uint64_t bits)


cdef enum:
    # Rows are handled a tile at a time, so that every inner loop reads the L1 cache.
    TILE = 256
    # Tiles lie a cache line more than TILE apart, or they would all share a few cache sets.
    PITCH = 264


cdef struct Column:
    const char* data
    Py_ssize_t stride


cdef inline inlined load(
    Column column, Py_ssize_t start, Py_ssize_t count, double shift, double* tile
) noexcept nogil:
    """Copy rows of a column, less a shift, into a tile."""
    cdef Py_ssize_t i
    cdef const char* first = column.data + start * column.stride
    if column.stride == sizeof(double):
        for i in range(count):
            tile[i] = (<const double*> first)[i] - shift
    else:
        for i in range(count):
            tile[i] = (<const double*> (first + i * column.stride))[0] - shift


cdef inline double gaussian(double squared) noexcept nogil:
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
