"""OnlinePLM against np's npplreg and npregbw, and KernSmooth's dpill."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import OnlinePLM
from plmx.datasets import plm_case

# The exact method does np's sums, so only rounding and the kernel's cut-off at 1e-12 remain.
# The pooled method replaces the rows of a cell by four nodes an axis.
TOLERANCE = {"exact": 1e-8, "pooled": 1e-4}
REGTYPE = {0: "lc", 1: "ll"}
NPPLREG = """
bw <- npplregbw(xdat = x, ydat = y, zdat = z, bws = H, regtype = regtype, bandwidth.compute = FALSE)
fit <- npplreg(bws = bw, txdat = x, tydat = y, tzdat = z)
new <- npplreg(bws = bw, txdat = x, tydat = y, tzdat = z, exdat = new_x, ezdat = new_z)
list(coef = coef(fit), se = fit$xcoeferr, fitted = c(fitted(fit)), new = c(fitted(new)))
"""


@pytest.fixture(scope="module")
def wage1(r):
    frame = r('data("wage1", package = "np", envir = environment()); wage1')
    return frame.assign(
        male=1.0 * (frame.female == "Male"), single=1.0 * (frame.married != "Married")
    )


def compare(r, model, frame, response, linear, axes, bandwidths):
    """`linear` are np's columns for the model's linear terms: it takes no factors."""
    model.fit(frame)
    new = frame[:60].copy()
    new[axes] = 0.9 * new[axes] + 0.1 * frame[axes].mean()
    expected = r(
        NPPLREG,
        x=frame[linear].astype(float),
        y=frame[response],
        z=frame[axes].astype(float),
        H=np.broadcast_to(bandwidths, (1 + len(linear), len(axes))),
        regtype=REGTYPE[model.degree],
        new_x=new[linear].astype(float),
        new_z=new[axes].astype(float),
    )
    tolerance = {"rtol": 0, "atol": TOLERANCE[model.method]}
    assert_allclose(model.coef_, expected["coef"], **tolerance)
    assert_allclose(model.coef_table().se[1:], expected["se"], **tolerance)
    assert_allclose(model.predict(frame), expected["fitted"], **tolerance)
    assert_allclose(model.predict(new), expected["new"], **tolerance)


@pytest.mark.parametrize("method", TOLERANCE)
@pytest.mark.parametrize("degree", REGTYPE)
class TestNpplreg:
    def test_wage1(self, r, wage1, method, degree):
        formula = "lwage ~ female + married + educ + tenure | exper"
        model = OnlinePLM(formula, method=method, degree=degree, bandwidth=3)
        compare(r, model, wage1, "lwage", ["male", "single", "educ", "tenure"], ["exper"], 3.0)

    def test_a_bandwidth_for_each_column(self, r, wage1, method, degree):
        bandwidth = {"lwage": 2.05, "female": 4.2, "educ": 1.35, "tenure": 7.0}
        formula = "lwage ~ female + educ + tenure | exper"
        model = OnlinePLM(formula, method=method, degree=degree, bandwidth=bandwidth)
        matrix = np.array([[own] for own in bandwidth.values()])
        compare(r, model, wage1, "lwage", ["male", "educ", "tenure"], ["exper"], matrix)

    @pytest.mark.parametrize(("number", "h"), [(1, [0.3]), (2, [0.08]), (3, [0.5, 0.6])])
    def test_published_designs(self, r, method, degree, number, h):
        case = plm_case(number)
        model = OnlinePLM(case.formula, method=method, degree=degree, bandwidth=h)
        compare(r, model, case.sample(800, 0), "y", ["x1", "x2", "x3"], case.smooth_columns, h)


@pytest.mark.parametrize("method", TOLERANCE)
@pytest.mark.parametrize("degree", REGTYPE)
@pytest.mark.parametrize("number", [1, 2, 3])
def test_the_cv_objective_is_np_s(r, method, degree, number):
    case = plm_case(number)
    frame = case.sample(400, 1)
    frame["y"] -= frame[["x1", "x2", "x3"]] @ case.beta
    if degree == 1:
        # Leaving out a row in the far tail leaves a singular local line, for which np has a ridge.
        frame = frame[(frame[case.smooth_columns].abs() < 2).all(axis=1)]
    expected = r(
        "bw <- npregbw(xdat = z, ydat = y, regtype = regtype, nmulti = 1)\n"
        "list(h = bw$bw, value = bw$fval)",
        z=frame[case.smooth_columns],
        y=frame.y,
        regtype=REGTYPE[degree],
    )
    formula = f"y ~ s({', '.join(case.smooth_columns)})"
    model = OnlinePLM(formula, method=method, degree=degree, bandwidth="cv").fit(frame)
    (value,) = expected["value"]
    assert model.bandwidth_criterion(expected["h"]) == pytest.approx(value, rel=TOLERANCE[method])
    if number == 2:
        # No row is isolated, so both minimise the same thing. It is flat near its minimum.
        assert model.bandwidth_criterion(model.bandwidth_) < value * 1.001


@pytest.mark.parametrize("degree", REGTYPE)
def test_derivatives_are_np_s_gradients(r, wage1, degree):
    expected = r(
        "bw <- npregbw(xdat = z, ydat = y, bws = 4, regtype = regtype, bandwidth.compute = FALSE)\n"
        "gradients(npreg(bw, txdat = z, tydat = y, gradients = TRUE))[, 1]",
        z=wage1.exper,
        y=wage1.lwage,
        regtype=REGTYPE[degree],
    )
    model = OnlinePLM("lwage ~ s(exper)", method="exact", degree=degree, bandwidth=4).fit(wage1)
    slope = model.partial_effect("s(exper)", wage1, derivative=1).estimate
    assert_allclose(slope, expected, atol=TOLERANCE["exact"])


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("n_rows", [300, 5000, 200_000])
@pytest.mark.parametrize("seed", range(3))
def test_the_plug_in_is_dpill_s(r, number, n_rows, seed):
    case = plm_case(number)
    frame = case.sample(n_rows, seed)
    model = OnlinePLM(case.formula, bandwidth="plugin").fit(frame)
    partial_residual = frame.y - frame[["x1", "x2", "x3"]] @ model.coef_
    # dpill bins the rows on 401 points and cuts its kernel off at four bandwidths.
    assert_allclose(model.bandwidth_, r("dpill(z, y)", z=frame.z, y=partial_residual), rtol=0.05)


def test_the_plug_in_is_dpill_s_on_wage1(r, wage1):
    model = OnlinePLM("lwage ~ s(exper)", bandwidth="plugin").fit(wage1)
    assert_allclose(model.bandwidth_, r("dpill(z, y)", z=wage1.exper, y=wage1.lwage), rtol=0.05)
