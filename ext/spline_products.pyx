"""Products with the rows r of an additive design, which is never written out."""

from common cimport dispatched

include "spline_tiles.pxi"


cdef inline inlined add_quad_forms(
    const Tile* tile, Py_ssize_t a, const double* half, Py_ssize_t width, double* totals
) noexcept nogil:
    """Add to each row's quad of `totals` the products of its quad a with those up to it."""
    cdef const double* values
    cdef const int32_t* starts
    cdef const double* at
    cdef quad terms, first, second, third, fourth
    cdef Py_ssize_t i, b
    for i in range(tile.count):
        values, starts = tile.values + 4 * i * tile.n_quads, tile.starts + i * tile.n_quads
        first = second = third = fourth = zero_quad()
        for b in range(a + 1):
            terms = load_quad(values + 4 * b)
            at = half + starts[a] * width + starts[b] if a else half
            first = plus_products(first, terms, load_quad(at))
            second = plus_products(second, terms, load_quad(at + width))
            third = plus_products(third, terms, load_quad(at + 2 * width))
            fourth = plus_products(fourth, terms, load_quad(at + 3 * width))
        terms = plus_times(load_quad(totals + 4 * i), values[4 * a], first)
        terms = plus_times(plus_times(terms, values[4 * a + 1], second), values[4 * a + 2], third)
        store_quad(totals + 4 * i, plus_times(terms, values[4 * a + 3], fourth))


cdef inline inlined add_dense_forms(
    const Tile* tile, const double* half, Py_ssize_t width, double* out
) noexcept nogil:
    """The part of each row's form that is among many dense columns, `LANES` rows at a time."""
    cdef double[6 * LANES] sums
    cdef double[LANES] total
    cdef Py_ssize_t start, first, n_lines, i, j, p
    cdef Py_ssize_t size = tile.n_dense + 1, pitch = 4 * tile.n_quads
    for p in range((tile.count + LANES - 1) // LANES):
        start = p * LANES
        for j in range(size):
            for i in range(LANES):
                tile.copy[j * LANES + i] = tile.values[(start + i) * pitch + j]
        for i in range(LANES):
            total[i] = 0.0
        for first in range(0, size, 6):
            n_lines = min(6, size - first)
            for i in range(6 * LANES):
                sums[i] = 0.0
            add_lines(tile.copy, half + first * width, width, first + n_lines, n_lines, sums, LANES)
            for j in range(n_lines):
                for i in range(LANES):
                    total[i] += sums[j * LANES + i] * tile.copy[(first + j) * LANES + i]
        for i in range(min(<Py_ssize_t> LANES, tile.count - start)):
            out[start + i] += total[i]


cdef inline inlined write_forms(
    const Tile* tile, const double* half, Py_ssize_t width, double* out
) noexcept nogil:
    cdef double[4 * TILE_ROWS] totals
    cdef double part
    cdef Py_ssize_t i, a
    cdef bint wide = tile.n_dense >= WIDE
    for i in range(4 * TILE_ROWS):
        totals[i] = 0.0
    if not wide:
        add_quad_forms(tile, 0, half, width, totals)
    for a in range(tile.n_dense // 4 + 1 if wide else 1, tile.n_quads):
        add_quad_forms(tile, a, half, width, totals)
    for i in range(tile.count):
        out[i] = (totals[4 * i] + totals[4 * i + 1]) + (totals[4 * i + 2] + totals[4 * i + 3])
    if wide:
        add_dense_forms(tile, half, width, out)
    for a in range(tile.n_singles):
        for i in range(tile.count):
            row_times(tile, i, a + 1, half + single_column(tile, a, i) * width, &part)
            out[i] += single_value(tile, a, i) * part


cdef inline inlined evaluate_rows(
    Tile tile, const double* line, const double* half, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    while has_more(&tile):
        fill(&tile, NULL)
        for i in range(tile.count):
            row_times(&tile, i, tile.n_singles, line, out + tile.first_row + i)
        if half != NULL:
            write_forms(&tile, half, width, out + tile.n_rows + tile.first_row)


# Tiles are passed by value, so that the compiler knows that no store changes their fields.
cdef dispatched evaluate_tiles(
    Tile tile, const double* line, const double* half, Py_ssize_t width, double* out
) noexcept nogil:
    if is_plain(&tile):
        evaluate_rows(tile, line, half, width, out)
    else:
        evaluate_rows(tile, line, half, width, out)


def evaluate(rows, const double[::1] line, const double[:, ::1] half, double[:, ::1] out):
    """Write r'line to out[0], and r'half r to out[1] if given. `half` is lower triangular."""
    cdef Tiles tiles = Tiles(rows)
    cdef const double* matrix = NULL
    if half is not None:
        matrix = &half[0, 0]
    with nogil:
        evaluate_tiles(tiles.tile, &line[0], matrix, line.shape[0], &out[0, 0])


cdef dispatched map_tiles(
    Tile tile, const double* matrix, Py_ssize_t width, double* out
) noexcept nogil:
    cdef const double* line
    cdef const double* values
    cdef double* row
    cdef quad total
    cdef Py_ssize_t start, i, q, j
    while has_more(&tile):
        fill(&tile, NULL)
        start = tile.first_row
        for i in range(tile.count):
            row = out + (start + i) * width
            for q in range(i * tile.n_quads, (i + 1) * tile.n_quads):
                line, values = matrix + tile.starts[q] * width, tile.values + 4 * q
                for j in range(0, width, 4):
                    total = plus_times(load_quad(row + j), values[0], load_quad(line + j))
                    total = plus_times(total, values[1], load_quad(line + width + j))
                    total = plus_times(total, values[2], load_quad(line + 2 * width + j))
                    total = plus_times(total, values[3], load_quad(line + 3 * width + j))
                    store_quad(row + j, total)
            for q in range(tile.n_singles):
                line = matrix + single_column(&tile, q, i) * width
                for j in range(0, width, 4):
                    add_quad(row + j, single_value(&tile, q, i), load_quad(line + j))


def add_mapped(rows, const double[:, ::1] matrix, double[:, ::1] out):
    """Add r'matrix to each line of `out`, whose width is a multiple of four."""
    cdef Tiles tiles = Tiles(rows)
    with nogil:
        map_tiles(tiles.tile, &matrix[0, 0], matrix.shape[1], &out[0, 0])


cdef struct Sums:
    const double* weights
    double* gram
    const Column* vectors
    Py_ssize_t n_vectors
    const int32_t* groups
    double* lines
    double* totals
    Py_ssize_t width
    double* blocks
    double* quads


cdef inline inlined sum_rows(Tile tile, Sums sums) noexcept nogil:
    cdef double[TILE_ROWS] factors, ones
    cdef const double* weights = ones
    cdef Py_ssize_t start, i, j, line, width = sums.width
    for i in range(TILE_ROWS):
        ones[i] = 1.0
    while has_more(&tile):
        fill(&tile, sums.totals)
        start = tile.first_row
        if sums.weights != NULL:
            weights = sums.weights + start
        if sums.gram != NULL:
            gather_gram(&tile, weights, sums.blocks, sums.gram, width)
        for j in range(sums.n_vectors):
            load(sums.vectors[j], start, tile.count, 0.0, factors)
            if sums.groups == NULL:
                gather_line(&tile, factors, sums.quads + 4 * j * width, sums.lines + j * width)
                continue
            for i in range(tile.count):
                line = sums.groups[start + i] * sums.n_vectors + j
                add_row(&tile, i, tile.n_singles, factors[i], sums.lines + line * width)


cdef dispatched sum_tiles(Tile tile, Sums sums) noexcept nogil:
    if is_plain(&tile):
        sum_rows(tile, sums)
    else:
        sum_rows(tile, sums)


def add_sums(
    rows,
    const double[::1] weights,
    double[:, ::1] gram,
    vectors,
    const int32_t[::1] groups,
    double[:, ::1] sums,
    double[:, ::1] totals,
):
    """Add sum w r r' to the lower triangle of `gram`, and sum v r to a line of `sums` for each v.

    With `groups`, each group has lines of its own. totals[j, a] gains the plain sum, before
    `by`, of column j + a where it stands at place a of a quad. The weights, the Gram matrix, the
    groups and the totals may be None.
    """
    cdef Tiles tiles = Tiles(rows)
    cdef Columns columns = Columns(vectors, tiles.tile.n_rows)
    cdef Py_ssize_t j, width = sums.shape[1]
    cdef Scratch blocks = Scratch(16 * width), quads = Scratch(4 * width * columns.count)
    cdef Sums own = Sums(
        NULL, NULL, columns.at, columns.count, NULL, &sums[0, 0], NULL, width, blocks.data,
        quads.data,
    )
    if weights is not None:
        own.weights = &weights[0]
    if gram is not None:
        own.gram = &gram[0, 0]
    if groups is not None:
        own.groups = &groups[0]
    if totals is not None:
        own.totals = &totals[0, 0]
    with nogil:
        sum_tiles(tiles.tile, own)
        if own.gram != NULL:
            fold_gram(own.blocks, own.gram, width)
        for j in range(own.n_vectors if own.groups == NULL else 0):
            fold_line(own.quads + 4 * j * width, own.lines + j * width, width)


cdef dispatched band_tiles(
    Tile tensor,
    Tile others,
    const double* weights,
    const int32_t* places,
    double* band,
    Py_ssize_t depth,
    double* cross,
    Py_ssize_t width,
) noexcept nogil:
    cdef const double* values
    cdef const int32_t* starts
    cdef double* line
    cdef double factor, weight = 1.0
    cdef Py_ssize_t i, a, b, k
    while has_more(&tensor):
        fill(&tensor, NULL)
        fill(&others, NULL)
        for i in range(tensor.count):
            # The first quad is the constant's.
            values = tensor.values + 4 * (i * tensor.n_quads + 1)
            starts = tensor.starts + i * tensor.n_quads + 1
            if weights != NULL:
                weight = weights[tensor.first_row + i]
            for a in range(tensor.n_quads - 1):
                for k in range(4):
                    factor = weight * values[4 * a + k]
                    add_row(&others, i, others.n_singles, factor, cross + (starts[a] + k) * width)
                    line = band + (starts[a] + k) * depth + 3 - k
                    for b in range(a + 1):
                        add_quad(
                            line + 8 * (places[a] - places[b]), factor, load_quad(values + 4 * b)
                        )


def add_band(
    tensor,
    others,
    const double[::1] weights,
    const int32_t[::1] places,
    double[:, :, ::1] band,
    double[:, ::1] cross,
):
    """Add sum w t t' to `band` and sum w t r' to `cross`, for a lone smooth t and other rows r.

    For quads a >= b of t, band[j, places[a] - places[b], 3 + d] gains the product of column j in
    quad a and the entry of quad b that stands d further along. The weights may be None.
    """
    cdef Tiles own = Tiles(tensor), rest = Tiles(others)
    cdef const double* w = NULL
    if weights is not None:
        w = &weights[0]
    with nogil:
        band_tiles(
            own.tile, rest.tile, w, &places[0], &band[0, 0, 0], 8 * band.shape[1], &cross[0, 0],
            cross.shape[1],
        )


cdef dispatched band_form_tiles(
    Tile tensor,
    Tile others,
    const int32_t* places,
    const double* band,
    Py_ssize_t depth,
    const double* cross,
    Py_ssize_t width,
    double* out,
) noexcept nogil:
    cdef const double* values
    cdef const int32_t* starts
    cdef const double* line
    cdef double part, crossed
    cdef quad own, total
    cdef Py_ssize_t i, a, b, k
    while has_more(&tensor):
        fill(&tensor, NULL)
        fill(&others, NULL)
        for i in range(tensor.count):
            values = tensor.values + 4 * (i * tensor.n_quads + 1)
            starts = tensor.starts + i * tensor.n_quads + 1
            total, crossed = zero_quad(), 0.0
            for a in range(tensor.n_quads - 1):
                for k in range(4):
                    row_times(&others, i, others.n_singles, cross + (starts[a] + k) * width, &part)
                    crossed += values[4 * a + k] * part
                    line, own = band + (starts[a] + k) * depth + 3 - k, zero_quad()
                    for b in range(a + 1):
                        own = plus_products(
                            own, load_quad(values + 4 * b),
                            load_quad(line + 8 * (places[a] - places[b])),
                        )
                    total = plus_times(total, values[4 * a + k], own)
            out[tensor.first_row + i] += crossed + sum_of(total)


def add_band_forms(
    tensor,
    others,
    const int32_t[::1] places,
    const double[:, :, ::1] band,
    const double[:, ::1] cross,
    double[::1] out,
):
    """Add t'(band)t + t'(cross)r to each row's entry of `out`. All are laid out as in add_band."""
    cdef Tiles own = Tiles(tensor), rest = Tiles(others)
    with nogil:
        band_form_tiles(
            own.tile, rest.tile, &places[0], &band[0, 0, 0], 8 * band.shape[1], &cross[0, 0],
            cross.shape[1], &out[0],
        )
