"""The methods of choosing rows: their speed, and their error against size.

"Distance" is the root mean square gap between a subsample's fitted values and the full fit's, and
"error" is that from the true mean or, for the bike data, from the responses of later rows. Name
some of the parts to run only those: `python -m benchmarks.subsampling speed sizes`.
"""

import sys
import tracemalloc
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import GAM, ConvergenceWarning, SubsampledGAM, select_rows
from plmx.datasets import additive_model
from tests.subsampling_twins import model_features, rank_one

ROOT = Path(__file__).resolve().parents[1]
BIKE = ROOT.parent / "shared" / "data" / "bike_hour.csv"
FIGURE = ROOT / "build" / "subsampling.png"
METHODS = ["uniform", "leverage", "orthogonal", "variance", "matched"]
# What follows the variable in each s(), and the criterion.
SETUPS = {"default": ("", "reml"), "published": (', bs="trunc"', "bic")}
SIZES = [200, 500, 1000, 2000]


@dataclass(frozen=True)
class Problem:
    """Rows to choose from, and rows with the values that a fit should predict."""

    data: pd.DataFrame
    columns: list[str]
    test: pd.DataFrame
    truth: np.ndarray
    family: str = "gaussian"


def formula(columns, setup):
    return "y ~ " + " + ".join(f"s({name}{SETUPS[setup][0]})" for name in columns)


def simulated(number, seed, skewed=False, family="gaussian", n_rows=10_000):
    model, rng = additive_model(number), np.random.default_rng(seed)
    data = model.sample(n_rows, rng, skewed)
    mean = model.mean(data)
    if family == "poisson":
        data["y"] = rng.poisson(mean := np.exp(mean / 2))
    elif family == "binomial":
        data["y"] = rng.binomial(1, mean := expit(mean - 1))
    return Problem(data, model.columns, data, mean, family)


def problems(bike_rows):
    """Each name with a function from a seed to a problem."""
    found = {f"Model {number}": partial(simulated, number) for number in (2, 3)}
    if BIKE.exists():
        bike = pd.read_csv(BIKE).rename(columns={"cnt": "y"})
        columns, later = ["temp", "atemp", "hum", "windspeed"], bike[bike_rows:]
        found["Bike"] = lambda _: Problem(bike[:bike_rows], columns, later, later.y.to_numpy())
    return found


def gap(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


def medians(make, setup, choices, n_draws):
    """The median distance and error for each choice of `SubsampledGAM`'s arguments."""
    found = np.empty((n_draws, len(choices), 2))
    for seed in range(n_draws):
        own = make(seed)
        text = formula(own.columns, setup)
        shared = {"family": own.family, "criterion": SETUPS[setup][1], "random_state": seed}
        full = GAM(text, **shared).fit(own.data).predict(own.data)
        for j, choice in enumerate(choices):
            model = SubsampledGAM(text, **shared, **choice).fit(own.data)
            fitted = model.predict(own.data)
            later = fitted if own.test is own.data else model.predict(own.test)
            found[seed, j] = gap(fitted, full), gap(later, own.truth)
    return np.median(found, axis=0)


def ranking():
    cases = problems(10_000)
    for number in (2, 3):
        cases[f"Model {number}, Beta(1, 6)"] = partial(simulated, number, skewed=True)
    for family in ("poisson", "binomial"):
        cases[f"Model 3, {family.title()}"] = partial(simulated, 3, family=family)
    choices = [{"method": own} for own in METHODS] + [{"basis": "model"}]

    def rows():
        for name, make in cases.items():
            for setup in SETUPS:
                uniform, *others = medians(make, setup, choices, 21)[:, 0]
                yield [name, setup, f"{uniform:.3g}", *(f"{own / uniform:.2g}" for own in others)]

    print("\nMedian distance at 1,000 of 10,000 rows in 21 draws, then as a share of uniform's:")
    print_table(["Data", "Set-up", *METHODS, 'orthogonal, `basis="model"`'], rows())


def skew():
    """The variance rule's gain is near its target, which 21 draws cannot settle."""

    def rows():
        for number in (2, 3):
            make = partial(simulated, number, skewed=True)
            choices = [{"method": "uniform"}, {"method": "variance"}]
            uniform, variance = medians(make, "default", choices, 201)[:, 0]
            yield [f"Model {number}", f"{uniform:.3g}", f"{variance / uniform:.2f}", "0.80"]

    print("\nThe same with Beta(1, 6) covariates and the default set-up, in 201 draws:")
    print_table(["Data", "uniform", "variance", "Target"], rows())


def sizes():
    cases, table = problems(9000), []
    figure = Figure((4 * len(cases), 12), layout="constrained")
    axes = figure.subplots(2 * len(SETUPS), len(cases), sharex=True)
    choices = [{"n_rows": size, "method": own} for size in SIZES for own in METHODS]
    for column, (name, make) in enumerate(cases.items()):
        for row, setup in enumerate(SETUPS):
            found = medians(make, setup, choices, 9).reshape(len(SIZES), len(METHODS), 2)
            for j, measure in enumerate(("distance", "error")):
                own = axes[2 * row + j, column]
                own.loglog(SIZES, found[..., j], marker="o", label=METHODS)
                own.set(title=f"{name}, {setup} set-up", xlabel="rows chosen", ylabel=measure)
                own.set_xticks(SIZES, map(str, SIZES))
                own.set_xticks([], minor=True)
            for size, line in zip(SIZES, found, strict=True):
                if setup == "published":
                    table.append([name, f"{size:,}", *(f"{a:.2g} / {b:.3g}" for a, b in line)])
    axes[0, 0].legend()
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE)
    print(f"\nMedian distance / error in 9 draws, published set-up ({FIGURE.name} has both):")
    print_table(["Data", "Rows", *METHODS], table)


def exact_rule():
    """The twin is handed its 19 orthonormal columns, and `select_rows` starts from the frame."""
    own = simulated(3, 0, n_rows=100_000)
    text = formula(own.columns, "published")
    q = model_features(text, own.data).at(np.arange(len(own.data))).copy()
    ours, rows = best_time(
        lambda: select_rows(text, own.data, 1000, "orthogonal", pool=None, basis="model"), 1.0
    )
    twin, added = best_time(lambda: rank_one(q, rows[:19], 981), 0.0, 2)
    cells = [duration(ours), duration(twin), f"{twin / ours:.1f}x", "5x"]
    print("\nThe exact orthogonal rule, 1,000 of 100,000 rows with 19 columns:")
    print_table(
        ["plmx", "NumPy, rank-one updates", "Ratio", "Target", "Same rows"],
        [[*cells, f"{len({*rows[:19], *added} & {*rows}):,}"]],
    )


def speed():
    def rows():
        for n_rows, skewed in (10_000, False), (1_000_000, False), (1_000_000, True):
            own = simulated(3, 0, skewed, n_rows=n_rows)
            for setup in SETUPS:
                text = formula(own.columns, setup)
                full = best_time(partial(GAM(text).fit, own.data), 0.3)[0]
                cells = [f"{n_rows:,}{', Beta(1, 6)' * skewed}", setup, duration(full)]
                peak = 0
                for method in METHODS[1:]:
                    choose = partial(select_rows, text, own.data, 1000, method)
                    cells.append(f"{best_time(choose, 0.3)[0] / full:.1f}x")
                    tracemalloc.start()
                    choose()
                    peak = max(peak, tracemalloc.get_traced_memory()[1])
                    tracemalloc.stop()
                yield [*cells, f"{peak / 1e6:.0f} MB"]

    exact_rule()
    print("\nChoosing 1,000 rows of model 3, against `GAM` on all (target at a million: 3x):")
    print_table(["Rows", "Set-up", "`GAM`", *METHODS[1:], "Peak memory"], rows())


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_machine()
    parts = {own.__name__: own for own in (speed, ranking, skew, sizes)}
    for name in sys.argv[1:] or parts:
        parts[name]()
