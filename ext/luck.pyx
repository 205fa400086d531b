"""A random number for each row that depends on its position alone."""

from libc.stdint cimport int64_t, uint64_t

from common cimport dispatched


cdef dispatched mix(
    const double* positions, Py_ssize_t n, uint64_t salt, double* out
) noexcept nogil:
    cdef uint64_t bits
    cdef Py_ssize_t i
    for i in range(n):
        bits = <uint64_t> <int64_t> positions[i] + salt
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
        out[i] = <double> (bits ^ (bits >> 31)) * (1.0 / 18446744073709551616.0)


def write_luck(const double[::1] positions, uint64_t salt, double[::1] out):
    """SplitMix64's output for each whole number plus the salt, as a share of 2^64."""
    with nogil:
        mix(&positions[0], out.shape[0], salt, &out[0])
