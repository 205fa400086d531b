"""IncrementalOLS against polars-ols and biglm, with 20 covariates.

plmx is timed to `coef_table()`, and polars-ols to its coefficients alone. Each peer's data is
already in its own form. "Gap" is the largest difference between the two fits' coefficients.
"""

import numpy as np
import pandas as pd
import polars as pl
import polars_ols  # noqa: F401  (It adds the namespace `least_squares`.)
import pyarrow as pa

from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import IncrementalOLS
from r_compare.bridge import load, prepare

NAMES = [f"x{j}" for j in range(20)]
FORMULA = "y ~ " + " + ".join(NAMES)
BIGLM = """
parts <- split(data, (seq_len(nrow(data)) - 1) %/% 100)
fit <- biglm(as.formula(formula), parts[[1]])
function() { for (part in parts[-1]) fit <- update(fit, part); coef(fit) }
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
        fit = pl.col("y").least_squares.ols(
            *NAMES, add_intercept=True, mode="coefficients", solve_method=method
        )
        theirs, found = best_time(lambda fit=fit: table.select(fit))
        expected = np.roll(list(found.item().values()), 1)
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


def other_work():
    frames = [sample(n_rows, 1)[2] for n_rows in (1000, 1_000_000)]
    for frame in frames:
        position = np.arange(len(frame))
        frame["g"] = pd.Categorical(position % min(1000, len(frame) // 20))
        frame["firm"], frame["twin"] = position // 50, frame.x0 + 1e-6 * np.sin(position)
    models = [IncrementalOLS(FORMULA).fit(frame) for frame in frames]

    def fit(data=frames, formula=FORMULA, once=False, **arguments):
        model = IncrementalOLS(formula, **arguments)
        return [
            best_time(lambda own=own: model.fit(iter([own]) if once else own).coef_table(), 1)[0]
            for own in data
        ]

    def calls(name):
        pairs = zip(models, frames, strict=True)
        return [best_time(lambda m=m, f=f: getattr(m, name)(f), 1)[0] for m, f in pairs]

    work = {
        "Fit from pandas": fit,
        "Fit from Polars": lambda: fit([pl.from_pandas(own[[*NAMES, "y"]]) for own in frames]),
        "Fit from Arrow": lambda: fit([pa.table(own) for own in frames]),
        "One thread": lambda: fit(n_threads=1),
        "Nearly collinear columns": lambda: fit(formula=FORMULA + " + twin"),
        "A factor with 50 or 1,000 levels": lambda: fit(formula=FORMULA + " + g"),
        "`half_life=1e5`": lambda: fit(half_life=1e5),
        '`cov_type="hc1"`': lambda: fit(cov_type="hc1"),
        '`cov_type="hc3"`': lambda: fit(cov_type="hc3"),
        '`cov_type="cluster"`': lambda: fit(cov_type="cluster", cluster="firm"),
        '`cov_type="hc1"` in one pass': lambda: fit(once=True, cov_type="hc1"),
        '`cov_type="cluster"` in one pass': lambda: fit(
            once=True, cov_type="cluster", cluster="firm"
        ),
        "`predict`": lambda: calls("predict"),
        "`predict_interval`": lambda: calls("predict_interval"),
    }
    for name, measure in work.items():
        yield name, *map(duration, measure())


if __name__ == "__main__":
    load("biglm")
    print_machine()
    print_table(["Work", "Peer", "plmx", "Ratio", "Target", "Gap"], [*fits(), *updates()])
    print_table(["Work", "1,000 rows", "1,000,000 rows"], other_work())
