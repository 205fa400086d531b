from libc.stdint cimport uint64_t


cdef extern from "dispatch.h" nogil:
    ctypedef void dispatched
    ctypedef void inlined
    ctypedef struct quad:
        pass
    quad load_quad(const double* address)
    void store_quad(double* address, quad value)
    quad plus_times(quad total, double factor, quad terms)
    quad plus_products(quad total, quad first, quad second)
    quad zero_quad()
    double sum_of(quad terms)
    void prefetch(const void* address)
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
