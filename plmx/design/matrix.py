"""The response and linear columns of a block, with factors left as codes.

Every level of a factor has a column, identified by a key that holds its labels. Keys let
summaries merge whatever order the levels came in; baselines are chosen only when solving.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement, product
from typing import TypeAlias

import numpy as np

from plmx._ext.design_rows import add_group_sums, sum_lines
from plmx.arrays import Axes, Codes, Floats, Positions
from plmx.data.columns import Factor, Label
from plmx.design.blocks import Block
from plmx.design.plan import Plan

# A term's position in the plan, and a label for each of its factors.
Key: TypeAlias = tuple[int, tuple[Label, ...]]
CONSTANT: Key = (-1, ())
RESPONSE: Key = (-2, ())
_PAIR = -3


def axis_keys(count: int) -> tuple[Key, ...]:
    """Keys for a smooth's variables, taken as linear columns."""
    return tuple((-4 - axis, ()) for axis in range(count))


def pair_key(first: Key, second: Key) -> Key:
    """The key for the product of two columns."""
    return (_PAIR, (first, second) if first[0] <= second[0] else (second, first))


def key_union(first: tuple[Key, ...], second: tuple[Key, ...]) -> tuple[Key, ...]:
    return first if first == second else tuple(dict.fromkeys(first + second))


def key_positions(keys: Iterable[Key], within: Sequence[Key]) -> Positions:
    """Where each key stands in `within`, or -1."""
    position = {key: j for j, key in enumerate(within)}
    return np.array([position.get(key, -1) for key in keys], dtype=np.intp)


def rekeyed(array: Floats, keys: Sequence[Key], new_keys: Sequence[Key], n_axes: int = 1) -> Floats:
    """Lay out the leading axes of an array for other keys. A key that is new gets zeros."""
    if keys == new_keys:
        return array
    source = key_positions(new_keys, keys)
    if not len(keys):
        return np.zeros((len(source),) * n_axes + array.shape[n_axes:])
    new = np.flatnonzero(source < 0)
    for axis in range(n_axes):
        array = array.take(source, axis)
        array.swapaxes(0, axis)[new] = 0
    return array


@dataclass(frozen=True, slots=True)
class Design:
    """Rows r = [1, dense columns, coded columns], with a key for each column.

    Each term with factors has a line s of `index`: row i holds value[s, i] in column
    index[s, i], and zero in the term's other columns. `value` is None if it would be all ones.
    """

    keys: tuple[Key, ...]
    dense: tuple[Floats, ...]
    index: Codes
    value: Floats | None

    @classmethod
    def of(cls, block: Block, plan: Plan, terms: Iterable[int] | None = None) -> "Design":
        """The response less its offsets, if the block has it, and then the linear terms."""
        keys, dense = [CONSTANT], []
        if 0 in block.values:
            keys.append(RESPONSE)
            dense.append(block.response(plan.offsets))
        coded: list[tuple[int, list[Factor], Floats | None]] = []
        for term in range(len(plan.linear)) if terms is None else terms:
            parts = [block.values[slot] for slot in plan.linear[term]]
            if plan.origins and len(parts) > 1 and term < len(plan.terms.linear):
                parts = [
                    own if isinstance(own, Factor) else own - plan.origins[slot]
                    for slot, own in zip(plan.linear[term], parts, strict=True)
                ]
            numbers = [part for part in parts if not isinstance(part, Factor)]
            if len(numbers) == len(parts):
                keys.append((term, ()))
                dense.append(reduce(np.multiply, numbers))
            else:
                factors = [part for part in parts if isinstance(part, Factor)]
                coded.append((term, factors, reduce(np.multiply, numbers) if numbers else None))

        index = np.empty((len(coded), block.n_rows), dtype=np.int32)
        value = None if all(own is None for *_, own in coded) else np.ones(index.shape)
        for line, (term, factors, own) in enumerate(coded):
            codes = factors[0].codes
            for factor in factors[1:]:
                codes = codes * len(factor.labels) + factor.codes
            np.add(codes, len(keys), out=index[line])
            keys += [(term, labels) for labels in product(*(f.labels.tolist() for f in factors))]
            if value is not None and own is not None:
                value[line] = own
        return cls(tuple(keys), tuple(dense), index, value)

    @property
    def n_rows(self) -> int:
        return self.index.shape[1]

    def with_axes(self, z: Axes) -> "Design":
        """These columns, and a smooth's variables as more dense ones."""
        cut = 1 + len(self.dense)
        keys = self.keys[:cut] + axis_keys(len(z)) + self.keys[cut:]
        return Design(keys, (*self.dense, *z), self.index + np.int32(len(z)), self.value)

    def sorted_sample(self) -> Floats:
        """Some 64 values of each dense column, in order."""
        step = max(1, self.n_rows // 63)
        return np.sort([column[::step] for column in self.dense])

    def typical_row(self) -> Floats:
        """A shift that brings the dense columns near zero, and that no outlier moves."""
        shift = np.zeros(len(self.keys))
        sample = self.sorted_sample()
        shift[1 : 1 + len(self.dense)] = sample[:, sample.shape[1] // 2]
        return shift

    def times(self, coefficients: Floats, keys: Sequence[Key]) -> Floats:
        """Each row times coefficients that are laid out for `keys`."""
        return self.summed(rekeyed(coefficients, keys, self.keys)[None])

    def summed(self, lines: Floats, squared: bool = False) -> Floats:
        """For each row r, the sum of lines r or of its squares. `lines` has this design's keys."""
        assert lines.shape[1] == len(self.keys)
        total = np.empty(self.n_rows)
        sum_lines(self.dense, self.index, self.value, np.ascontiguousarray(lines), squared, total)
        return total

    def group_sums(self, codes: Codes, n_groups: int, *weights: Floats | None) -> Floats:
        """sum w r within each group, with one line a column, for each of the weights in turn."""
        lines = np.empty((len(weights), self.n_rows))
        for line, own in zip(lines, weights, strict=True):
            line[:] = 1.0 if own is None else own
        assert len(codes) == self.n_rows
        assert 0 <= codes.min() <= codes.max() < n_groups
        sums = np.zeros((n_groups, len(weights), len(self.keys)))
        groups = np.ascontiguousarray(codes, np.int32)
        add_group_sums(self.dense, self.index, self.value, groups, lines, sums)
        return sums.reshape(n_groups, -1).T

    def products(self, shift: Mapping[Key, float]) -> "Design":
        """The product of every two columns, after shifting the dense ones."""
        cut = 1 + len(self.dense)
        dense = [np.ones(self.n_rows)]
        dense += [own - shift[key] for key, own in zip(self.keys[1:], self.dense, strict=False)]
        pairs = list(combinations_with_replacement(range(cut), 2))
        keys = [pair_key(self.keys[a], self.keys[b]) for a, b in pairs]
        index, value = [], []

        def add(pair_keys: Iterable[Key], codes: Codes, own: Floats) -> None:
            index.append(codes + len(keys))
            value.append(own)
            keys.extend(pair_keys)

        coded: list[tuple[tuple[Key, ...], Codes, Floats]] = []
        for line, columns in enumerate(self.index):
            first = int(columns.min())
            own_keys, codes = self.keys[first : columns.max() + 1], columns - first
            own = dense[0] if self.value is None else self.value[line]
            for key, column in zip(self.keys, dense, strict=False):
                add((pair_key(key, level) for level in own_keys), codes, own * column)
            for earlier_keys, earlier_codes, earlier in coded:
                crossed = (pair_key(*levels) for levels in product(earlier_keys, own_keys))
                add(crossed, earlier_codes * len(own_keys) + codes, earlier * own)
            add((pair_key(level, level) for level in own_keys), codes, own * own)
            coded.append((own_keys, codes, own))
        return Design(
            tuple(keys),
            tuple(dense[a] * dense[b] for a, b in pairs[1:]),
            np.array(index, dtype=np.int32).reshape(-1, self.n_rows),
            np.array(value) if value else None,
        )

    def expanded(self, keys: Sequence[Key]) -> Floats:
        """The columns for `keys` as plain numbers, one line a column."""
        target = key_positions(self.keys, keys)
        # Columns that are not wanted land in a last line, which is cut off.
        matrix = np.zeros((len(keys) + 1, self.n_rows))
        matrix[target[0]] = 1.0
        for position, column in zip(target[1:], self.dense, strict=False):
            matrix[position] = column
        rows = np.arange(self.n_rows)
        for line, index in enumerate(self.index):
            matrix[target[index], rows] = 1.0 if self.value is None else self.value[line]
        return matrix[:-1]
