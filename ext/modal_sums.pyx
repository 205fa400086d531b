"""Sums for modal regression. A residual r has u = r / h and the weight k = exp(-u^2 / 2)."""

from libc.math cimport fabs, sqrt

from common cimport dispatched, gaussian

include "spline_tiles.pxi"


cdef enum:
    # Past this u^2 the weight counts as zero, before its products can become subnormal and slow.
    FAR = 200


cdef struct Problem:
    Column y
    double level
    const double* prior
    const double* line
    const double* step
    double bandwidth
    bint curved
    double* gram
    double* score
    Py_ssize_t width
    double* scalars
    double* blocks
    double* quads


cdef inline double near_weight(double squared) noexcept nogil:
    cdef double weight = gaussian(squared if squared < FAR else FAR)
    return weight if squared < FAR else 0.0


cdef inline double row_loss(double r, double squared, double k, double ceiling) noexcept nogil:
    """h^2 (1 - k). That cancels when h is large, and must then tend to r^2 / 2."""
    cdef double series = 0.5 - squared * (1.0 / 8 - squared * (1.0 / 48 - squared * (1.0 / 384)))
    series *= r * r
    return series if squared < 1e-3 else ceiling * (1.0 - k)


cdef inline inlined weigh(
    const Problem* problem, const double* residuals, const double* prior, double* weights,
    double* pulls,
) noexcept nogil:
    """The E-step for a whole tile, in which rows that are absent have no prior weight."""
    cdef double inverse = 1 / problem.bandwidth, ceiling = problem.bandwidth * problem.bandwidth
    cdef double bend = problem.curved, mass = 0.0, loss = 0.0, kept = 0.0, squares = 0.0
    cdef double r, squared, k
    cdef Py_ssize_t i
    for i in range(TILE_ROWS):
        r = residuals[i]
        squared = (r * inverse) * (r * inverse)
        k = near_weight(squared)
        squared = squared if squared < FAR else FAR
        loss += prior[i] * row_loss(r, squared, k, ceiling)
        mass += prior[i]
        kept += prior[i] * k
        weights[i] = prior[i] * k * (1.0 - bend * squared)
        pulls[i] = prior[i] * k * r
        squares += pulls[i] * k * r
    problem.scalars[0] += mass
    problem.scalars[1] += loss
    problem.scalars[2] += kept
    problem.scalars[3] += squares


cdef inline inlined sum_rows(Tile* tile, const Problem* problem) noexcept nogil:
    cdef double[TILE_ROWS] residuals, prior, weights, pulls
    cdef double fitted, h = problem.bandwidth
    cdef Py_ssize_t i, strays = 0
    while has_more(tile):
        fill(tile, NULL)
        for i in range(TILE_ROWS):
            residuals[i] = 0.0
            prior[i] = i < tile.count
        load(problem.y, tile.first_row, tile.count, problem.level, residuals)
        if problem.prior != NULL:
            for i in range(tile.count):
                prior[i] = problem.prior[tile.first_row + i]
        for i in range(tile.count):
            row_times(tile, i, tile.n_singles, problem.line, &fitted)
            residuals[i] -= fitted
        if problem.step != NULL:
            for i in range(tile.count):
                row_times(tile, i, tile.n_singles, problem.step, &fitted)
                if fabs(fitted) > h:
                    strays += fabs(residuals[i] + fitted) < 2 * h
        weigh(problem, residuals, prior, weights, pulls)
        gather_gram(tile, weights, problem.blocks, problem.gram, problem.width)
        gather_line(tile, pulls, problem.quads, problem.score)
    problem.scalars[4] += strays


cdef dispatched sum_tiles(Tile tile, Problem problem) noexcept nogil:
    if is_plain(&tile):
        sum_rows(&tile, &problem)
    else:
        sum_rows(&tile, &problem)


def add_modal_sums(
    rows,
    y,
    double level,
    const double[::1] prior,
    const double[::1] line,
    const double[::1] step,
    double bandwidth,
    bint curved,
    double[:, ::1] gram,
    double[::1] score,
    double[::1] scalars,
):
    """One pass over rows w with prior weights p, at the residuals r = y - level - w'line.

    The lower triangle of `gram` gains sum p k w w', with k (1 - u^2) for k if `curved`, and `score`
    gains sum p k r w. `scalars` gains the sums of p, p h^2 (1 - k), p k and p (k r)^2, and then the
    number of rows that lay within 2 h of the fit before `step`, and that it moved by more than h.
    `prior` and `step` may be None, and the bandwidth infinite.
    """
    cdef Tiles tiles = Tiles(rows)
    cdef Scratch blocks = Scratch(16 * score.shape[0]), quads = Scratch(4 * score.shape[0])
    cdef Problem problem = Problem(
        tiles.column(y), level, NULL, &line[0], NULL, bandwidth, curved, &gram[0, 0], &score[0],
        score.shape[0], &scalars[0], blocks.data, quads.data,
    )
    if prior is not None:
        problem.prior = &prior[0]
    if step is not None:
        problem.step = &step[0]
    with nogil:
        sum_tiles(tiles.tile, problem)
        fold_gram(problem.blocks, problem.gram, problem.width)
        fold_line(problem.quads, problem.score, problem.width)


cdef dispatched scale_by_weights(
    const double* residuals, Py_ssize_t n, double inverse, double* prior
) noexcept nogil:
    cdef double squared, k
    cdef Py_ssize_t i
    for i in range(n):
        squared = (residuals[i] * inverse) * (residuals[i] * inverse)
        k = gaussian(squared if squared < 625.0 else 625.0)
        prior[i] *= k if squared == squared else squared


def apply_weights(const double[::1] residuals, double bandwidth, double[::1] prior):
    """Multiply p by k, with u held within 25 so that every row keeps some weight. NaN stays NaN."""
    with nogil:
        scale_by_weights(&residuals[0], prior.shape[0], 1 / bandwidth, &prior[0])


cdef dispatched sum_left_out(
    const double* residuals, const double* forms, const double* prior, Py_ssize_t n, double h,
    double* out,
) noexcept nogil:
    cdef double r, squared, pull, rest, loss, inverse = 1 / h, total = 0.0
    cdef Py_ssize_t i
    for i in range(n):
        squared = (residuals[i] * inverse) * (residuals[i] * inverse)
        pull = prior[i] * near_weight(squared) * forms[i]
        rest = 1.0 - pull * (1.0 - (squared if squared < FAR else FAR))
        r = residuals[i] * (1.0 + pull / (rest if rest > 1e-4 else 1e-4))
        squared = (r * inverse) * (r * inverse)
        loss = row_loss(r, squared if squared < FAR else FAR, near_weight(squared), h * h)
        total += prior[i] * (h * h if rest < 1e-4 else loss)
    out[0] = total


def left_out_loss(
    const double[::1] residuals, const double[::1] forms, const double[::1] prior, double bandwidth
):
    """The loss of each row under the fit without it, which is taken one Newton step away, summed.

    `forms` are w'H^-1 w. The other rows cannot predict one with a leverage of 1, which costs h^2.
    """
    cdef double total
    with nogil:
        sum_left_out(&residuals[0], &forms[0], &prior[0], prior.shape[0], bandwidth, &total)
    return total


cdef dispatched sum_moments(
    const double* residuals, const double* prior, Py_ssize_t n, double inverse, double* out
) noexcept nogil:
    cdef double squared, k, slope = 0.0, spread = 0.0
    cdef Py_ssize_t i
    for i in range(n):
        squared = (residuals[i] * inverse) * (residuals[i] * inverse)
        k = near_weight(squared)
        squared = squared if squared < FAR else FAR
        slope += prior[i] * k * (1.0 - squared)
        spread += prior[i] * k * k * squared
    out[0] += slope
    out[1] += spread


def add_bandwidth_moments(
    const double[::1] residuals,
    const double[::1] prior,
    const double[::1] bandwidths,
    double[:, ::1] out,
):
    """For each bandwidth, a line of `out` gains the sums of p k (1 - u^2) and of p (k u)^2."""
    cdef Py_ssize_t j
    with nogil:
        for j in range(bandwidths.shape[0]):
            sum_moments(&residuals[0], &prior[0], prior.shape[0], 1 / bandwidths[j], &out[j, 0])


cdef dispatched sum_bisquares(
    const double* residuals, const double* prior, Py_ssize_t n, double inverse, double* out
) noexcept nogil:
    """The sum of p rho, and its derivative in log v, where v is the square of `inverse`."""
    cdef double squared, rest, total = 0.0, slope = 0.0
    cdef Py_ssize_t i
    for i in range(n):
        squared = (residuals[i] * inverse) * (residuals[i] * inverse)
        squared = squared if squared < 1.0 else 1.0
        rest = 1.0 - squared
        total += prior[i] * squared * (1.0 + rest + rest * rest)
        slope += prior[i] * squared * rest * rest
    out[0], out[1] = total, 3 * slope


def bisquare_cutoff(
    const double[::1] residuals, const double[::1] prior, double target, double start, double least
):
    """The c >= least at which sum p rho(r / c) = target, for rho(x) = 1 - max(1 - x^2, 0)^3.

    The sum is concave in 1 / c^2, so Newton's method cannot overshoot once c is too large.
    """
    cdef double cutoff = max(start, least), growth
    cdef double[2] sums
    cdef int _
    with nogil:
        for _ in range(1000):
            sum_bisquares(&residuals[0], &prior[0], prior.shape[0], 1 / cutoff, sums)
            growth = 1 + (target - sums[0]) / (sums[1] + 1e-12 * target)
            cutoff = max(cutoff / sqrt(max(growth, 0.25)), least)
            if fabs(growth - 1) < 1e-6 or cutoff == least:
                break
    return cutoff
