"""How faint a ripple BayesianPLM finds, beside an oracle and mgcv on the same rows."""

import numpy as np

from benchmarks.study.cells import inside
from benchmarks.study.published import hard_surface
from benchmarks.timing import print_table
from plmx import BayesianPLM, rase
from r_compare.bridge import load, prepare

N_ROWS, N_SAMPLES, N_PEER_SAMPLES = 500, 40, 12
HEADING = ["a", "Energy", "The oracle finds it", "plmx finds it", "RMSE", "Bands cover"]
SPLINE = """fit <- gam(y ~ x1 + x2 + s(u1, k = 120, bs = "cr"), data = rows, method = "REML")
unlist(predict(fit, at, se.fit = TRUE))"""


def wave(u):
    return 5 * np.sin(2 * np.pi * u)


def oracle_finds(draw):
    rows = draw.rows
    rest = (rows.y - rows[list(draw.slopes)] @ list(draw.slopes.values()) - wave(rows.u1)).values
    power = abs(np.exp(1j * np.pi * np.outer(np.arange(1, N_ROWS), rows.u1)) @ rest) ** 2
    return power.max() > rest @ rest * np.log(N_ROWS / 0.05)


def measures(draw):
    model = BayesianPLM(draw.formula).fit(draw.rows)
    band = model.predict_interval(draw.at)
    error, covered = rase(band.estimate, draw.mean), inside(band, draw.mean).mean()
    return oracle_finds(draw), model.detail_ is not None, error, covered


def spline_covers(draw):
    estimate, se = np.reshape(prepare(SPLINE, rows=draw.rows, at=draw.at)(), (2, -1))
    return np.mean(abs(estimate - draw.mean) < 1.96 * se)


def row(size):
    design = hard_surface(lambda u: wave(u) + size * np.sin(60 * np.pi * u), 1)
    draws = [design(N_ROWS, np.random.default_rng(seed)) for seed in range(N_SAMPLES)]
    ours = np.mean([*map(measures, draws)], axis=0)
    theirs = np.mean([*map(spline_covers, draws[:N_PEER_SAMPLES])])
    return [f"{own:.3g}" for own in (size, N_ROWS * size**2 / 2 / 0.1**2, *ours, theirs)]


if __name__ == "__main__":
    load("mgcv")
    print_table([*HEADING, "mgcv's cover"], map(row, (0.01, 0.02, 0.03, 0.04, 0.05)))
