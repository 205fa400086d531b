"""IncrementalOLS against polars-ols and biglm, with 20 covariates.

plmx is timed to `coef_table()`, and polars-ols to its coefficients alone. Each peer's data is
already in its own form. "Gap" is the largest difference between the two fits' coefficients.
"""

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import peers
from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import IncrementalOLS
from r_compare.bridge import load, prepare

NAMES = [f"x{j}" for j in range(20)]
FORMULA = "y ~ " + " + ".join(NAMES)
BIGLM = f"""
parts <- {peers.in_blocks(100)}
fit <- {peers.biglm("parts[[1]]")}
function() coef({{ {peers.updated()} }})
"""


def sample(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(NAMES)))
    y = X @ rng.normal(size=len(NAMES)) + rng.normal(size=n_rows)
    return X, y, pd.DataFrame(dict(zip([*NAMES, "y"], [*X.T, y], strict=True)))


def row(work, peer, theirs, ours, target, gap):
    return (
        work,
        f"{peer}: {duration(theirs)}",
        duration(ours),
        f"{theirs / ours:.1f}x",
        target,
        f"{gap:.0e}",
    )


def fits():
    X, y, frame = sample(1_000_000)
    ours = {
        "an array": best_time(lambda: IncrementalOLS().fit(X, y).coef_table()),
        "a pandas frame": best_time(lambda: IncrementalOLS(FORMULA).fit(frame).coef_table()),
    }
    table = pl.from_pandas(frame)
    for method, peer in ((None, "polars-ols"), ("chol", 'polars-ols, `"chol"`')):
        fit = peers.polars_ols(NAMES, method)
        theirs, found = best_time(lambda fit=fit: table.select(fit))
        expected = peers.polars_ols_coefficients(found)
        for source, (seconds, own) in ours.items():
            gap = np.abs(own.estimate - expected).max()
            yield row(f"1,000,000 rows from {source}", peer, theirs, seconds, "3x", gap)
    theirs, seconds = best_time(lambda: X.T @ X)[0], ours["an array"][0]
    yield (
        "1,000,000 rows from an array",
        f"X'X alone: {duration(theirs)}",
        duration(seconds),
        f"{theirs / seconds:.1f}x",
        "",
        "",
    )


def updates(n_blocks=2000):
    """The mean over many blocks, with the final solve, so that no deferred work is left out."""
    X, y, frame = sample(100 * n_blocks)
    rows = [slice(start, start + 100) for start in range(0, len(y), 100)]
    theirs, expected = best_time(prepare(BIGLM, data=frame, formula=FORMULA)())
    for source, formula, blocks, target in (
        ("arrays", None, [(X[own], y[own]) for own in rows], "20x"),
        ("a pandas frame", FORMULA, [(frame.iloc[own],) for own in rows], "3x"),
    ):

        def stream(formula=formula, blocks=blocks):
            model = IncrementalOLS(formula)
            for block in blocks:
                model.partial_fit(*block)
            return model.coef_table()

        seconds, table = best_time(stream)
        gap = np.abs(table.estimate - np.array(expected)).max()
        work = f"`partial_fit` of 100 rows from {source}"
        yield row(work, "biglm `update`", theirs / n_blocks, seconds / n_blocks, target, gap)


if __name__ == "__main__":
    load("biglm")
    print_machine()
    print_table(["Work", "Peer", "plmx", "Ratio", "Target", "Gap"], [*fits(), *updates()])
