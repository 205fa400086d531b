"""OnlinePLM against R, from a pandas frame to `coef_table()`, on the published case 2.

The peers' data is already in R. "Gap" is the largest difference between the two fits' slopes,
in standard errors.
"""

import pickle
import time

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import OnlinePLM
from plmx.datasets import plm_case
from r_compare.bridge import load, prepare

CASE = plm_case(2)
KERNSMOOTH = """
v <- cbind(y, as.matrix(x)); z <- z[[1]]
for (j in seq_len(ncol(v))) {
  fit <- locpoly(z, v[, j], degree = 1, bandwidth = dpill(z, v[, j]))
  v[, j] <- v[, j] - approx(fit$x, fit$y, z)$y
}
lm.fit(v[, -1], v[, 1])$coefficients
"""
NP_CHOSEN = 'coef(npplreg(bws = npplregbw(xdat = x, ydat = y, zdat = z, regtype = "ll")))'
NP_FIXED = """
bw <- npplregbw(xdat = x, ydat = y, zdat = z, bws = matrix(0.05, 4, 1), regtype = "ll",
                bandwidth.compute = FALSE)
coef(npplreg(bws = bw, txdat = x, tydat = y, tzdat = z))
"""
# Rows, the peer and its code, then each of our fits with its target.
RACES = [
    (1_000_000, "`dpill`, `locpoly`, `lm.fit`", KERNSMOOTH, [({}, 30)]),
    (1000, "`npplregbw`, `npplreg`", NP_CHOSEN, [({}, 200)]),
    (
        10_000,
        "`npplreg`",
        NP_FIXED,
        [({"bandwidth": 0.05}, 500), ({"bandwidth": 0.05, "method": "exact"}, 20)],
    ),
]


def fit_time(data, formula=CASE.formula, budget=3.0, **arguments):
    return best_time(lambda: OnlinePLM(formula, **arguments).fit(data).coef_table(), budget)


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


def other_work():
    sizes = (1000, 1_000_000)
    frames = [CASE.sample(n_rows, 1) for n_rows in sizes]
    for frame in frames:
        frame["g"] = np.array([f"level {k}" for k in range(20)])[np.arange(len(frame)) % 20]
        frame["skewed"] = np.exp(3 * frame.z)
    models = [OnlinePLM(CASE.formula).fit(frame) for frame in frames]

    def fits(data=frames, **arguments):
        return [fit_time(own, budget=1, **arguments)[0] for own in data]

    def calls(name):
        pairs = zip(models, frames, strict=True)
        return [best_time(lambda m=m, f=f: getattr(m, name)(f), 1)[0] for m, f in pairs]

    work = {
        "Fit from pandas": fits,
        "Fit from Polars": lambda: fits([pl.from_pandas(frame) for frame in frames]),
        "Fit from Arrow": lambda: fits([pa.table(frame) for frame in frames]),
        "One thread": lambda: fits(n_threads=1),
        '`bandwidth="cv"`': lambda: fits(bandwidth="cv"),
        '`bandwidth="plugin"`': lambda: fits(bandwidth="plugin"),
        '`cov_type="hc1"`': lambda: fits(cov_type="hc1"),
        "Skewed z": lambda: fits(formula="y ~ x1 + x2 + x3 + s(skewed)"),
        "A text factor with 20 levels": lambda: fits(formula=CASE.formula + " + g"),
        "Two smooth variables (case 3)": lambda: fits(
            [plm_case(3).sample(n_rows, 1) for n_rows in sizes], formula=plm_case(3).formula
        ),
        "`predict`": lambda: calls("predict"),
        "`predict_interval`": lambda: calls("predict_interval"),
    }
    for name, measure in work.items():
        yield name, *map(duration, measure())


if __name__ == "__main__":
    load("np", "KernSmooth")
    print_machine()
    print_table(["Work", "Peer", "plmx", "Ratio", "Target", "Gap"], races())
    print_table(["Rows so far", "`partial_fit` of 200 rows", "Pickled model"], updates())
    print_table(["Work", "1,000 rows", "1,000,000 rows"], other_work())
