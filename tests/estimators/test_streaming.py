"""What fit, partial_fit and merge promise."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import NotFittedError, OnlinePLM, PlmxError, TooFewRowsError
from plmx.summaries.cells import Cells
from tests.tables import FORMULA, assert_same_table, blocks, simulated, streamed

methods = pytest.mark.parametrize("method", ["pooled", "exact", "blockwise"])


def test_late_levels_give_the_one_shot_fit(cps):
    formula = "log(wage) ~ education + region*smsa + s(experience)"
    model = streamed(OnlinePLM(formula), cps, 1000)
    assert cps.region[:1000].nunique() == 1
    assert "region[south]:smsa[yes]" in model.coef_table().index
    assert_same_table(model, OnlinePLM(formula).fit(cps), 1e-8)


@methods
@pytest.mark.parametrize("n_rows", [10, 25_000])
def test_a_bad_block_leaves_the_model_as_it_was(method, n_rows):
    model = OnlinePLM("y ~ x1 + g + s(z)", method=method, bandwidth=0.1).partial_fit(simulated())
    before = pickle.dumps(model)
    bad = simulated(n_rows, 1).assign(g="late")
    bad.loc[n_rows - 1, "x1"] = np.inf
    with pytest.raises(PlmxError, match=f"'x1' is inf in row {400 + n_rows - 1}"):
        model.partial_fit(bad)
    with pytest.raises(PlmxError, match="'x1' is inf"):
        model.fit(bad)
    assert pickle.dumps(model) == before
    assert model.partial_fit(simulated(100, 2)).n_obs_ == 500


def test_an_interrupt_leaves_the_model_as_it_was(monkeypatch):
    model = OnlinePLM(FORMULA).fit(simulated())
    before = pickle.dumps(model)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Cells, "merge", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(simulated(600_000))
    assert pickle.dumps(model) == before


@methods
@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
def test_empty_tiny_and_all_missing_blocks_are_accepted(method, cov_type):
    frame = simulated()
    arguments = {"formula": "y ~ x1 + g + s(z)", "method": method, "cov_type": cov_type}
    model = OnlinePLM(**arguments)
    for block in (frame[:0], frame[:5].assign(g=np.nan, x1=None), frame[:1], frame[1:3]):
        with pytest.raises(TooFewRowsError):
            model.partial_fit(block).coef_table()
        with pytest.raises(TooFewRowsError):
            OnlinePLM(**arguments).fit(block).coef_table()
    assert (model.partial_fit(frame[3:]).n_obs_, model.n_dropped_) == (400, 5)
    assert_allclose(model.coef_[0], 2, atol=0.15)


@methods
@pytest.mark.parametrize("size", [10, 5000])
def test_a_reader_may_reuse_its_buffer(method, size):
    frame = simulated(4 * size + 60)[["y", "x1", "x2", "z", "w"]]
    arguments = {"method": method, "bandwidth": 0.05, "weights": "w"}
    buffer, model = np.empty((5, size)), OnlinePLM(FORMULA, **arguments)
    for block in blocks(frame, size):
        buffer[:, : len(block)] = block.T
        model.partial_fit(dict(zip(frame, buffer[:, : len(block)], strict=True)))
        assert (buffer[:, : len(block)] == block.T).all(axis=None)
    buffer[:] = np.nan
    assert_same_table(model, OnlinePLM(FORMULA, **arguments).fit(blocks(frame, size)))


@methods
def test_asking_and_pickling_do_not_disturb_a_stream(method):
    arguments = {"method": method, "bandwidth": 0.1, "cov_type": "hc1"}
    frame, model = simulated(6000), OnlinePLM(FORMULA, **arguments)
    for block in blocks(frame, 1000):
        model.partial_fit(block).summary()
        model = pickle.loads(pickle.dumps(model))
    assert_same_table(model, streamed(OnlinePLM(FORMULA, **arguments), frame, 1000), 1e-12)


@pytest.mark.parametrize("method", ["pooled", "exact"])
def test_merge_leaves_the_other_model_unchanged(method):
    frame = simulated()
    first, second = (OnlinePLM(FORMULA, method=method).fit(own) for own in blocks(frame, 200))
    before = pickle.dumps(second)
    assert first.merge(second).merge(OnlinePLM(FORMULA)) is first
    assert_same_table(first, OnlinePLM(FORMULA, method=method).fit(frame))
    first.partial_fit(frame)
    assert pickle.dumps(second) == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (OnlinePLM("y ~ x1 + s(z)"), "differ in their terms"),
        (OnlinePLM(FORMULA, degree=0, bandwidth=0.3), "bandwidth, degree differ"),
    ],
)
def test_unlike_models_do_not_merge(other, message):
    with pytest.raises(PlmxError, match=message):
        OnlinePLM(FORMULA).fit(simulated()).merge(other.fit(simulated()))


def test_arguments_cannot_change_in_mid_stream():
    model = OnlinePLM(FORMULA, bandwidth=np.array([0.2])).partial_fit(simulated())
    model.set_params(n_threads=1).partial_fit(simulated())
    with pytest.raises(PlmxError, match="bandwidth were changed"):
        model.set_params(bandwidth=0.3).partial_fit(simulated())
    assert model.fit(simulated()).n_obs_ == 400


def test_weights_may_be_a_column_or_an_array():
    frame = simulated()
    model = OnlinePLM(FORMULA).partial_fit(frame[:100])
    model.partial_fit(frame[100:], sample_weight=frame.w[100:])
    frame.loc[:99, "w"] = 1.0
    assert_same_table(model, OnlinePLM(FORMULA, weights="w").fit(frame))
    with pytest.raises(PlmxError, match="not both"):
        OnlinePLM(FORMULA, weights="w").fit(frame, sample_weight=frame.w)


def test_results_need_a_fit():
    with pytest.raises(NotFittedError):
        OnlinePLM(FORMULA).predict(simulated())
    assert not hasattr(OnlinePLM(FORMULA), "coef_")


def test_a_progress_bar_counts_rows(capsys):
    OnlinePLM(FORMULA, progress=True).fit(blocks(simulated(), 100))
    assert "rows" in capsys.readouterr().err
