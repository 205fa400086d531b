"""Finds rows that were entered twice, or drawn twice in a resample.

Such rows share their noise. To the evidence they are proof that there is none, and it then prefers
a surface through every row. So the hyperparameters are chosen without them.
"""

import numpy as np

from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.solvers.bayes.rows import slope_keys

# The distinct rows that a search needs, beyond one for each flat column.
_LEAST_ROWS = 20


def without_copies(block: Block, plan: Plan) -> tuple[Block, float]:
    """One of each set of identical rows, and their share of the weight.

    If rows with the same predictors often differ in their response, as counts do, then those that
    agree do so by chance, and all are kept.
    """
    if np.diff(np.sort(block.numbers([0])[0])).all():
        return block, 1.0
    variables = (own for _, own in sorted(block.values.items()))
    columns = [own.codes if isinstance(own, Factor) else own for own in variables]
    order = np.lexsort(columns)
    same = np.array([np.diff(own[order]) == 0 for own in columns])
    tied = same[1:].all(axis=0)
    copied = np.r_[False, tied & same[0]]
    n_sets, kept = np.count_nonzero(copied[1:] > copied[:-1]), np.sort(order[~copied])
    least = _LEAST_ROWS + len(plan.smooths[0]) + len(slope_keys(plan, block.tally))
    if n_sets <= 10 * np.count_nonzero(tied & ~same[0]) or len(kept) < least:
        return block, 1.0
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    return block.reordered(kept), float(weights[kept].sum() / weights.sum())
