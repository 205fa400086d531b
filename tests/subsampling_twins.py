"""Slow, plain versions of the kernels that choose rows."""

import numpy as np

from plmx import GAM
from plmx.data.sources import one_table
from plmx.design.candidates import Candidates
from plmx.solvers.selection_basis import SelectionBasis


def model_features(formula, data):
    """The orthonormal rows on which `basis="model"` chooses."""
    table = one_table(data)
    stream = GAM(formula)._open(table, True)
    block = Candidates.read(stream.plan, [table]).block
    return SelectionBasis.of(stream.plan, stream.state.settings, block).features(None, 1)


def s_value(lines):
    gram = lines.T @ lines
    return (np.sqrt(np.linalg.det(gram)) / np.sqrt(gram.diagonal()).prod()) ** (1 / len(gram))


MERITS = {
    "volume": lambda lines: np.linalg.det(lines.T @ lines),
    "orthogonal": s_value,
    "variance": lambda lines: -np.trace(np.linalg.inv(lines.T @ lines)),
}


def brute_force(q, start, count, rule):
    """Try every row, and work out the merit of the result from nothing."""
    rows = list(start)
    for _ in range(count):
        others = [row for row in range(len(q)) if row not in rows]
        rows.append(max(others, key=lambda row: MERITS[rule](q[[*rows, row]])))
    return rows[len(start) :]


def rank_one(q, start, count):
    """The orthogonal rule in vectorised NumPy, with rank-one updates."""
    gram, squares = q[start].T @ q[start], np.ascontiguousarray(q.T) ** 2
    inverse, diagonal = np.linalg.inv(gram), gram.diagonal().copy()
    forms, rows, work = np.einsum("ij,ij->i", q @ inverse, q), list(start), np.empty_like(squares)
    for _ in range(count):
        np.multiply(squares, 1 / diagonal[:, None], out=work)
        work += 1
        scores = (1 + forms) / work.prod(axis=0)
        scores[rows] = -1
        rows.append(row := int(scores.argmax()))
        v, c = inverse @ q[row], 1 + forms[row]
        forms -= (q @ v) ** 2 / c
        inverse -= np.outer(v, v) / c
        diagonal += squares[:, row]
    return rows[len(start) :]


def swaps(lines, held, pool, target):
    """Exchange each held row for the one in the pool that brings their sum nearest the target."""
    held, pool = list(held), list(pool)
    for slot in range(len(held)):
        rest = lines[held].sum(axis=0) - lines[held[slot]] - target
        options = [held[slot], *pool]
        best = int(np.argmin([np.linalg.norm(rest + lines[row]) for row in options]))
        if best:
            held[slot], pool[best - 1] = pool[best - 1], held[slot]
    return held, pool
