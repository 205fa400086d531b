"""OnlinePLM against R, from a pandas frame to `coef_table()`, on the published case 2.

The peers' data is already in R. "Gap" is the largest difference between the two fits' slopes,
in standard errors.
"""

import pickle
import time

import numpy as np

from benchmarks import peers
from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import OnlinePLM
from plmx.datasets import plm_case
from r_compare.bridge import load, prepare

CASE = plm_case(2)
NP_FIXED = """
bw <- npplregbw(xdat = x, ydat = y, zdat = z, bws = matrix(0.05, 4, 1), regtype = "ll",
                bandwidth.compute = FALSE)
coef(npplreg(bws = bw, txdat = x, tydat = y, tzdat = z))
"""
# Rows, the peer and its code, then each of our fits with its target.
RACES = [
    (1_000_000, "`dpill`, `locpoly`, `lm.fit`", f"coef({peers.KERNSMOOTH})", [({}, 30)]),
    (1000, "`npplregbw`, `npplreg`", f"coef({peers.NP_CHOSEN})", [({}, 200)]),
    (
        10_000,
        "`npplreg`",
        NP_FIXED,
        [({"bandwidth": 0.05}, 500), ({"bandwidth": 0.05, "method": "exact"}, 20)],
    ),
]


def fit_time(data, **arguments):
    return best_time(lambda: OnlinePLM(CASE.formula, **arguments).fit(data).coef_table())


def races():
    for n_rows, peer, code, fits in RACES:
        frame = CASE.sample(n_rows, 0)
        ours = [fit_time(frame, **arguments) for arguments, _ in fits]
        run = prepare(code, x=frame[["x1", "x2", "x3"]], y=frame.y, z=frame[["z"]])
        theirs, slopes = best_time(run)
        for (arguments, target), (seconds, table) in zip(fits, ours, strict=True):
            gap = np.max(np.abs(table.estimate[1:] - np.array(slopes)) / table.se[1:])
            rule = "fixed" if arguments else "automatic"
            method = arguments.get("method", "pooled")
            yield (
                f"{n_rows:,} rows, {rule} bandwidth, `{method}`",
                f"{peer}: {duration(theirs)}",
                duration(seconds),
                f"{theirs / seconds:,.0f}x",
                f"{target}x",
                f"{gap:.1g}",
            )


def updates():
    """The mean over 500 blocks, so that the blocks which empty the buffer are counted."""
    model, rng = OnlinePLM(CASE.formula), np.random.default_rng(0)
    for n_rows in (10_000, 10_000_000):
        model.partial_fit(CASE.sample(n_rows - getattr(model, "n_obs_", 0), rng))
        blocks, saved, times = [CASE.sample(200, rng) for _ in range(500)], pickle.dumps(model), []
        for _ in range(5):
            copy, start = pickle.loads(saved), time.perf_counter()
            for block in blocks:
                copy.partial_fit(block)
            times.append((time.perf_counter() - start) / len(blocks))
        yield f"{n_rows:,}", duration(min(times)), f"{len(pickle.dumps(copy)) / 1e6:.2f} MB"


if __name__ == "__main__":
    load("np", "KernSmooth")
    print_machine()
    print_table(["Work", "Peer", "plmx", "Ratio", "Target", "Gap"], races())
    print_table(["Rows so far", "`partial_fit` of 200 rows", "Pickled model"], updates())
