"""Arguments, and use within scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plmx import OnlinePLM, PlmxError
from tests.tables import FORMULA, simulated


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bandwith": 1}, "Did you mean 'bandwidth'"),
        ({"method": "pool"}, "Did you mean 'pooled'"),
        ({"degree": 2}, "degree=2"),
        ({"cov_type": "HC1"}, "Did you mean 'hc1'"),
        ({"cov_type": "cluster"}, "needs cluster="),
        ({"cluster": "firm"}, 'needs cov_type="cluster"'),
        ({"missing": "omit"}, "'drop', 'raise'"),
        ({"n_threads": 0}, "n_threads"),
        ({"weights": np.ones(400)}, "sample_weight="),
        ({"smooth": ["z"]}, "not both"),
        ({"formula": None}, "requires y"),
        ({"formula": "y ~ x1"}, "one smooth"),
        ({"formula": "y ~ s(z) + s(u)"}, r"s\(z1, z2\)"),
        ({"formula": "y ~ s(z, k=5)"}, "no options"),
        ({"formula": "y ~ s(z, u, w)"}, 'method="exact"'),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(PlmxError, match=message):
        OnlinePLM(**{"formula": FORMULA} | arguments).fit(simulated())


def test_exact_refuses_too_many_rows():
    with pytest.raises(PlmxError, match="at most 200,000"):
        OnlinePLM(FORMULA, method="exact").fit(simulated(200_001))


def test_y_may_come_beside_a_formula():
    frame = simulated().assign(y=lambda own: np.exp(own.y))
    expected = OnlinePLM("log(y) ~ x1 + s(z)").fit(frame).coef_
    for formula in ("log(y) ~ x1 + s(z)", "~ x1 + s(z)", "other ~ x1 + s(z)"):
        assert_allclose(OnlinePLM(formula).fit(frame, np.log(frame.y)).coef_, expected)
    with pytest.raises(PlmxError, match="not clear which"):
        OnlinePLM("log(y) ~ x1 + s(z)").fit(frame, frame.y)


def test_scikit_learn_tools():
    frame = simulated()
    search = GridSearchCV(OnlinePLM(FORMULA), {"bandwidth": [0.01, 0.15, 5]}).fit(frame, frame.y)
    assert search.best_params_ == {"bandwidth": 0.15}
    assert clone(search.best_estimator_).get_params() == search.best_estimator_.get_params()
    assert "OnlinePLM" in search.best_estimator_._repr_html_()
    pipeline = make_pipeline(StandardScaler(), OnlinePLM(smooth=[0]))
    assert cross_val_score(pipeline, frame[["z", "x1", "x2"]], frame.y).min() > 0.85
