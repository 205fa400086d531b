"""Numbers the occupied cells of a grid in one or two variables."""

from libc.math cimport floor
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport calloc, free

from common cimport TILE, Column, bits_of, dispatched, load

include "buffers.pxi"


cdef inline uint64_t scatter(double key) noexcept nogil:
    # Adding 1.5 * 2^52 puts a small key in the low bits. Neighbouring cells then take
    # neighbouring slots and never collide; the high bits are mixed in for huge keys.
    cdef uint64_t bits = bits_of(key + 6755399441055744.0)
    return bits + (((bits >> 16) * 0x9E3779B97F4A7C15ULL) >> 36)


cdef inline uint64_t slot_of(double first, double second) noexcept nogil:
    return scatter(first) + 521 * scatter(second)


cdef inline uint64_t step_of(uint64_t slot) noexcept nogil:
    # An odd stride leaves a run of full slots at once, where a step of one would walk it.
    return ((slot * 0x9E3779B97F4A7C15ULL) >> 36) | 1


cdef dispatched key_tile(
    const Column* axes,
    Py_ssize_t n_axes,
    const double* scale,
    Py_ssize_t start,
    Py_ssize_t count,
    double* keys,
    uint64_t* slots,
) noexcept nogil:
    cdef Py_ssize_t a, i
    cdef double factor
    for a in range(n_axes):
        factor = scale[a]
        load(axes[a], start, count, 0.0, keys + a * TILE)
        for i in range(count):
            keys[a * TILE + i] = floor(keys[a * TILE + i] * factor)
    for i in range(count):
        slots[i] = slot_of(keys[i], keys[TILE + i])


cdef int32_t* build_table(const double* keys, Py_ssize_t n_cells, uint64_t mask) noexcept nogil:
    """An open-addressed table that holds each cell's number plus one."""
    cdef int32_t* table = <int32_t*> calloc(mask + 1, sizeof(int32_t))
    cdef uint64_t slot, step
    cdef Py_ssize_t cell
    if table != NULL:
        for cell in range(n_cells):
            slot = slot_of(keys[2 * cell], keys[2 * cell + 1])
            step = step_of(slot)
            while table[slot & mask]:
                slot += step
            table[slot & mask] = <int32_t> cell + 1
    return table


def number_cells(z, const double[::1] scale, int32_t[::1] cell, double[:, ::1] keys):
    """Give each row the number of its cell, floor(z * scale), in order of first appearance.

    `keys` has two columns. Returns how many of its lines were filled, or -1 if they may be too few.
    """
    cdef Py_ssize_t n_rows = cell.shape[0], n_cells = 0, start = 0, count, i
    cdef Columns axes = Columns(z, n_rows)
    cdef Scratch tile = Scratch(2 * TILE)
    cdef double* seen = &keys[0, 0]
    cdef uint64_t[TILE] slots
    cdef uint64_t slot, mask = 4 * TILE - 1
    cdef int32_t* table = NULL
    cdef int32_t found
    cdef double first, second
    with nogil:
        while start < n_rows:
            count = min(<Py_ssize_t> TILE, n_rows - start)
            if n_cells + count > keys.shape[0]:
                n_cells = -1
                break
            if table == NULL or <uint64_t> (2 * (n_cells + count)) > mask:
                free(table)
                mask = 4 * mask + 3
                table = build_table(seen, n_cells, mask)
                if table == NULL:
                    raise MemoryError()
            key_tile(axes.at, axes.count, &scale[0], start, count, tile.data, slots)
            for i in range(count):
                slot, first, second = slots[i], tile.data[i], tile.data[TILE + i]
                while True:
                    found = table[slot & mask] - 1
                    if found < 0:
                        found = <int32_t> n_cells
                        seen[2 * found], seen[2 * found + 1] = first, second
                        n_cells += 1
                        table[slot & mask] = found + 1
                        break
                    if seen[2 * found] == first and seen[2 * found + 1] == second:
                        break
                    slot += step_of(slots[i])
                cell[start + i] = found
            start += count
        free(table)
    return n_cells
