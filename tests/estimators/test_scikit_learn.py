"""The estimators keep scikit-learn's conventions, and work in its tools."""

from functools import partial
from itertools import filterfalse

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, PlmxError, SubsampledGAM
from tests.saving.models import rows

ESTIMATORS = [OnlinePLM, IncrementalOLS, GAM, ModalPLM, SubsampledGAM, BayesianPLM]


_LATER = "fit accepts too few rows, since more may follow. The first result raises the error."
_PASSES = "It needs several passes, so partial_fit raises an error that says so."
# SubsampledGAM passes these, because it is left with fewer than n_rows.
_NO_ROWS = {
    "check_estimators_empty_data_messages": _LATER,
    "check_supervised_y_no_nan": "A row whose response is missing is dropped and counted.",
}
_ALL = {
    "check_all_zero_sample_weights_error": _LATER,
    "check_sample_weight_equivalence_on_dense_data": "It has more columns than rows.",
    "check_supervised_y_2d": "A y of one column is read as it is, with no warning.",
}
_NO_STREAM = dict.fromkeys(
    [
        "check_fit_score_takes_y",
        "check_n_features_in_after_fitting",
        "check_estimators_partial_fit_n_features",
    ],
    _PASSES,
)
_NO_COUNT = {"check_non_transformer_estimators_n_iter": "It has no one count of iterations."}
_OWN = {
    OnlinePLM: _NO_ROWS,
    IncrementalOLS: _NO_ROWS,
    GAM: _NO_ROWS | _NO_COUNT,
    ModalPLM: _NO_ROWS | _NO_STREAM,
    SubsampledGAM: _NO_STREAM | _NO_COUNT,
    BayesianPLM: _NO_ROWS | _NO_COUNT,
}


@pytest.mark.filterwarnings("ignore::plmx.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_own_checks(estimator):
    if estimator is SubsampledGAM:
        # No n_rows suits every table, since they have from 10 rows to 10 columns. So each check is
        # judged at the least size that is not refused as too few for its columns.
        runs = zip(*(_results(estimator(n_rows=n, smooth=[])) for n in (10, 30, 50)), strict=True)
        results = [next(filterfalse(_is_too_few, own), own[0]) for own in runs]
    else:
        results = _results(estimator())
    failed = {own["check_name"] for own in results if own["status"] == "failed"}
    # An older scikit-learn has fewer checks.
    expected = _ALL | _OWN.get(estimator, {})
    assert failed == {name for name in expected if hasattr(estimator_checks, name)}


def _results(model):
    results = estimator_checks.check_estimator(model, on_fail=None, on_skip=None)
    assert len(results) > 50
    return results


def _is_too_few(result):
    return "rows are fewer than the model's" in str(result["exception"])


FRAME = rows(240).assign(wage=lambda frame: np.exp(frame.y))
SMALL = {SubsampledGAM: partial(SubsampledGAM, n_rows=110)}
GRIDS = {
    OnlinePLM: {"bandwidth": [0.2, 50.0]},
    IncrementalOLS: {"ridge": [0.0, 1e4]},
    GAM: {"sp": [None, [1e9]]},
    ModalPLM: {"bandwidth": ["efficient", 0.02]},
    SubsampledGAM: {"sp": [None, [1e9]]},
    BayesianPLM: {"signal_ratio": [None, 1e-9]},
}


def _by_hand(model, X, y, observed):
    folds = KFold(3).split(X)
    fits = [(clone(model).fit(X.iloc[a], None if y is None else y.iloc[a]), b) for a, b in folds]
    return [r2_score(observed.iloc[b], own.predict(X.iloc[b])) for own, b in fits]


@pytest.mark.filterwarnings("ignore::plmx.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("left", [None, "", "y", "log(wage)"])
def test_pipelines_cross_validation_and_grid_search(estimator, left):
    linear, name = estimator is IncrementalOLS, estimator.__name__.lower()
    grid = {f"{name}__{argument}": own for argument, own in GRIDS[estimator].items()}
    estimator = SMALL.get(estimator, estimator)
    if left is None:
        model = estimator() if linear else estimator(smooth=[2])
        X, y, scaler = FRAME[["x1", "x2", "z"]], FRAME.y, StandardScaler()
    else:
        model = estimator(f"{left} ~ x1 + x2 + g + {'z' if linear else 's(z)'}")
        X, y = FRAME, None if left else FRAME.y
        scaler = make_column_transformer(
            (StandardScaler(), ["x1", "z"]),
            remainder="passthrough",
            verbose_feature_names_out=False,
        ).set_output(transform="pandas")
    scores = cross_val_score(model, X, y, cv=3, error_score="raise")
    np.testing.assert_allclose(scores, _by_hand(model, X, y, FRAME.y))
    assert scores.min() > 0.8
    search = GridSearchCV(make_pipeline(scaler, model), grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_index_ == 0
    assert r2_score(FRAME.y, search.predict(X)) == pytest.approx(search.score(X, y))


def test_a_computed_response_is_scored_on_its_own_scale():
    model = IncrementalOLS("log(wage) ~ x1 + x2")
    logs = np.log(FRAME.wage)
    scores = cross_val_score(model, FRAME, logs, cv=3, scoring="r2", error_score="raise")
    np.testing.assert_allclose(scores, cross_val_score(model, FRAME, cv=3))
    model.fit(FRAME)
    assert model.score(FRAME[["x1", "x2"]], logs) == pytest.approx(model.r_squared_)
    with pytest.raises(PlmxError, match="not clear which is meant"):
        model.score(FRAME, FRAME.wage)


@pytest.mark.parametrize("estimator", [GAM, SMALL[SubsampledGAM]])
def test_a_labelled_response_is_scored_as_zeros_and_ones(estimator):
    won = (FRAME.won == "yes").astype(float)
    model = estimator("won ~ x1 + s(z, k=4)", family="binomial")
    expected = cross_val_score(model, FRAME.assign(won=won), cv=3, error_score="raise")
    for X, y in [(FRAME, None), (FRAME[["x1", "z"]], FRAME.won)]:
        np.testing.assert_allclose(
            cross_val_score(model, X, y, cv=3, error_score="raise"), expected
        )
    assert model.fit(FRAME).score(FRAME) == pytest.approx(r2_score(won, model.predict(FRAME)))
    assert model.score(FRAME, won) == pytest.approx(model.score(FRAME))
    with pytest.raises(PlmxError, match="maybe"):
        model.score(FRAME.assign(won="maybe"))


def test_score_leaves_out_incomplete_rows_and_takes_weights():
    model, rest = IncrementalOLS("y ~ x1").fit(FRAME), FRAME[20:]
    holed = FRAME.assign(x1=FRAME.x1[10:], y=FRAME.y.drop(range(10, 20)))
    expected = r2_score(rest.y, model.predict(rest), sample_weight=rest.w)
    for y in (None, holed.y):
        assert model.score(holed, y, FRAME.w) == pytest.approx(expected)
    with pytest.raises(PlmxError, match="each of the 240 rows"):
        model.score(FRAME, rest.y)
