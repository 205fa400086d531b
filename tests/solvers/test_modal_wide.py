"""The short cuts for wide modal fits, against the plain way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from plmx import ModalPLM
from plmx.passes.local import HeldRows
from plmx.solvers.modal.apart import Apart
from plmx.solvers.modal.factored import Factored

SMOOTHS = "y ~ " + " + ".join(f"s(z{j})" for j in range(6))


def additive(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((n_rows, 6))).add_prefix("z")
    frame["f"] = np.sin(14 * frame.z0) + np.sin(6 * frame.z1) + frame.z2**2 + frame.z3
    frame["g"] = pd.Categorical(rng.permutation(n_rows) % 120)
    return frame.assign(y=frame.f + 0.3 * rng.standard_t(3, n_rows), w=rng.uniform(1, 2, n_rows))


def test_eliminating_the_levels_first_gives_the_same_algebra():
    rng = np.random.default_rng(0)
    design = np.c_[rng.random((90, 2)), np.eye(9)[np.arange(90) % 9], rng.random((90, 3))]
    matrix, vector = design.T @ design, rng.random(14)
    matrix[4, 4] = -1.0
    factored, kept = Factored.of(matrix, slice(2, 11)), np.delete(np.arange(14), 4)
    assert (factored.is_whole, factored.kept.tolist()) == (False, kept.tolist())
    inverse = np.zeros((14, 14))
    inverse[np.ix_(kept, kept)] = np.linalg.inv(matrix[np.ix_(kept, kept)])
    assert_allclose(factored.inverse(), inverse, atol=1e-12)
    assert_allclose(factored.solve(vector), inverse @ vector, atol=1e-12)
    assert_allclose(factored.whitener() @ matrix @ factored.whitener().T, np.eye(13), atol=1e-12)


@pytest.mark.parametrize("linear", ["z2 + g", "0 + g + z2 + I(2 * z2)", "g:z2 + z3"])
def test_a_wide_factor_is_fitted_as_by_dense_algebra(linear, monkeypatch):
    frame, model = additive(3000, 0), ModalPLM(f"y ~ {linear} + s(z0, k=12)", weights="w")
    assert model.fit(frame)._modal.solution.peak.point.run.stop > 100
    quick = model.predict_interval(frame)
    monkeypatch.setattr("plmx.solvers.modal.factored._LEAST_RUN", 5000)
    assert_allclose(quick, model.fit(frame).predict_interval(frame), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "n_rows", "arguments"),
    [
        (SMOOTHS, 1500, {}),
        (SMOOTHS, 10_000, {"weights": "w"}),
        (SMOOTHS, 1500, {"cov_type": "cluster", "cluster": "g"}),
        ("y ~ g + z3 + offset(z2^2) + s(z0) + s(z1)", 2500, {}),
    ],
)
def test_smooths_sized_apart_fit_as_well_as_those_sized_together(
    formula, n_rows, arguments, monkeypatch
):
    frame = additive(n_rows, 1)
    apart = ModalPLM(formula, **arguments).fit(frame)
    monkeypatch.setattr("plmx.solvers.modal.apart._MOST_INFLATION", 0)
    together = ModalPLM(formula, **arguments).fit(frame)
    errors = [np.std(own.predict(frame) - frame.f) for own in (apart, together)]
    assert errors[0] < 1.05 * errors[1]


def test_smooths_that_could_stand_in_for_each_other_are_sized_together(monkeypatch):
    frame, found, of = additive(1500, 2), [], Apart.of
    frame["z5"] = frame.z1 + 0.02 * frame.z5
    monkeypatch.setattr(Apart, "of", lambda *given: found.append(of(*given)) or found[-1])
    ModalPLM(SMOOTHS).fit(frame)
    assert {tuple(own.parts) for own in found} == {(0, 2, 3, 4)}


def test_passes_over_all_the_rows_do_not_grow_with_the_smooths(monkeypatch):
    sizes, reduce = [], HeldRows.reduce
    monkeypatch.setattr(
        HeldRows, "reduce", lambda own, job: sizes.append(own.block.n_rows) or reduce(own, job)
    )
    ModalPLM(SMOOTHS).fit(additive(20_000, 3))
    assert 0 < sizes.count(20_000) < 30
