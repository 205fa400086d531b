from libc.math cimport floor
from libc.stdint cimport int32_t, uint64_t

from common cimport from_bits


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
