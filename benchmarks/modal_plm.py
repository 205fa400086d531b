"""ModalPLM against R's robust fits, from a pandas frame to `coef_table()`.

The peers get the design matrix ready made and already in R, on plmx's own B-splines. "Gap" is the
largest difference between the two fits' slopes, in standard errors. Name parts on the command line
to run only those.
"""

import sys

import numpy as np
from scipy.interpolate import BSpline

from benchmarks import peers
from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import ModalPLM
from plmx.datasets import modal_case
from r_compare.bridge import load, prepare

CASE = modal_case("gross")
FIXED = "y ~ x1 + x2 + x3 + s(t, k=12)"


def design(frame, model):
    (knots,) = model.knots_["s(t)"]
    splines = BSpline.design_matrix(frame.t, np.pad(knots, 3, mode="edge"), 3).toarray()
    return np.hstack([frame[["x1", "x2", "x3"]], splines])


def fit_time(data, formula=FIXED):
    return best_time(lambda: ModalPLM(formula).fit(data).coef_table(), 1.0)


def races():
    frame = CASE.sample(100_000, 0)
    x = design(frame, ModalPLM(FIXED).fit(frame))
    ours = {"`k=12`": fit_time(frame), "k cross-validated": fit_time(frame, CASE.formula)}
    others = {
        name: best_time(prepare(f"coef({code})[1:3]", x=x, y=frame.y))
        for name, code in (("lmrob", peers.LMROB), ("rlm", peers.RLM))
    }
    for work, peer, target in [
        ("`k=12`", "lmrob", 40),
        ("`k=12`", "rlm", 4),
        ("k cross-validated", "lmrob", 10),
    ]:
        (seconds, table), (theirs, slopes) = ours[work], others[peer]
        gap = np.max(np.abs(table.estimate[1:] - np.array(slopes)) / table.se[1:])
        yield (
            f"100,000 rows, {work}",
            f"`{peer}`: {duration(theirs)}",
            duration(seconds),
            f"{theirs / seconds:,.1f}x",
            f"{target}x",
            f"{gap:.1g}",
        )


def growth():
    for n_rows in (1000, 10_000, 100_000, 1_000_000, 10_000_000):
        frame = CASE.sample(n_rows, 0)
        times = [fit_time(frame, formula)[0] for formula in (FIXED, CASE.formula)]
        yield f"{n_rows:,}", *(f"{duration(own)} ({own / n_rows * 1e9:,.0f} ns)" for own in times)


PARTS = {
    "races": (["Work", "Peer", "plmx", "Ratio", "Target", "Gap"], races),
    "growth": (["Rows", "`k=12` (a row)", "k cross-validated (a row)"], growth),
}

if __name__ == "__main__":
    load("MASS", "robustbase")
    print_machine()
    for part in sys.argv[1:] or PARTS:
        heading, rows = PARTS[part]
        print_table(heading, rows())
