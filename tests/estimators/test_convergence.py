"""Every iterative estimator warns once, at the user's line."""

import pytest
from sklearn.pipeline import make_pipeline

from plmx import GAM, BayesianPLM, ConvergenceWarning, ModalPLM, SubsampledGAM
from tests.tables import FORMULA, simulated


@pytest.mark.parametrize("estimator", [GAM, SubsampledGAM, ModalPLM, BayesianPLM])
@pytest.mark.parametrize("wrap", [lambda own: own, make_pipeline])
def test_one_warning_says_it_once(estimator, wrap):
    model = estimator(FORMULA, max_iter=1)
    if estimator is SubsampledGAM:
        model.set_params(n_rows=200)
    with pytest.warns(ConvergenceWarning) as caught:
        wrap(model).fit(simulated())
    (warning,) = caught
    assert warning.filename == __file__
    for text in (str(warning.message), str(model.summary())):
        assert text.count("did not converge, with max_iter=1") == text.count("not converge") == 1
    assert "Converged  no" in str(model.summary())


def test_a_stream_warns_where_a_result_is_asked_for():
    model = GAM(FORMULA, max_iter=1).partial_fit(simulated())
    with pytest.warns(ConvergenceWarning) as caught:
        model.coef_table()
    assert [own.filename for own in caught] == [__file__]
