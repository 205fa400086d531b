"""The published designs, the published methods' arguments, and harder surfaces."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from benchmarks.study.cells import Draw, estimate_measures
from benchmarks.study.designs import N_NEW
from plmx import ModalPLM, OnlinePLM
from plmx.datasets import additive_model, modal_case, plm_case, surface_case
from tests.additive import bumps
from tests.tables import blocks

MODAL = {"bandwidth": "grid", "start": "least_squares", "solver": "em"}
BAYESIAN = {"kernel": "gaussian", "knots": "published", "prior": {"V": 0.01, "mu": "ml"}}
SUBSAMPLED = {"criterion": "bic", "basis": "model", "pool": None}


def named(beta):
    return {f"x{j}": own for j, own in enumerate(beta, 1)}


def kernel_case(number):
    case = plm_case(number)
    grid = case.grid()

    def draw(n_rows, rng):
        rows, new = case.sample(n_rows, rng), case.sample(N_NEW, rng)
        return Draw(case.formula, rows, named(case.beta), grid, case.g(grid), new)

    return draw


class InBlocks(OnlinePLM):
    """Reads its rows once, 200 at a time."""

    def fit(self, rows):
        return super().fit(iter(blocks(rows, 200)))


def normal_covariates(n_rows, rng):
    x = rng.standard_normal((n_rows + N_NEW, 3))
    mean = 1 + x @ [1.0, 2.0, 3.0]
    frame = pd.DataFrame(x, columns=["x1", "x2", "x3"]).assign(y=rng.normal(mean))
    rows, new = frame[N_NEW:], frame[:N_NEW]
    return Draw("y ~ x1 + x2 + x3", rows, named([1.0, 2.0, 3.0]), new, mean[:N_NEW], new)


def bumpy_curve(n_rows, rng):
    z, grid = rng.random(n_rows + N_NEW), np.linspace(0.005, 0.995, 100)
    frame = pd.DataFrame({"z": z, "y": rng.normal(bumps(z), 2)})
    return Draw(
        "y ~ s(z)", frame[N_NEW:], {}, pd.DataFrame({"z": grid}), bumps(grid), frame[:N_NEW]
    )


def modal_errors(errors):
    """Skewed errors have no one centre, so there the band is judged for the centred curve."""
    case = modal_case(errors)
    grid = case.grid().rename(columns={"t": "z"})
    curve = case.g(case.grid())

    def draw(n_rows, rng):
        rows, new = case.sample(n_rows, rng), case.sample(N_NEW, rng)
        centred = curve - case.g(rows).mean()
        rows, new = (own.rename(columns={"t": "z"}) for own in (rows, new))
        mean = None if errors in ("skewed", "gamma") else curve
        formula, slopes = "y ~ x1 + x2 + x3 + s(z)", named(case.beta)
        return Draw(formula, rows, slopes, grid, mean, new, centred, None, case.second_moments)

    return draw


def _peer_design(draw):
    """Six B-splines: enough for this curve, and few enough that lmrob's start does not fail."""
    rows = draw.rows
    (knots,) = ModalPLM("y ~ s(z, k=6)", bandwidth=np.inf).fit(rows).knots_["s(z)"]
    splines = BSpline.design_matrix(rows.z, np.pad(knots, 3, mode="edge"), 3).toarray()
    return np.hstack([rows[list(draw.slopes)], splines])


def least_squares(draw):
    return estimate_measures(np.linalg.lstsq(_peer_design(draw), draw.rows.y)[0][:3], draw)


def lmrob(draw):
    # Only these cells need R.
    from r_compare.bridge import prepare

    code = "set.seed(0); suppressWarnings(coef(robustbase::lmrob(y ~ 0 + x)))[1:3]"
    return estimate_measures(np.array(prepare(code, x=_peer_design(draw), y=draw.rows.y)()), draw)


def mode_level(bandwidth):
    """How far the fitted curve lies above the one through the mode of the errors."""

    def measure(draw):
        model = ModalPLM(draw.formula, bandwidth=bandwidth, n_threads=1).fit(draw.rows)
        return {"level": np.mean(model.predict(draw.at) - 2 * np.sin(2 * np.pi * draw.at.z))}

    return measure


def additive(number):
    """x1 is linear in both models, so it enters as a line, which gives a slope to judge."""
    model = additive_model(number)

    def draw(n_rows, rng):
        rows, new = model.sample(n_rows, rng), model.sample(N_NEW, rng)
        formula, slope = model.formula.replace("s(x1)", "x1"), {2: 5.0, 3: 2.0}[number]
        return Draw(formula, rows, {"x1": slope}, new, model.mean(new), new)

    return draw


def rewritten(measure, old, new):
    """The same measure, with a change to the draw's formula."""
    return lambda draw: measure(replace(draw, formula=draw.formula.replace(old, new)))


def with_idle_slopes(draw, count):
    """With more covariates that have no effect, so that a slow fit gives more intervals."""
    names = [f"idle{j}" for j in range(count)]

    def widened(n_rows, rng):
        own = draw(n_rows, rng)
        rows, new = (
            part.assign(**{name: rng.standard_normal(len(part)) for name in names})
            for part in (own.rows, own.new)
        )
        formula, zeros = " + ".join([own.formula, *names]), dict.fromkeys(names, 0.0)
        return Draw(formula, rows, own.slopes | zeros, own.at.assign(**zeros), own.mean, new)

    return widened


def surface(shape, confounded=False):
    case = surface_case(shape, confounded)

    def draw(n_rows, rng):
        rows, new, at = case.sample(n_rows, rng), case.sample(N_NEW, rng), case.points(N_NEW, rng)
        return Draw(case.formula, rows, named(case.beta), at, case.f(at), new)

    return draw


def hard_surface(f, n_axes, lognormal=False):
    """The published slopes and noise, with a surface that no one length scale suits."""
    axes = [f"u{j + 1}" for j in range(n_axes)]

    def sample(n_rows, rng):
        u = rng.lognormal(0, 1.5, (n_axes, n_rows)) if lognormal else rng.random((n_axes, n_rows))
        x = rng.standard_normal((2, n_rows))
        y = [1.2, 1.3] @ x + f(*u) + 0.1 * rng.standard_normal(n_rows)
        return pd.DataFrame(dict(zip(["y", "x1", "x2", *axes], [y, *x, *u], strict=True))), f(*u)

    def draw(n_rows, rng):
        (rows, _), (new, mean) = sample(n_rows, rng), sample(N_NEW, rng)
        formula = f"y ~ x1 + x2 + s({', '.join(axes)})"
        return Draw(formula, rows, named([1.2, 1.3]), new.assign(x1=0.0, x2=0.0), mean, new)

    return draw


def ripple(u):
    return 5 * np.sin(2 * np.pi * u) + 0.05 * np.sin(60 * np.pi * u)


HARD_SURFACES = {
    "ripple": hard_surface(ripple, 1),
    "ripple-2d": hard_surface(lambda u, v: ripple(u) + v**2, 2),
    "steep": hard_surface(lambda u, v: np.tanh(40 * (u - 0.5)) + v, 2),
    "peaked": hard_surface(lambda u: 1 / (u + 0.02), 1),
    "long-tailed": hard_surface(lambda u, v: np.sin(np.log(u)) + np.log(v) / 2, 2, True),
}
