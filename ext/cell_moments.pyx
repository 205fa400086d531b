"""Cubic moments within the cells of a grid in one or two variables.

A row at z lies at u = 2 (z scale - floor(z scale)) - 1 within its cell. The last axis of every
array of moments holds u^a for a = 0..3, or u0^a u1^b at position 4a + b.
"""

from libc.math cimport floor
from libc.stdint cimport int32_t

from common cimport (
    PITCH, TILE, Column, add_quad, dispatched, inlined, load, load_quad, plus_times, prefetch, quad,
    store_quad, zero_quad
)

include "buffers.pxi"


cdef struct Grid:
    const Column* axes
    Py_ssize_t n_axes
    const double* scale
    const int32_t* cell
    Py_ssize_t n_rows


cdef struct Rows:
    const Column* dense
    const double* shift
    Py_ssize_t n_dense
    const int32_t* index
    const double* value
    Py_ssize_t n_coded
    const double* weights


cdef inline inlined power_tile(
    Grid grid, Py_ssize_t start, Py_ssize_t count, const double* weights, double* powers
) noexcept nogil:
    """Write each row's weighted powers of u side by side."""
    cdef double[2 * TILE] u
    cdef double[TILE] w
    cdef double scaled, factor, running
    cdef Py_ssize_t a, i
    for a in range(grid.n_axes):
        factor = grid.scale[a]
        load(grid.axes[a], start, count, 0.0, &u[a * TILE])
        for i in range(count):
            scaled = u[a * TILE + i] * factor
            u[a * TILE + i] = scaled - floor(scaled)
    # A loop of its own, or the compiler could take the 1 from a huge `scaled` first and lose it.
    for a in range(grid.n_axes):
        for i in range(count):
            u[a * TILE + i] = 2.0 * u[a * TILE + i] - 1.0
    for i in range(count):
        w[i] = 1.0 if weights == NULL else weights[start + i]
    if grid.n_axes == 1:
        for i in range(count):
            cubic(w[i], u[i], powers + 4 * i)
    else:
        for i in range(count):
            running = w[i]
            for a in range(4):
                cubic(running, u[TILE + i], powers + 16 * i + 4 * a)
                running *= u[i]


cdef inline inlined cubic(double weight, double u, double* out) noexcept nogil:
    out[0] = weight
    out[1] = weight * u
    out[2] = weight * u * u
    out[3] = weight * u * u * u


cdef inline inlined add_scaled(
    double* out, double factor, const double* powers, Py_ssize_t n_powers
) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(0, n_powers, 4):
        store_quad(out + a, plus_times(load_quad(out + a), factor, load_quad(powers + a)))


cdef inline inlined add_rows(
    Grid grid,
    Rows rows,
    Py_ssize_t n_columns,
    Py_ssize_t n_features,
    Py_ssize_t n_powers,
    double* tiles,
    int32_t* positions,
    double* out,
) noexcept nogil:
    cdef double[16 * TILE] powers
    cdef Py_ssize_t n_dense = rows.n_dense + 1, n_entries = n_dense + rows.n_coded
    cdef Py_ssize_t start = 0, count, i, j, k, first
    cdef double* moments
    cdef const double* own
    for j in range(n_entries):
        positions[j] = <int32_t> j
        for i in range(TILE):
            tiles[j * PITCH + i] = 1.0
    while start < grid.n_rows:
        count = min(<Py_ssize_t> TILE, grid.n_rows - start)
        power_tile(grid, start, count, rows.weights, powers)
        for j in range(rows.n_dense):
            load(rows.dense[j], start, count, rows.shift[j], tiles + (j + 1) * PITCH)
        if rows.value != NULL:
            for j in range(rows.n_coded):
                for i in range(count):
                    tiles[(n_dense + j) * PITCH + i] = rows.value[j * grid.n_rows + start + i]
        for i in range(count):
            # The cells outgrow the L2 cache, and rows reach them in no order.
            moments = out + grid.cell[min(start + i + 12, grid.n_rows - 1)] * n_features * n_powers
            for j in range(0, n_dense * n_powers, 8):
                prefetch(moments + j)
            moments = out + grid.cell[start + i] * n_features * n_powers
            own = &powers[n_powers * i]
            for j in range(n_dense):
                add_scaled(moments + j * n_powers, tiles[j * PITCH + i], own, n_powers)
            for j in range(n_dense, n_entries):
                positions[j] = rows.index[(j - n_dense) * grid.n_rows + start + i]
                add_scaled(moments + positions[j] * n_powers, tiles[j * PITCH + i], own, n_powers)
            if n_features > n_columns:
                for j in range(1, n_entries):
                    first = positions[j] * (2 * n_columns - positions[j] - 1) // 2
                    for k in range(j, n_entries):
                        add_scaled(
                            moments + (first + positions[k]) * n_powers,
                            tiles[j * PITCH + i] * tiles[k * PITCH + i],
                            own,
                            n_powers,
                        )
        start += count


cdef dispatched accumulate(
    Grid grid,
    Rows rows,
    Py_ssize_t n_columns,
    Py_ssize_t n_features,
    double* tiles,
    int32_t* positions,
    double* out,
) noexcept nogil:
    # Two calls, so that each copy is compiled for a constant number of powers.
    if grid.n_axes == 1:
        add_rows(grid, rows, n_columns, n_features, 4, tiles, positions, out)
    else:
        add_rows(grid, rows, n_columns, n_features, 16, tiles, positions, out)


def add_moments(
    z,
    const double[::1] scale,
    const int32_t[::1] cell,
    dense,
    const double[::1] shift,
    const int32_t[:, ::1] index,
    const double[:, ::1] value,
    const double[::1] weights,
    Py_ssize_t n_columns,
    double[:, :, ::1] out,
):
    """Add w u^a r to out[cell], for rows r of `n_columns` columns laid out as in `add_gram`.

    If `out` has more features than that, it takes the upper triangle of r r', line by line.
    """
    cdef Columns axes = Columns(z, cell.shape[0]), columns = Columns(dense, cell.shape[0])
    cdef Grid grid = Grid(axes.at, axes.count, &scale[0], &cell[0], cell.shape[0])
    cdef Rows rows = Rows(
        columns.at, &shift[0], columns.count, &index[0, 0], NULL, index.shape[0], NULL
    )
    cdef Py_ssize_t n_entries = 1 + rows.n_dense + rows.n_coded
    cdef Scratch tiles = Scratch(n_entries * PITCH), positions = Scratch(n_entries)
    if value is not None:
        rows.value = &value[0, 0]
    if weights is not None:
        rows.weights = &weights[0]
    with nogil:
        accumulate(
            grid, rows, n_columns, out.shape[1],
            tiles.data, <int32_t*> positions.data, &out[0, 0, 0],
        )


cdef inline inlined expansion(double slope, double offset, double* out) noexcept nogil:
    """out[4b + a] is the coefficient of u^b in (slope u + offset)^a."""
    cubic(1.0, offset, out)
    out[4], out[5], out[6], out[7] = 0.0, slope, 2 * slope * offset, 3 * slope * offset * offset
    out[8], out[9], out[10], out[11] = 0.0, 0.0, slope * slope, 3 * slope * slope * offset
    out[12], out[13], out[14], out[15] = 0.0, 0.0, 0.0, slope * slope * slope


cdef struct Terms:
    const int32_t* source
    const int32_t* target
    const double* factor
    Py_ssize_t count


cdef inline inlined add_terms(
    Terms terms, const double* moments, Py_ssize_t n_powers, double* out
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(terms.count):
        add_scaled(
            out + terms.target[t] * n_powers,
            terms.factor[t],
            moments + terms.source[t] * n_powers,
            n_powers,
        )


cdef inline inlined combine(const double* weights, const double* lines, double* out) noexcept nogil:
    """out = sum_b weights[b] lines[4b : 4b + 4]."""
    cdef quad total = zero_quad()
    cdef Py_ssize_t b
    for b in range(4):
        total = plus_times(total, weights[b], load_quad(lines + 4 * b))
    store_quad(out, total)


cdef dispatched move(
    const double* moments,
    Py_ssize_t n_cells,
    Py_ssize_t pitch,
    Py_ssize_t n_axes,
    const double* slope,
    const double* offset,
    const int32_t* parent,
    Terms terms,
    double* out,
    Py_ssize_t out_pitch,
) noexcept nogil:
    cdef double[16] outer, inner, half
    cdef quad total
    cdef Py_ssize_t cell, t, a, b
    cdef const double* own
    cdef double* target
    cdef bint same_grid = slope[0] == 1.0 and slope[n_axes - 1] == 1.0
    for cell in range(n_cells):
        own, target = moments + cell * pitch, out + parent[cell] * out_pitch
        if same_grid and n_axes == 1:
            add_terms(terms, own, 4, target)
        elif same_grid:
            add_terms(terms, own, 16, target)
        elif n_axes == 1:
            expansion(slope[0], offset[cell], outer)
            for t in range(terms.count):
                combine(own + 4 * terms.source[t], outer, half)
                add_scaled(target + 4 * terms.target[t], terms.factor[t], half, 4)
        else:
            expansion(slope[0], offset[cell], outer)
            expansion(slope[1], offset[n_cells + cell], inner)
            for t in range(terms.count):
                for a in range(4):
                    combine(own + 16 * terms.source[t] + 4 * a, inner, &half[4 * a])
                for a in range(4):
                    total = zero_quad()
                    for b in range(a + 1):
                        total = plus_times(total, outer[4 * b + a], load_quad(&half[4 * b]))
                    add_quad(target + 16 * terms.target[t] + 4 * a, terms.factor[t], total)


def add_moved(
    const double[:, :, ::1] moments,
    const double[::1] slope,
    const double[:, ::1] offset,
    const int32_t[::1] parent,
    const int32_t[::1] source,
    const int32_t[::1] target,
    const double[::1] factor,
    double[:, :, ::1] out,
):
    """Add factor[t] moments[cell, source[t]] to out[parent[cell], target[t]] for every t.

    There, the cell's u becomes slope u + offset[:, cell]. A slope of 1 has no offset.
    """
    cdef Terms terms = Terms(&source[0], &target[0], &factor[0], factor.shape[0])
    with nogil:
        move(
            &moments[0, 0, 0], moments.shape[0], moments.shape[1] * moments.shape[2],
            slope.shape[0], &slope[0], &offset[0, 0], &parent[0], terms,
            &out[0, 0, 0], out.shape[1] * out.shape[2],
        )


cdef dispatched evaluate(
    Grid grid, const double* table, Py_ssize_t n_curves, Py_ssize_t n_powers, double* out
) noexcept nogil:
    cdef double[16 * TILE] powers
    cdef Py_ssize_t start = 0, count, i, c, a
    cdef const double* own
    cdef const double* u
    cdef double total
    while start < grid.n_rows:
        count = min(<Py_ssize_t> TILE, grid.n_rows - start)
        power_tile(grid, start, count, NULL, powers)
        for c in range(n_curves):
            for i in range(count):
                own = table + (grid.cell[start + i] * n_curves + c) * n_powers
                u = &powers[n_powers * i]
                if n_powers == 4:
                    total = own[0] + own[1] * u[1] + own[2] * u[2] + own[3] * u[3]
                else:
                    total = 0.0
                    for a in range(16):
                        total += own[a] * u[a]
                out[c * grid.n_rows + start + i] = total
        start += count


def evaluate_cubics(
    z,
    const double[::1] scale,
    const int32_t[::1] cell,
    const double[:, :, ::1] table,
    double[:, ::1] out,
):
    """Write sum_a table[cell, c, a] u^a to out[c] for every row."""
    cdef Columns axes = Columns(z, cell.shape[0])
    cdef Grid grid = Grid(axes.at, axes.count, &scale[0], &cell[0], cell.shape[0])
    with nogil:
        evaluate(grid, &table[0, 0, 0], table.shape[1], table.shape[2], &out[0, 0])
