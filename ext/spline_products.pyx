"""Products with the rows r of an additive design, which is never written out."""

from common cimport dispatched

include "spline_tiles.pxi"


cdef inline inlined quadratic_form(
    const Tile* tile, Py_ssize_t i, const double* half, Py_ssize_t width, double* out
) noexcept nogil:
    cdef const double* values = tile.values + 4 * i * tile.n_quads
    cdef const int32_t* starts = tile.starts + i * tile.n_quads
    cdef const double* at
    cdef quad terms, first, second, third, fourth, total = zero_quad()
    cdef double part
    cdef Py_ssize_t a, b
    for a in range(tile.n_quads):
        first = second = third = fourth = zero_quad()
        for b in range(a + 1):
            terms, at = load_quad(values + 4 * b), half + starts[a] * width + starts[b]
            first = plus_products(first, terms, load_quad(at))
            second = plus_products(second, terms, load_quad(at + width))
            third = plus_products(third, terms, load_quad(at + 2 * width))
            fourth = plus_products(fourth, terms, load_quad(at + 3 * width))
        first = plus_times(plus_times(total, values[4 * a], first), values[4 * a + 1], second)
        total = plus_times(plus_times(first, values[4 * a + 2], third), values[4 * a + 3], fourth)
    out[0] = sum_of(total)
    for a in range(tile.n_singles):
        row_times(tile, i, a + 1, half + single_column(tile, a, i) * width, &part)
        out[0] += single_value(tile, a, i) * part


# Tiles are passed by value, so that the compiler knows that no store changes their fields.
cdef dispatched evaluate_tiles(
    Tile tile, const double* line, const double* half, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t start, i
    while has_more(&tile):
        fill(&tile, NULL)
        start = tile.first_row
        for i in range(tile.count):
            row_times(&tile, i, tile.n_singles, line, out + start + i)
        if half != NULL:
            for i in range(tile.count):
                quadratic_form(&tile, i, half, width, out + tile.n_rows + start + i)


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


cdef dispatched sum_tiles(
    Tile tile,
    const double* weights,
    double* gram,
    const Column* vectors,
    Py_ssize_t n_vectors,
    const int32_t* groups,
    double* sums,
    double* totals,
    Py_ssize_t width,
) noexcept nogil:
    cdef double[TILE_ROWS] factors
    cdef Py_ssize_t start, i, j, line
    while has_more(&tile):
        fill(&tile, totals)
        start = tile.first_row
        if gram != NULL:
            add_tile_gram(&tile, weights + start * (weights != NULL), gram, width)
        for j in range(n_vectors):
            load(vectors[j], start, tile.count, 0.0, factors)
            for i in range(tile.count):
                line = j if groups == NULL else groups[start + i] * n_vectors + j
                add_row(&tile, i, tile.n_singles, factors[i], sums + line * width)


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
    cdef const double* w = NULL
    cdef const int32_t* codes = NULL
    cdef double* matrix = NULL if gram is None else &gram[0, 0]
    cdef double* plain = NULL if totals is None else &totals[0, 0]
    if weights is not None:
        w = &weights[0]
    if groups is not None:
        codes = &groups[0]
    with nogil:
        sum_tiles(
            tiles.tile, w, matrix, columns.at, columns.count, codes, &sums[0, 0], plain,
            sums.shape[1],
        )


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
