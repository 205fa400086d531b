"""BayesianPLM against scikit-learn's Gaussian process and mgcv's bam, in three smooth variables.

plmx is timed to `coef_table()`. scikit-learn is given the true slopes, and bam its data in R.
RMSE is that of f at new points. On the kinked surface bam also gets a larger basis, which brings
its error near to ours. Name tables on the command line to run only those.
"""

import os
import sys
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.timing import best_time, duration, print_machine, print_table
from benchmarks.wide.inputs import make
from plmx import BayesianPLM
from plmx.datasets import surface_case
from r_compare.bridge import from_r, load, prepare

SMOOTH = surface_case("smooth")
FORMULA, AXES, AT = SMOOTH.formula, SMOOTH.smooth_columns, SMOOTH.points(5000, 12345)
TENSOR, SIZES = "y ~ x1 + x2 + te(u1, u2, u3, k = {})", (7, 9)
SIDE_BY_SIDE = ["Surface", "Rows", "Peer", "plmx", "Ratio", "Target", "Peer's RMSE", "RMSE"]


def rmse(case, estimate):
    return np.sqrt(np.mean((estimate - case.f(AT)) ** 2))


def solved(frame):
    model = BayesianPLM(FORMULA).fit(frame)
    model.coef_table()
    return model


def beside(case, frame, peer, theirs, estimate, target):
    ours, model = best_time(lambda: solved(frame), 2)
    return (
        case.shape,
        f"{len(frame):,}",
        f"{peer}: {duration(theirs)}",
        duration(ours),
        f"{theirs / ours:.1f}x",
        target * (case.shape != "kinked"),
        f"{rmse(case, estimate):.4f}",
        f"{rmse(case, model.predict(AT)):.4f}",
    )


def against_scikit_learn():
    for case in map(surface_case, ("smooth", "wiggly", "kinked")):
        frame = case.sample(2000, 0)
        u, y = frame[AXES].to_numpy(), (frame.y - frame[["x1", "x2"]] @ case.beta).to_numpy()
        peer = peers.gaussian_process(len(AXES))
        theirs, _ = best_time(lambda peer=peer, u=u, y=y: peer.fit(u, y), 0, 1)
        yield beside(case, frame, "scikit-learn", theirs, peer.predict(AT[AXES].to_numpy()), "30x")


def timed_bam(formula, frame, at):
    """bam's threads clash with those of R's BLAS. It gets the better of the two ways."""
    load("mgcv")
    runs = [best_time(prepare(peers.bam(1), data=frame, formula=formula), 0, 2)]
    with threadpool_limits(1, "blas"):
        threaded = prepare(peers.bam(os.cpu_count()), data=frame, formula=formula)
        runs.append(best_time(threaded, 0, 2))
    seconds, fit = min(runs, key=lambda own: own[0])
    return seconds, from_r(prepare("c(predict(fit, at, discrete = FALSE))", fit=fit, at=at)())


def against_bam():
    for case in map(surface_case, ("smooth", "wiggly", "kinked")):
        frame = case.sample(100_000, 0)
        for size in SIZES if case.shape == "kinked" else SIZES[:1]:
            theirs, estimate = timed_bam(TENSOR.format(size), frame, AT)
            yield beside(case, frame, f"bam, k = {size}", theirs, estimate, "2x")


def flights():
    """Nearly all of a delay is noise, so it takes all the other flights to tell fits apart."""
    data = make("flights", "surface", 330_000)
    frame, new = data.frame[:100_000].dropna(), data.frame[100_000:].dropna()
    new = new[new.carrier.isin(frame.carrier)]

    def row(name, seconds, estimate):
        return name, duration(seconds), f"{np.mean((estimate - new.y) ** 2):.2f}"

    for most in (20, 1000):
        model = BayesianPLM(data.formula(surface="s({})"), max_knots=most)
        seconds, _ = best_time(lambda model=model: model.fit(frame).coef_table(), 2)
        yield row(f"plmx, {model.n_knots_} knots", seconds, model.predict(new))
    for size in (5, 20, 26):
        formula = data.formula(surface=f"te({{}}, k = {size})")
        yield row(f"bam, k = {size}", *timed_bam(formula, data.coded(frame), data.coded(new)))


def growth():
    """One block of a million rows is read again and again, so the input takes no more memory."""
    block = SMOOTH.sample(1_000_000, 0)
    for source, n_rows in [(block[:100_000], 10**5), *(([block] * n, n * 10**6) for n in (1, 10))]:
        seconds, model = best_time(lambda source=source: solved(source), 0, 1)
        tracemalloc.start()
        solved(source)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield f"{n_rows:,}", str(model.n_knots_), duration(seconds), f"{peak / 1e6:.0f} MB"


TABLES = [
    (SIDE_BY_SIDE, [against_scikit_learn, against_bam]),
    (["Fit to 100,000 flights", "Time", "Held-out squared error"], [flights]),
    (["Rows", "Knots", "Fit", "Memory beyond the input"], [growth]),
]

if __name__ == "__main__":
    print_machine()
    for heading, parts in TABLES:
        if wanted := [own for own in parts if own.__name__ in sys.argv[1:] or not sys.argv[1:]]:
            print_table(heading, (row for part in wanted for row in part()))
