"""Cubic B-splines as a polynomial on each interval."""


def write_pieces(const double[:] breaks, double[:, ::1] out):
    """Write the four cubic B-splines of each interval, as polynomials on [0, 1], to its line.

    Power p of spline a goes to place 4 p + a, and then come the interval's origin, its inverse
    width and its number. This is the Cox-de Boor recurrence, on polynomials.
    """
    cdef Py_ssize_t piece, degree, a, p, last = breaks.shape[0] - 1
    cdef double[6] knots
    cdef double[4] share
    cdef double low, high, width
    cdef double* cubics
    for piece in range(last):
        cubics, width = &out[piece, 0], breaks[piece + 1] - breaks[piece]
        cubics[16], cubics[17], cubics[18] = breaks[piece], 1 / width, piece
        for a in range(6):
            knots[a] = (breaks[min(max(piece + a - 2, 0), last)] - breaks[piece]) / width
        for a in range(16):
            cubics[a] = a == 0
        for degree in range(1, 4):
            for a in range(degree - 1, -1, -1):
                low, high = knots[3 - degree + a], knots[3 + a]
                for p in range(4):
                    share[p] = cubics[4 * p + a] / (high - low)
                for p in range(4):
                    cubics[4 * p + a] = high * share[p] - (share[p - 1] if p else 0.0)
                    cubics[4 * p + a + 1] += (share[p - 1] if p else 0.0) - low * share[p]
