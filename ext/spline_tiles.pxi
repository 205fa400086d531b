# Rows of an additive design, made a tile at a time from the variables themselves.
#
# A row is some quads, each four adjacent columns, and then some single entries. Its columns rise
# from left to right. A quad may end in zeros that overhang its block, so whatever is indexed by
# column needs four spare entries.

from libc.stdint cimport int32_t, int64_t

from common cimport (
    Column,
    add_quad,
    inlined,
    load,
    load_quad,
    plus_products,
    plus_times,
    prefetch,
    quad,
    store_quad,
    sum_of,
    zero_quad,
)

include "buffers.pxi"
include "lanes.pxi"


cdef enum:
    # A tile shares the L1 cache with the matrix that it is added to.
    TILE_ROWS = 64
    # Each piece of a spline has four quads of coefficients, its origin and its inverse width.
    PIECE = 20
    # Up to this many edges, comparing with all of them in vectors beats bisection.
    FEW_EDGES = 64
    # From this many dense columns, a copy in another order pays for itself.
    WIDE = 32


cdef struct Margin:
    Column x
    const double* edges
    const double* pieces
    Py_ssize_t n_edges


cdef struct Smooth:
    Margin* margins
    Py_ssize_t n_margins
    # A basis that is not a spline comes evaluated, in place of the margins.
    const double* given
    Py_ssize_t n_quads
    Py_ssize_t first
    const int32_t* offsets
    Column scale


cdef struct Tile:
    const Column* dense
    const double* shift
    Py_ssize_t n_dense
    Smooth* smooths
    Py_ssize_t n_smooths
    const int32_t* index
    const double* value
    Py_ssize_t n_singles
    Py_ssize_t n_rows
    Py_ssize_t n_quads
    # Quad q of row i has its values at 4 (i n_quads + q), and its column at i n_quads + q.
    double* values
    int32_t* starts
    # With `WIDE` dense columns, room for them all and a panel of `LANES` more, in any order.
    double* copy
    # The rows that the tile holds now.
    Py_ssize_t first_row
    Py_ssize_t count


cdef class Tiles:
    """Pointers into a `plmx.bases.rows.SplineRows`, and room for one tile of it."""

    cdef Tile tile
    cdef list held

    def __cinit__(self, rows):
        cdef const int32_t[:, ::1] index = rows.index
        cdef const double[:, ::1] value = rows.value
        cdef const double[::1] shift = rows.shift
        cdef Py_ssize_t j
        cdef Columns dense = Columns(rows.dense, index.shape[1])
        self.held = [rows, dense]
        self.tile.dense, self.tile.n_dense, self.tile.shift = dense.at, dense.count, &shift[0]
        self.tile.n_singles, self.tile.n_rows = index.shape[0], index.shape[1]
        self.tile.index = &index[0, 0]
        if value is not None:
            self.tile.value = &value[0, 0]
        self.tile.n_quads = dense.count // 4 + 1
        smooths = [own.written for own in rows.smooths]
        self.held.append(smooths)
        self.tile.smooths = <Smooth*> self.room(len(smooths) * sizeof(Smooth))
        self.tile.n_smooths = len(smooths)
        for j in range(self.tile.n_smooths):
            self.point(&self.tile.smooths[j], smooths[j])
            self.tile.n_quads += self.tile.smooths[j].n_quads
        self.tile.values = <double*> self.room(TILE_ROWS * self.tile.n_quads * sizeof(quad))
        self.tile.starts = <int32_t*> self.room(TILE_ROWS * self.tile.n_quads * sizeof(int32_t))
        if dense.count >= WIDE:
            self.tile.copy = <double*> self.room(
                TILE_ROWS * (dense.count + 1 + LANES) * sizeof(double)
            )
        for j in range(TILE_ROWS * (dense.count // 4 + 1)):
            self.tile.starts[j % TILE_ROWS * self.tile.n_quads + j // TILE_ROWS] = (
                4 * (j // TILE_ROWS)
            )
        for j in range(TILE_ROWS):
            self.tile.values[4 * j * self.tile.n_quads] = 1.0

    cdef void* room(self, size_t n_bytes) except NULL:
        cdef Scratch scratch = Scratch(n_bytes // sizeof(double) + 1)
        self.held.append(scratch)
        return scratch.data

    cdef Column column(self, array) except *:
        cdef Columns own = Columns([array], self.tile.n_rows)
        return own.at[0]

    cdef int point(self, Smooth* smooth, rows) except -1:
        cdef const double[:, ::1] given = rows.given
        cdef const int32_t[::1] offsets = rows.offsets
        cdef const double[:, ::1] pieces
        cdef const double[::1] edges
        cdef Py_ssize_t j
        smooth.first, smooth.n_margins = rows.first, len(rows.margins)
        smooth.margins = <Margin*> self.room(smooth.n_margins * sizeof(Margin))
        for j in range(smooth.n_margins):
            x, edges, pieces = rows.margins[j]
            smooth.margins[j] = Margin(self.column(x), &edges[0], &pieces[0, 0], edges.shape[0])
        if given is None:
            smooth.n_quads = 1 << 2 * (smooth.n_margins - 1)
        else:
            smooth.given, smooth.n_quads = &given[0, 0], given.shape[1] // 4
        if offsets is not None:
            smooth.offsets = &offsets[0]
        if rows.scale is not None:
            smooth.scale = self.column(rows.scale)
        return 0


cdef inline bint is_plain(const Tile* tile) noexcept nogil:
    """Whether a row is one dense quad and one curve.

    A kernel that is inlined under this test is compiled with no loops over quads.
    """
    return tile.n_quads == 2 and <size_t> tile.n_dense < 4


cdef inline inlined read(const Tile* tile, Column column, double shift, double* x) noexcept nogil:
    """Copy the tile's rows of a column. They are too few for the processor to foresee the next."""
    cdef Py_ssize_t i
    load(column, tile.first_row, tile.count, shift, x)
    if tile.first_row + 3 * TILE_ROWS <= tile.n_rows:
        for i in range(TILE_ROWS // 8):
            prefetch(column.data + (tile.first_row + 2 * TILE_ROWS + 8 * i) * column.stride)


cdef inline inlined locate(
    const Margin* margin, const double* x, Py_ssize_t count, int64_t* pieces
) noexcept nogil:
    """How many edges each value has reached. Entries past `count` are of no use."""
    cdef Py_ssize_t i, j, half, left = margin.n_edges
    cdef int64_t[32] reached
    cdef double edge
    if left <= FEW_EDGES:
        for half in range(0, count, 32):
            for i in range(32):
                reached[i] = 0
            for j in range(left):
                edge = margin.edges[j]
                for i in range(32):
                    reached[i] += x[half + i] >= edge
            for i in range(32):
                pieces[half + i] = reached[i]
        return
    for i in range(count):
        pieces[i] = 0
    while left > 1:
        half = left // 2
        for i in range(count):
            pieces[i] += half * (x[i] >= margin.edges[pieces[i] + half - 1])
        left -= half
    for i in range(count):
        pieces[i] += x[i] >= margin.edges[pieces[i]]


cdef inline inlined write_splines(const double* piece, double x, double* out) noexcept nogil:
    cdef double t = (x - piece[16]) * piece[17]
    cdef quad total = plus_times(load_quad(piece + 8), t, load_quad(piece + 12))
    total = plus_times(load_quad(piece + 4), t, total)
    store_quad(out, plus_times(load_quad(piece), t, total))


cdef inline inlined fill_smooth(
    const Tile* tile, const Smooth* smooth, double* values, int32_t* starts, double* x
) noexcept nogil:
    """A smooth's basis, before `by`. In a tensor, the last margin varies fastest."""
    cdef int64_t[TILE_ROWS] pieces
    cdef double[4] factors
    cdef const Margin* margin
    cdef const double* piece
    cdef const double* table
    cdef Py_ssize_t i, j, q, a, at, made = 1, stride = 1
    cdef Py_ssize_t pitch = tile.n_quads, count = tile.count, first = smooth.first
    if smooth.given != NULL:
        for i in range(count):
            piece = smooth.given + 4 * smooth.n_quads * (tile.first_row + i)
            for q in range(smooth.n_quads):
                store_quad(values + 4 * (i * pitch + q), load_quad(piece + 4 * q))
                starts[i * pitch + q] = first + 4 * q
    for j in range(smooth.n_margins):
        margin = &smooth.margins[smooth.n_margins - 1 - j]
        table = margin.pieces
        read(tile, margin.x, 0.0, x)
        locate(margin, x, count, pieces)
        if j == 0:
            for i in range(count):
                piece = table + PIECE * pieces[i]
                write_splines(piece, x[i], values + 4 * i * pitch)
                starts[i * pitch] = first + <int32_t> piece[18]
        else:
            for i in range(count):
                piece = table + PIECE * pieces[i]
                write_splines(piece, x[i], factors)
                for a in range(3, -1, -1):
                    for q in range(i * pitch, i * pitch + made):
                        at = q + a * made
                        store_quad(
                            values + 4 * at,
                            plus_times(zero_quad(), factors[a], load_quad(values + 4 * q)),
                        )
                        starts[at] = starts[q] + (<int32_t> piece[18] + a) * stride
            made *= 4
        stride *= margin.n_edges + 2


cdef inline bint has_more(const Tile* tile) noexcept nogil:
    return tile.first_row + tile.count < tile.n_rows


cdef inline inlined fill(Tile* tile, double* totals) noexcept nogil:
    """Make the next rows.

    `totals`, if given, gains each basis before `by`. It has a quad for each column that a quad can
    start at, because a load that overlaps part of a recent store must wait for it.
    """
    cdef double[TILE_ROWS] x
    cdef const Smooth* smooth
    cdef Py_ssize_t i, j, q, pitch = tile.n_quads, done = tile.n_dense // 4 + 1
    cdef Py_ssize_t first_row = tile.first_row + tile.count
    cdef Py_ssize_t count = min(<Py_ssize_t> TILE_ROWS, tile.n_rows - first_row)
    cdef double* values = tile.values
    cdef int32_t* starts = tile.starts
    tile.first_row, tile.count = first_row, count
    for i in range(count, TILE_ROWS):
        x[i] = 0.0
    for j in range(tile.n_dense):
        read(tile, tile.dense[j], tile.shift[j + 1], x)
        for i in range(count):
            values[4 * i * pitch + j + 1] = x[i]
    for j in range(tile.n_smooths):
        smooth = &tile.smooths[j]
        values, starts = tile.values + 4 * done, tile.starts + done
        fill_smooth(tile, smooth, values, starts, x)
        if totals != NULL:
            for q in range(smooth.n_quads):
                for i in range(count):
                    add_quad(
                        totals + 4 * starts[i * pitch + q], 1.0,
                        load_quad(values + 4 * (i * pitch + q)),
                    )
        if smooth.offsets != NULL:
            for i in range(count):
                for q in range(i * pitch, i * pitch + smooth.n_quads):
                    starts[q] += smooth.offsets[first_row + i]
        if smooth.scale.data != NULL:
            read(tile, smooth.scale, 0.0, x)
            for i in range(count):
                for q in range(i * pitch, i * pitch + smooth.n_quads):
                    store_quad(
                        values + 4 * q, plus_times(zero_quad(), x[i], load_quad(values + 4 * q))
                    )
        done += smooth.n_quads


cdef inline Py_ssize_t single_column(const Tile* tile, Py_ssize_t s, Py_ssize_t i) noexcept nogil:
    return tile.index[s * tile.n_rows + tile.first_row + i]


cdef inline double single_value(const Tile* tile, Py_ssize_t s, Py_ssize_t i) noexcept nogil:
    return 1.0 if tile.value == NULL else tile.value[s * tile.n_rows + tile.first_row + i]


cdef inline inlined row_times(
    const Tile* tile, Py_ssize_t i, Py_ssize_t n_singles, const double* line, double* out
) noexcept nogil:
    """Row i times a line, leaving out all but its first `n_singles` single entries."""
    cdef const double* values = tile.values + 4 * i * tile.n_quads
    cdef const int32_t* starts = tile.starts + i * tile.n_quads
    cdef quad total = plus_products(zero_quad(), load_quad(values), load_quad(line))
    cdef Py_ssize_t q
    for q in range(1, tile.n_quads):
        total = plus_products(total, load_quad(values + 4 * q), load_quad(line + starts[q]))
    out[0] = sum_of(total)
    for q in range(n_singles):
        out[0] += single_value(tile, q, i) * line[single_column(tile, q, i)]


cdef inline inlined add_row(
    const Tile* tile, Py_ssize_t i, Py_ssize_t n_singles, double factor, double* line
) noexcept nogil:
    """Add a multiple of row i to a line, with its first `n_singles` single entries."""
    cdef const double* values = tile.values + 4 * i * tile.n_quads
    cdef const int32_t* starts = tile.starts + i * tile.n_quads
    cdef Py_ssize_t q
    add_quad(line, factor, load_quad(values))
    for q in range(1, tile.n_quads):
        add_quad(line + starts[q], factor, load_quad(values + 4 * q))
    for q in range(n_singles):
        line[single_column(tile, q, i)] += factor * single_value(tile, q, i)


# A load that overlaps part of a recent store must wait for it, and the quads of nearby pieces
# overlap. So sums are gathered apart for each column that a quad can start at, and folded last.


cdef inline inlined gather_line(
    const Tile* tile, const double* factors, double* quads, double* line
) noexcept nogil:
    """Add multiples of the tile's rows to a line, or to its `quads`, which are yet to be folded."""
    cdef const double* values = tile.values
    cdef const int32_t* starts = tile.starts
    cdef Py_ssize_t i, q, at, n_quads = tile.n_quads, n_dense = tile.n_dense // 4 + 1
    cdef quad total
    for q in range(n_dense):
        total = zero_quad()
        for i in range(tile.count):
            total = plus_times(total, factors[i], load_quad(values + 4 * (i * n_quads + q)))
        add_quad(line + 4 * q, 1.0, total)
    for q in range(n_dense, n_quads):
        for i in range(tile.count):
            at = i * n_quads + q
            add_quad(quads + 4 * starts[at], factors[i], load_quad(values + 4 * at))
    for q in range(tile.n_singles):
        for i in range(tile.count):
            line[single_column(tile, q, i)] += factors[i] * single_value(tile, q, i)


cdef inline void fold_line(const double* quads, double* line, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t start, a
    for a in range(4):
        for start in range(width - 3):
            line[start + a] += quads[4 * start + a]


cdef inline void fold_gram(const double* blocks, double* out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t start, a, b
    for start in range(width - 3):
        for a in range(4):
            for b in range(a + 1):
                out[(start + a) * width + start + b] += blocks[16 * start + 4 * a + b]


cdef inline inlined add_panels(
    const Tile* tile, const double* weights, double* out, Py_ssize_t width
) noexcept nogil:
    """The products among dense columns that lie in whole panels of `LANES` columns."""
    cdef Py_ssize_t i, j, p, first, size = tile.n_dense + 1, pitch = 4 * tile.n_quads
    cdef double* panel = tile.copy + size * TILE_ROWS
    for j in range(size):
        for i in range(tile.count):
            tile.copy[j * TILE_ROWS + i] = tile.values[i * pitch + j]
    for p in range(size // LANES):
        first = p * LANES
        for i in range(tile.count):
            for j in range(LANES):
                panel[i * LANES + j] = weights[i] * tile.values[i * pitch + first + j]
        add_lines(
            panel, tile.copy + first * TILE_ROWS, TILE_ROWS, tile.count, size - first,
            out + first * (width + 1), width,
        )


cdef inline inlined add_dense_gram(
    const Tile* tile, const double* weights, double* out, Py_ssize_t width
) noexcept nogil:
    cdef const double* values
    cdef double* at
    cdef quad terms, first, second, third, fourth
    cdef Py_ssize_t i, a, b, done = 0
    if tile.n_dense >= WIDE:
        add_panels(tile, weights, out, width)
        done = (tile.n_dense + 1) // LANES * LANES
    for a in range(done, tile.n_dense + 1, 4):
        for b in range(done, a + 1, 4):
            first = second = third = fourth = zero_quad()
            for i in range(tile.count):
                values = tile.values + 4 * i * tile.n_quads
                terms = plus_times(zero_quad(), weights[i], load_quad(values + b))
                first = plus_times(first, values[a], terms)
                second = plus_times(second, values[a + 1], terms)
                third = plus_times(third, values[a + 2], terms)
                fourth = plus_times(fourth, values[a + 3], terms)
            at = out + a * width + b
            add_quad(at, 1.0, first)
            add_quad(at + width, 1.0, second)
            add_quad(at + 2 * width, 1.0, third)
            add_quad(at + 3 * width, 1.0, fourth)


cdef inline inlined add_block(
    double* at, Py_ssize_t width, const double* factors, const double* values
) noexcept nogil:
    cdef quad terms = load_quad(values)
    add_quad(at, factors[0], terms)
    add_quad(at + width, factors[1], terms)
    add_quad(at + 2 * width, factors[2], terms)
    add_quad(at + 3 * width, factors[3], terms)


cdef inline inlined gather_gram(
    const Tile* tile, const double* weights, double* blocks, double* out, Py_ssize_t width
) noexcept nogil:
    """Add sum w r r' to out's lower triangle, with litter above it. `weights` are the tile's.

    The product of a smooth's quad with itself goes to `blocks`, which are yet to be folded.
    """
    cdef const double* values
    cdef const int32_t* starts
    cdef double* lines
    cdef double[4] factors
    cdef Py_ssize_t i, a, b, n_quads = tile.n_quads
    add_dense_gram(tile, weights, out, width)
    # One quad's lines of a large matrix stay in the cache for the whole tile.
    for a in range(tile.n_dense // 4 + 1, n_quads):
        for i in range(tile.count):
            values, starts = tile.values + 4 * i * n_quads, tile.starts + i * n_quads
            for b in range(4):
                factors[b] = weights[i] * values[4 * a + b]
            lines = out + starts[a] * width
            add_block(blocks + 16 * starts[a], 4, factors, values + 4 * a)
            for b in range(a):
                add_block(lines + starts[b], width, factors, values + 4 * b)
    for a in range(tile.n_singles):
        for i in range(tile.count):
            add_row(
                tile, i, a + 1, weights[i] * single_value(tile, a, i),
                out + single_column(tile, a, i) * width,
            )
