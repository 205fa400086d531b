"""Dask frames, on the local scheduler and on two worker processes."""

import os
import signal
from contextlib import nullcontext
from itertools import pairwise

import dask
import dask.array
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from plmx import (
    GAM,
    BayesianPLM,
    IncrementalOLS,
    ModalPLM,
    OnlinePLM,
    PlmxError,
    SubsampledGAM,
    select_rows,
)
from plmx.design.blocks import Block
from plmx.passes import spread
from plmx.solvers import shortlist
from tests.tables import assert_same_table, simulated

# More than any model holds as its sample.
N_ROWS = 120_000
FORMULA = "y ~ x1 + g + s(z)"
MODELS = {
    "ols": IncrementalOLS("y ~ x1 * g", weights="w"),
    "forgetting": IncrementalOLS("y ~ x1 + g", half_life=30_000, cov_type="hc3"),
    "clustered": IncrementalOLS("y ~ x1 + g", cov_type="cluster", cluster="firm"),
    "kernel": OnlinePLM(FORMULA, cov_type="hc1"),
    "gam": GAM(FORMULA),
    "poisson": GAM("count ~ x1 + g + s(z)", family="poisson", cov_type="cluster", cluster="firm"),
    "modal": ModalPLM(FORMULA),
    "bayesian": BayesianPLM(FORMULA),
    "orthogonal": SubsampledGAM(FORMULA, n_rows=300),
    "matched": SubsampledGAM(FORMULA, n_rows=300, method="matched"),
}


@pytest.fixture(scope="module")
def frame():
    """The baseline level comes late, in one partition alone, and some rows are missing."""
    frame = simulated(N_ROWS)
    frame.loc[N_ROWS - 300 :, "g"] = "A"
    frame.loc[[5, 70_000], "x1"] = np.nan
    frame.loc[100:199, "y"] = np.nan
    return frame.assign(count=np.floor(np.exp(frame.y / 4)))


def partitioned(frame):
    """With partitions that are empty, all missing and of one row."""
    cuts = [0, 0, 100, 200, 201, *np.linspace(300, len(frame), 6).astype(int), len(frame)]
    pieces = [frame.iloc[start:stop] for start, stop in pairwise(cuts)]
    return dd.from_map(lambda own: own, pieces, meta=frame.iloc[:0])


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


@pytest.fixture(scope="module")
def held(cluster, frame):
    return cluster.persist(partitioned(frame))


def fitted(name, data):
    return type(MODELS[name])(**MODELS[name].get_params()).fit(data)


@pytest.mark.parametrize("name", MODELS)
def test_a_cluster_gives_the_local_fit(client, held, frame, name):
    found, expected = fitted(name, held), fitted(name, frame)
    assert_same_table(found, expected, 1e-8)
    assert (found.n_obs_, found.n_dropped_) == (expected.n_obs_, expected.n_dropped_)
    lazy = found.predict_interval(held.partitions[:6])
    assert dask.is_dask_collection(lazy)
    lazy = lazy.compute()
    pd.testing.assert_frame_equal(lazy, expected.predict_interval(frame[: len(lazy)]), atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        OnlinePLM(FORMULA, method="exact"),
        BayesianPLM(FORMULA, method="gp"),
        GAM("y ~ x1 + s(z, by=g) + s(firm, bs='re')"),
    ],
)
def test_the_local_scheduler_gives_the_local_fit(model):
    frame = simulated(500).astype({"firm": "category"})
    expected = type(model)(**model.get_params()).fit(frame)
    assert_same_table(model.fit(partitioned(frame)), expected, 1e-8)


def test_blockwise_smooths_each_partition_alone():
    frame, model = simulated(1205), OnlinePLM(FORMULA, method="blockwise", bandwidth=0.2)
    pieces = [frame[:600], frame[600:1200], frame[1200:]]
    expected = model.fit(pieces).coef_
    found = model.fit(dd.from_map(lambda own: own, pieces, meta=frame[:0]))
    np.testing.assert_allclose(found.coef_, expected, rtol=1e-8)


def test_a_worker_may_be_killed_mid_fit(client, frame, tmp_path):
    def dying(piece):
        """Kills its worker once, on the third reading of the last rows."""
        if len(piece) and piece.index[-1] == N_ROWS - 1:
            (tmp_path / str(count := len(list(tmp_path.iterdir())))).touch()
            if count == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return piece

    before = set(client.run(os.getpid).values())
    found = fitted("poisson", partitioned(frame).map_partitions(dying, meta=frame[:0]))
    assert_same_table(found, fitted("poisson", frame), 1e-8)
    client.wait_for_workers(2, timeout=60)
    assert set(client.run(os.getpid).values()) != before


@pytest.mark.parametrize("name", [own for own in MODELS if own not in ("clustered", "poisson")])
def test_no_more_than_a_sample_leaves_the_partitions(frame, name, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_ROWS", 20_000)
    run, sent = spread._run, []

    def watched(*arguments):
        part = run(*arguments)
        blocks = getattr(part.summary, "drawn", [getattr(part.summary, "block", None)])
        sent.extend(own.n_rows for own in blocks if isinstance(own, Block))
        sent.append(0)
        return part

    monkeypatch.setattr(spread, "_run", watched)
    fitted(name, partitioned(frame))
    assert sent
    assert sum(sent) < N_ROWS / 2


def test_predictions_are_lazy_and_of_the_model_as_it_was():
    frame, calls = simulated(), []
    model = OnlinePLM(FORMULA).fit(frame)
    expected = model.predict(frame), model.residuals(frame)
    lazy = dd.from_pandas(frame, 3).map_partitions(lambda own: calls.append(1) or own, meta=frame)
    both = lazy.assign(mean=model.predict(lazy), residual=model.residuals(lazy))
    assert not calls
    model.partial_fit(simulated(seed=1))
    np.testing.assert_allclose(both.compute()[["mean", "residual"]].T, expected)
    np.testing.assert_allclose(np.concatenate([*model.predict_blocks(lazy)]), model.predict(frame))


def test_the_response_may_go_beside_a_frame_or_an_array():
    frame = simulated()[["x1", "z", "y", "w"]]
    X, y, w = frame[["x1", "z"]], frame.y, frame.w
    lazy, expected = dd.from_pandas(frame, 3), OnlinePLM().fit(X, y, w)
    assert_same_table(OnlinePLM().fit(lazy[["x1", "z"]], lazy.y, lazy.w), expected)
    arrays = [dask.array.from_array(own.to_numpy(), 150) for own in (X, y, w)]
    model = OnlinePLM().fit(*arrays)
    np.testing.assert_allclose(model.predict(arrays[0]).compute(), expected.predict(X))
    np.testing.assert_allclose(model.predict(X.to_numpy()), expected.predict(X))
    with pytest.raises(PlmxError, match="must be a Dask"):
        OnlinePLM().fit(arrays[0], y)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each file's index starts at 0, and Dask joins files when few of their columns are read."""
    folder = tmp_path_factory.mktemp("files")
    dd.from_pandas(simulated(600), 6).to_parquet(folder, write_index=False)
    return dd.read_parquet(folder)


def test_vectors_are_matched_by_position_however_they_are_cut(files):
    frame = simulated(600)
    X, y, w = (frame[own].to_numpy() for own in (["x1", "z"], "y", "w"))
    expected, cut = IncrementalOLS().fit(X, y, w), dask.array.from_array
    backwards = dd.from_pandas(frame.y.set_axis(frame.index[::-1]), 4, sort=False)
    for lazy in [
        (cut(X, 200), backwards, cut(w, ((0, 250, 0, 350),))),
        (cut(X, ((0, 599, 1, 0), 1)), cut(y[:, None], 70), files.w),
        (files[["x1", "z"]], cut(y, 100), files[["w"]]),
        (files[["x1", "z"]], dd.read_parquet(files.expr.path, columns=["y"]).y, files.w),
    ]:
        model = IncrementalOLS().fit(*lazy)
        np.testing.assert_allclose(model.coef_table(), expected.coef_table(), 1e-8)
        np.testing.assert_allclose(model.residuals(*lazy[:2]).compute(), expected.residuals(X, y))


def test_vectors_that_may_be_of_other_rows_are_refused(files):
    frame, model = simulated(600), IncrementalOLS("y ~ x1")
    some = files[files.z > 0.5]
    for X, y, problem in [
        (files, dd.from_pandas(frame.y, 3), "index of y"),
        (some.reset_index(drop=True), some.y, "index of y"),
        (dd.from_pandas(frame, 3), dd.from_pandas(frame.y[:500], 3), "600 rows, but y has 500"),
        (files, files[["y", "w"]], "one value a row"),
    ]:
        with pytest.raises(PlmxError, match=problem):
            model.fit(X, y)


def test_a_frame_may_come_from_categorize():
    frame = simulated().sort_values("g", ignore_index=True)
    lazy = dd.from_pandas(frame, 3).categorize(["g"])
    for formula in ("y ~ x1 + g", "y ~ x1"):
        assert_same_table(IncrementalOLS(formula).fit(lazy), IncrementalOLS(formula).fit(frame))


def test_unused_columns_are_not_read(tmp_path):
    frame, asked = simulated(), []

    def read(number, columns=None):
        asked.append(columns)
        return frame[columns or frame.columns]

    IncrementalOLS("y ~ z").fit(dd.from_map(read, [0, 1], meta=frame[:0]))
    assert [sorted(own) for own in asked] == [["y", "z"]] * 2


def test_errors_name_the_partition_and_leave_the_model(client):
    frame = simulated(300)
    model = IncrementalOLS("y ~ x1 + g").fit(frame)
    frame.loc[207, "x1"] = np.inf
    lazy = dd.from_pandas(frame, 3)
    for call in (model.fit, lambda own: model.predict(own).compute()):
        with pytest.raises(PlmxError, match="In partition 2: 'x1' is inf in row 7"):
            call(lazy)
    with pytest.raises(PlmxError, match="not a Dask collection"):
        model.partial_fit(lazy)
    with pytest.raises(PlmxError, match="Did you mean 'x1'"):
        IncrementalOLS("y ~ x11").fit(lazy)
    assert_same_table(model, IncrementalOLS("y ~ x1 + g").fit(simulated(300)))


def test_rows_that_change_between_passes_are_refused():
    frame, sizes = simulated(), iter(range(100, 400))
    lazy = dd.from_map(lambda _: frame[: next(sizes)], [0, 1], meta=frame[:0])
    with pytest.raises(PlmxError, match="persist"):
        IncrementalOLS("y ~ z", cov_type="hc3").fit(lazy)


@pytest.mark.parametrize("distributed", [False, True])
def test_the_bar_counts_every_partition(cluster, distributed, monkeypatch):
    counts = []
    monkeypatch.setattr("tqdm.auto.tqdm.update", lambda _, count: counts.append(count))
    with cluster.as_current() if distributed else nullcontext():
        IncrementalOLS("y ~ z", progress=True).fit(dd.from_pandas(simulated(), 4))
    assert counts == [100] * 4


@pytest.mark.parametrize("method", ["matched", "orthogonal", "uniform"])
def test_a_shortlist_keeps_rare_levels_and_labelled_rows(frame, method, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_ROWS", 5000)
    frame = frame.assign(flag=frame.index.isin([777, 90_001]) * 1.0)
    frame.loc[61_234, "g"] = "lone"
    formula, options = "y ~ x1 + flag + g + s(z)", {"method": method, "labelled": [9, 50_000]}
    rows = select_rows(formula, partitioned(frame), 200, **options)
    assert rows[:2].tolist() == [9, 50_000]
    assert 61_234 in rows
    assert frame.flag[rows].any()
    assert len(set(rows)) == 200
    blocks = iter([frame[:50_001], frame[50_001:]])
    np.testing.assert_array_equal(select_rows(formula, blocks, 200, **options), rows)


def test_rows_from_a_shortlist_match_the_fit_to_all(frame, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_ROWS", 10_000)
    model, full = fitted("matched", partitioned(frame)), fitted("gam", frame).coef_table()
    assert (np.abs(model.coef_table().estimate - full.estimate) < 0.5 * full.se).all()
    assert model.row_weights_.sum() == pytest.approx(N_ROWS - 102)


def test_a_shortlist_finds_the_few_rows_that_have_a_response(frame, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_ROWS", 5000)
    frame = frame.assign(y=frame.y.where(frame.index % 300 == 0))
    found, expected = (fitted("orthogonal", own) for own in (partitioned(frame), frame))
    np.testing.assert_array_equal(found.rows_, expected.rows_)
    assert found.n_dropped_ == expected.n_dropped_
