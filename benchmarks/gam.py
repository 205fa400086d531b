"""GAM against mgcv's bam and mgcv-rust.

plmx is timed from a pandas frame to `coef_table()`. bam runs with `discrete=TRUE, nthreads=2` on
data that is already in R. "Errors" are the root mean squared distances of the peer's and of plmx's
linear predictor from the true one.
"""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import GAM
from r_compare.bridge import load, prepare
from tests.additive import bumps

LINEAR, SMOOTH = ["x1", "x2", "x3"], ["z1", "z2", "z3", "z4"]
FORMULA = "y ~ " + " + ".join([*LINEAR, *(f's({name}, bs="cr", k=20)' for name in SMOOTH)])
BIKE = (
    'cnt ~ yr + factor(weathersit) + s(hr, bs="cc", by=factor(workingday){}) + factor(workingday)'
    " + te(temp, hum{}) + s(windspeed{})"
)
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def sample(n_rows, family="gaussian", seed=0):
    """A frame, and its true linear predictor."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(3, n_rows)), rng.random((4, n_rows))
    truth = [0.5, -0.3, 0.2] @ x + 2 * np.sin(np.pi * z[0]) + np.exp(2 * z[1]) + bumps(z[2]) - 8
    truth = truth if family == "gaussian" else truth / 4
    y = {
        "gaussian": lambda: rng.normal(truth, 2),
        "poisson": lambda: rng.poisson(np.exp(truth)),
        "binomial": lambda: rng.binomial(1, expit(truth)),
    }[family]()
    return pd.DataFrame(dict(zip(["y", *LINEAR, *SMOOTH], [y, *x, *z], strict=True))), truth


def error(estimate, truth):
    return np.sqrt(np.mean((np.asarray(estimate).ravel() - truth) ** 2))


def time_in_r(code, least=3, **values):
    # bam's own threads fight those of R's BLAS.
    with threadpool_limits(1, "blas"):
        return best_time(prepare(code, **values), 1, least)


def time_fit(frame, formula=FORMULA, **arguments):
    model = GAM(formula, **arguments)
    return best_time(lambda: model.fit(frame).coef_table(), 1.5)[0], model


def row(work, peer, theirs, ours, target, errors=()):
    ratio, errors = f"{theirs / ours:.1f}x", ", ".join(f"{own:#.3g}" for own in errors)
    return work, f"{peer}: {duration(theirs)}", duration(ours), ratio, target, errors


def against_bam(n_rows, family, target):
    frame, truth = sample(n_rows, family)
    theirs, fit = time_in_r(peers.bam(family=family), data=frame, formula=FORMULA)
    ours, model = time_fit(frame, family=family)
    own = error(model.predict(frame, scale="link"), truth)
    errors = error(fit.rx2("linear.predictors"), truth), own
    yield row(f"{family.title()}, {n_rows:,} rows", "bam", theirs, ours, target, errors)
    if family == "gaussian" and n_rows > 1000:
        new = sample(n_rows, seed=1)[0]
        for work, call, se, target in (
            ("`predict`", model.predict, False, "50x"),
            ("`predict_interval`", model.predict_interval, True, "20x"),
        ):
            code = peers.predict_bam(se)
            theirs, ours = (
                time_in_r(code, fit=fit, data=new)[0],
                best_time(lambda c=call: c(new), 1)[0],
            )
            yield row(f"{work}, {n_rows:,} rows", "predict.bam", theirs, ours, target)


def against_rust():
    frame, truth = sample(1000)
    X, y = frame[LINEAR + SMOOTH].to_numpy(), frame.y.to_numpy()
    runs = [
        best_time(lambda own=method: peers.mgcv_rust(LINEAR, SMOOTH, own, k=20).fit(X, y), 1)
        for method in ("REML", "fREML")
    ]
    (theirs, fit), (ours, model) = min(runs, key=lambda own: own[0]), time_fit(frame)
    errors = error(fit.predict(X), truth), error(model.predict(frame), truth)
    yield row("Gaussian, 1,000 rows", "mgcv-rust", theirs, ours, "2x", errors)


def bike():
    if not SHARED.is_dir():
        return
    frame = pd.read_csv(SHARED / "bike_hour.csv").drop(columns="dteday")
    same = BIKE.format(", k=10", ", k=5", ", k=10")
    # A discrete bam takes no expression as `by`.
    in_r = same.replace("factor(workingday)", "day")
    data = frame.assign(day=pd.Categorical(frame.workingday.astype(str)))
    theirs = time_in_r(
        peers.bam(family="nb()", knots="list(hr=c(0, 24))"), data=data, formula=in_r
    )[0]
    for work, formula in (("mgcv's sizes", same), ("plmx's larger sizes", BIKE.format("", "", ""))):
        ours = time_fit(frame, formula, family="negative_binomial", knots={"hr": (0, 24)})[0]
        yield row(f"Bike model, with {work}", "bam", theirs, ours, "2x")


def memory():
    for family in ("gaussian", "poisson"):
        frame = sample(10_000_000, family)[0]
        seconds = best_time(lambda f=frame, o=family: GAM(FORMULA, family=o).fit(f), 0, 1)[0]
        tracemalloc.start()
        GAM(FORMULA, family=family).fit(frame).coef_table()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield family.title(), duration(seconds), f"{peak / 1e6:.0f} MB"


def comparisons():
    yield from against_bam(1_000_000, "gaussian", "50x")
    yield from against_bam(1_000_000, "poisson", "25x")
    yield from against_bam(1_000_000, "binomial", "25x")
    yield from against_bam(1000, "gaussian", "2x")
    yield from against_rust()
    yield from bike()


if __name__ == "__main__":
    load("mgcv")
    print_machine()
    print_table(["Work", "Peer", "plmx", "Ratio", "Target", "Errors"], comparisons())
    print_table(["10,000,000 rows", "Time", "Peak memory beyond the input"], memory())
