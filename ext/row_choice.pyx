"""Greedy choices among candidate rows q.

Candidates come in tiles, each with a line for every column and LANES rows side by side, so that a
vector register holds one column of several rows and no sum runs across a register.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from common cimport dispatched, inlined

include "buffers.pxi"


cpdef enum:
    LANES = 32


cpdef enum:
    # With M = sum q q' over the chosen rows: raise det M, raise the S-value, or lower tr M^-1.
    VOLUME = 0
    ORTHOGONAL = 1
    VARIANCE = 2


cdef struct Pool:
    double* tiles
    Py_ssize_t n_tiles
    Py_ssize_t width
    # 1 for a row that may be chosen, and 0 for the others.
    double* free


cdef struct Greedy:
    double* inverse
    double* diagonal
    # For each candidate, q'M^-1 q and q'M^-2 q.
    double* first
    double* second
    # The last row s took v v' from the inverse, for v = M^-1 s / sqrt(1 + s'M^-1 s), and
    # v u' + u v' from its square. The candidates catch up with that as they are next scored.
    double* v
    double* u
    double* line


cdef inline inlined tile_times(
    const double* tile, const double* line, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(LANES):
        out[i] = 0.0
    for j in range(width):
        for i in range(LANES):
            out[i] += line[j] * tile[j * LANES + i]


cdef inline inlined keep_best(
    const double* scores, Py_ssize_t first_row, double* best, Py_ssize_t* row
) noexcept nogil:
    """The first of equal scores wins."""
    cdef Py_ssize_t i, n_better = 0
    for i in range(LANES):
        n_better += scores[i] > best[0]
    if n_better:
        for i in range(LANES):
            if scores[i] > best[0]:
                best[0], row[0] = scores[i], first_row + i


cdef inline inlined find_forms(const Pool* pool, const Greedy* greedy) noexcept nogil:
    cdef double[LANES] own
    cdef const double* tile
    cdef Py_ssize_t t, i, j, width = pool.width
    for t in range(pool.n_tiles):
        tile = pool.tiles + t * width * LANES
        for j in range(width):
            tile_times(tile, greedy.inverse + j * width, width, own)
            for i in range(LANES):
                greedy.first[t * LANES + i] += own[i] * tile[j * LANES + i]
            for i in range(LANES):
                greedy.second[t * LANES + i] += own[i] * own[i]


cdef inline inlined find_best(
    const Pool* pool, const Greedy* greedy, int rule, Py_ssize_t* row
) noexcept nogil:
    """Bring the candidates' forms up to date and score them, in one reading of the tiles."""
    cdef double[LANES] along, other, scores
    cdef const double* tile
    cdef double* first
    cdef double* second
    cdef double q, best = -1.0
    cdef Py_ssize_t t, i, j, width = pool.width
    for j in range(width):
        greedy.line[j] = 1.0 / greedy.diagonal[j]
    for t in range(pool.n_tiles):
        tile = pool.tiles + t * width * LANES
        first, second = greedy.first + t * LANES, greedy.second + t * LANES
        for i in range(LANES):
            along[i], other[i] = 0.0, 0.0 if rule == VARIANCE else 1.0
        for j in range(width):
            for i in range(LANES):
                q = tile[j * LANES + i]
                along[i] += greedy.v[j] * q
                if rule == ORTHOGONAL:
                    other[i] *= 1.0 + greedy.line[j] * q * q
                elif rule == VARIANCE:
                    other[i] += greedy.u[j] * q
        for i in range(LANES):
            first[i] -= along[i] * along[i]
        for i in range(LANES):
            if rule == VARIANCE:
                second[i] -= 2.0 * along[i] * other[i]
                scores[i] = second[i] / (1.0 + first[i])
            else:
                scores[i] = (1.0 + first[i]) / other[i]
        for i in range(LANES):
            # Rounding can leave a score below zero, and a free row must still beat a taken one.
            q = scores[i] if scores[i] > 0.0 else 0.0
            scores[i] = q if pool.free[t * LANES + i] > 0.0 else -1.0
        keep_best(scores, t * LANES, &best, row)


cdef inline double* row_of(const Pool* pool, Py_ssize_t row) noexcept nogil:
    """The row's first entry. The others follow LANES apart."""
    return pool.tiles + row // LANES * pool.width * LANES + row % LANES


cdef inline double dot(const double* first, const double* second, Py_ssize_t count) noexcept nogil:
    cdef double total = 0.0
    cdef Py_ssize_t j
    for j in range(count):
        total += first[j] * second[j]
    return total


cdef inline inlined take(const Pool* pool, const Greedy* greedy, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i, j, width = pool.width
    cdef double* v = greedy.v
    cdef double factor
    pool.free[row] = 0.0
    for j in range(width):
        greedy.line[j] = row_of(pool, row)[j * LANES]
        greedy.diagonal[j] += greedy.line[j] * greedy.line[j]
    for j in range(width):
        v[j] = dot(greedy.inverse + j * width, greedy.line, width)
    factor = 1.0 / sqrt(1.0 + max(dot(v, greedy.line, width), 0.0))
    for j in range(width):
        v[j] *= factor
    factor = dot(v, v, width) / 2.0
    for j in range(width):
        greedy.u[j] = dot(greedy.inverse + j * width, v, width) - factor * v[j]
        for i in range(width):
            greedy.inverse[j * width + i] -= v[j] * v[i]


cdef dispatched pick_rows(
    Pool pool, Greedy greedy, int rule, Py_ssize_t* picks, Py_ssize_t count, bint one_a_tile
) noexcept nogil:
    cdef Py_ssize_t step, i
    find_forms(&pool, &greedy)
    for step in range(count):
        # A constant rule gives each its own loop, with no branch inside.
        if rule == ORTHOGONAL:
            find_best(&pool, &greedy, ORTHOGONAL, picks + step)
        elif rule == VARIANCE:
            find_best(&pool, &greedy, VARIANCE, picks + step)
        else:
            find_best(&pool, &greedy, VOLUME, picks + step)
        take(&pool, &greedy, picks[step])
        for i in range(LANES * one_a_tile):
            pool.free[picks[step] // LANES * LANES + i] = 0.0


def pick(
    double[:, :, ::1] tiles,
    double[::1] free,
    double[:, ::1] inverse,
    double[::1] diagonal,
    int rule,
    Py_ssize_t[::1] picks,
    bint one_a_tile,
):
    """Fill `picks` with the best free rows, one after another. There must be enough of them.

    `inverse` and `diagonal` are those of M. They and `free` are kept up to date. With
    `one_a_tile`, a row that is taken rules out the rest of its tile.
    """
    cdef Pool pool = Pool(&tiles[0, 0, 0], tiles.shape[0], tiles.shape[1], &free[0])
    cdef Py_ssize_t n_rows = pool.n_tiles * LANES
    cdef Scratch forms = Scratch(2 * n_rows), lines = Scratch(3 * pool.width)
    cdef Greedy greedy = Greedy(
        &inverse[0, 0], &diagonal[0], forms.data, forms.data + n_rows,
        lines.data, lines.data + pool.width, lines.data + 2 * pool.width,
    )
    with nogil:
        pick_rows(pool, greedy, rule, &picks[0], picks.shape[0], one_a_tile)


cdef struct Levels:
    # Each row has one more entry, values[name], in the column codes[name] of `total`.
    const int32_t* codes
    const double* values
    double* total


cdef inline double level_cost(const Levels* levels, Py_ssize_t name) noexcept nogil:
    if levels.codes == NULL:
        return 0.0
    return levels.values[name] * (levels.total[levels.codes[name]] + 0.5 * levels.values[name])


cdef dispatched swap_rows(
    Pool pool, Py_ssize_t* names, double* held, Py_ssize_t* held_names, Py_ssize_t count,
    double* total, double* halves, Levels levels,
) noexcept nogil:
    cdef double[LANES] scores
    cdef const double* tile
    cdef double* own
    cdef double* other
    cdef double best, half
    cdef Py_ssize_t slot, t, i, j, row, width = pool.width
    for t in range(pool.n_tiles):
        tile = pool.tiles + t * width * LANES
        for i in range(LANES):
            scores[i] = 0.0 if pool.free[t * LANES + i] > 0.0 else INFINITY
        for j in range(width):
            for i in range(LANES):
                scores[i] += 0.5 * tile[j * LANES + i] * tile[j * LANES + i]
        for i in range(LANES):
            halves[t * LANES + i] = scores[i]
    for slot in range(count):
        own = held + slot * width
        for j in range(width):
            total[j] -= own[j]
        if levels.codes != NULL:
            levels.total[levels.codes[held_names[slot]]] -= levels.values[held_names[slot]]
        # Adding q to the rest lowers half its squared length by -(rest'q + q'q/2).
        half = 0.5 * dot(own, own, width)
        best, row = -(dot(total, own, width) + half + level_cost(&levels, held_names[slot])), -1
        for t in range(pool.n_tiles):
            tile_times(pool.tiles + t * width * LANES, total, width, scores)
            for i in range(LANES):
                scores[i] = -(scores[i] + halves[t * LANES + i])
            for i in range(LANES * (levels.codes != NULL)):
                if pool.free[t * LANES + i] > 0.0:
                    scores[i] -= level_cost(&levels, names[t * LANES + i])
            keep_best(scores, t * LANES, &best, &row)
        if row >= 0:
            other, halves[row] = row_of(&pool, row), half
            names[row], held_names[slot] = held_names[slot], names[row]
            for j in range(width):
                own[j], other[j * LANES] = other[j * LANES], own[j]
        for j in range(width):
            total[j] += own[j]
        if levels.codes != NULL:
            levels.total[levels.codes[held_names[slot]]] += levels.values[held_names[slot]]


def swap(
    double[:, :, ::1] tiles,
    double[::1] free,
    Py_ssize_t[::1] names,
    double[:, ::1] held,
    Py_ssize_t[::1] held_names,
    double[::1] total,
    const int32_t[::1] codes=None,
    const double[::1] values=None,
):
    """Exchange each held row in turn for the candidate that most shortens `total`, if any does.

    `total` includes the held rows. A row that leaves becomes a candidate, and names go with rows.
    With `codes`, each row has one more entry, values[name], in the column codes[name] of those
    that `total` has beyond the tiles'.
    """
    cdef Pool pool = Pool(&tiles[0, 0, 0], tiles.shape[0], tiles.shape[1], &free[0])
    cdef Scratch halves = Scratch(pool.n_tiles * LANES)
    cdef Levels levels = Levels(NULL, NULL, &total[0] + pool.width)
    if codes is not None:
        levels.codes, levels.values = &codes[0], &values[0]
    with nogil:
        swap_rows(
            pool, &names[0], &held[0, 0], &held_names[0], held.shape[0], &total[0], halves.data,
            levels,
        )
