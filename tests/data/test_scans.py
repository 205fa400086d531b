"""Queries and streams, which are read once and a batch at a time."""

import sys
import tempfile
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

from plmx import GAM, IncrementalOLS, OnlinePLM, PlmxError, SubsampledGAM, select_rows
from plmx.data import scans
from plmx.data.sources import one_table
from tests.tables import assert_same_table, blocks, simulated

# A name that each library might take for a pattern, a path or the end of a quotation.
ODD = '^a.b "c"*$'
QUERIES = {
    "polars": pl.scan_parquet,
    "dataset": pyarrow.dataset.dataset,
    "duckdb": lambda path: duckdb.connect().read_parquet(str(path)),
    "stream": lambda path: pyarrow.dataset.dataset(path).scanner(batch_size=700).to_reader(),
}


@pytest.fixture(scope="module")
def frame():
    frame = simulated(5000).rename(columns={"x2": ODD})
    frame.loc[[3, 4000], "x1"] = np.nan
    return frame.assign(count=np.floor(np.exp(frame.y / 4)))


@pytest.fixture(params=QUERIES)
def query(request, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_BATCH_VALUES", 8000)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=900)
    return lambda: QUERIES[request.param](tmp_path / "rows.parquet")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize(
    "model",
    [
        lambda: IncrementalOLS(f"y ~ x1 + g + `{ODD}`", weights="w", cov_type="hc3"),
        lambda: OnlinePLM("y ~ x1 + g + s(z)", bandwidth=0.2),
        lambda: GAM("y ~ x1 + g + s(z)"),
        lambda: GAM("count ~ x1 + s(z)", family="poisson", cov_type="cluster", cluster="firm"),
    ],
)
def test_a_query_gives_the_tables_fit(frame, query, model):
    found, expected = model().fit(query()), model().fit(frame)
    assert_same_table(found, expected, 1e-8)
    assert found.n_dropped_ == 2
    np.testing.assert_allclose(found.predict(query()), expected.predict(frame), atol=1e-8)
    parts = list(found.predict_blocks(query()))
    assert len(parts) > 1
    np.testing.assert_allclose(np.concatenate(parts), expected.predict(frame), atol=1e-8)


def test_rows_are_chosen_from_a_query_as_from_its_table(frame, query):
    for formula in ("y ~ x1 + s(z)", "~ g + s(z)"):
        found, expected = (select_rows(formula, own, 100) for own in (query(), frame))
        np.testing.assert_array_equal(found, expected)
    model = SubsampledGAM("y ~ x1 + s(z)", n_rows=100)
    np.testing.assert_array_equal(model.fit(query()).rows_, model.fit(frame).rows_)


def test_an_unknown_column_is_named(query):
    with pytest.raises(PlmxError, match="Did you mean 'x1'"):
        IncrementalOLS("y ~ x11").fit(query())


def test_unused_columns_are_not_computed(frame):
    lazy = pl.from_pandas(frame).lazy().with_columns(bad=pl.col("g").cast(pl.Int64))
    connection = duckdb.connect()
    relation = connection.from_df(frame[["y", "z", "g"]]).project("*, g::INTEGER AS bad")
    for data in (lazy, relation):
        assert IncrementalOLS("y ~ z").fit(data).n_obs_ == len(frame)


def test_a_query_keeps_the_order_of_categories(frame):
    own = frame.assign(g=pd.Categorical(frame.g, ["c", "a", "b"]))
    for data in (pyarrow.dataset.dataset(pa.table(own)), duckdb.connect().from_df(own)):
        assert_same_table(IncrementalOLS("y ~ g").fit(data), IncrementalOLS("y ~ g").fit(own))


def test_text_that_is_read_as_a_dictionary_has_its_sorted_baseline(frame, tmp_path):
    frame.sort_values("g", ascending=False).to_parquet(tmp_path / "rows.parquet")
    coded = pyarrow.dataset.ParquetFileFormat(dictionary_columns=["g"])
    model = IncrementalOLS("y ~ g").fit(pyarrow.dataset.dataset(tmp_path, format=coded))
    assert_same_table(model, IncrementalOLS("y ~ g").fit(frame))


def test_predictions_may_be_written_back_to_the_connection(frame, scratch, monkeypatch):
    monkeypatch.setattr(scans, "_BATCH_VALUES", 2000)
    model, connection = IncrementalOLS("y ~ z + g").fit(frame), duckdb.connect()
    connection.execute("CREATE TABLE sizes (n INTEGER)")
    relation = connection.sql("SELECT range / 1e5 AS z, 'a' AS g FROM range(100000)")
    for own in model.predict_blocks(relation):
        connection.execute("INSERT INTO sizes VALUES (?)", [len(own)])
    assert connection.sql("SELECT sum(n), count(*) > 1 FROM sizes").fetchall() == [(100_000, True)]
    next(model.predict_blocks(relation))
    assert not list(scratch.iterdir())


def test_score_reads_every_table_of_an_iterator(frame):
    model = IncrementalOLS("log(w) ~ x1").fit(frame)
    found = model.score(iter(blocks(frame[["x1"]], 1000)), np.log(frame.w))
    assert found == pytest.approx(model.score(frame))


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, PlmxError])
def test_the_copy_on_disk_is_always_removed(frame, scratch, ending):
    def tables():
        yield from blocks(frame, 1000)
        assert len(list(scratch.iterdir())) == 1
        if ending is KeyboardInterrupt:
            raise KeyboardInterrupt
        if ending is PlmxError:
            yield frame.assign(count=-1)

    model = GAM("count ~ s(z)", family="poisson")
    if ending is None:
        assert model.fit(tables()).n_obs_ == 5000
    else:
        with pytest.raises(ending, match="row 5000" if ending is PlmxError else None):
            model.fit(tables())
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
def test_a_reader_may_reuse_its_memory_and_stays_on_its_thread(cov_type, monkeypatch):
    monkeypatch.setattr("plmx.estimators.stream._SLOW_READ", 0.0)
    whole, thread = simulated(200_000)[["y", "z"]], threading.get_ident()

    def tables():
        buffer = np.empty((40_000, 2))
        for block in blocks(whole, 40_000):
            assert threading.get_ident() == thread
            buffer[:] = block
            yield {"y": buffer[:, 0], "z": buffer[:, 1]}

    model = IncrementalOLS("y ~ z", cov_type=cov_type, n_threads=2).fit(tables())
    assert_same_table(model, IncrementalOLS("y ~ z", cov_type=cov_type).fit(whole))


@pytest.mark.parametrize("library", [pa, pl])
def test_a_frame_in_long_pieces_is_cut_between_them(library):
    frame = simulated(300_000)[["y", "z", "g"]]
    frame.loc[250_000, "g"] = None
    pieces = [pa.table(frame)[:0]]
    pieces += [pa.table(own) for own in blocks(frame, 100_000)]
    table = pa.concat_tables(pieces)
    table = table if library is pa else pl.from_arrow(table, rechunk=False)
    chunks = [(start, own.n_rows) for start, own in one_table(table).chunks(1 << 18)]
    assert [own for own in chunks if own[1]] == [(j * 100_000, 100_000) for j in range(3)]
    assert_same_table(*(IncrementalOLS("y ~ z + g").fit(own) for own in (table, frame)))


def test_an_arrow_dictionary_may_repeat_a_label_or_hold_a_null():
    labels = pa.DictionaryArray.from_arrays([0, 1, 2, 3, None, 1], ["a", "b", "a", None])
    model = IncrementalOLS("y ~ g").fit(pa.table({"y": [1.0, 5, 3, 9, 9, 7], "g": labels}))
    assert (model.intercept_, *model.coef_, model.n_dropped_) == pytest.approx((2, 4, 2))


def test_a_missing_or_old_library_names_its_install_command(monkeypatch):
    relation = duckdb.connect().sql("select 1 as y")
    stream = pa.table({"y": [1]}).to_reader()
    monkeypatch.delattr(pl.LazyFrame, "collect_batches")
    with pytest.raises(ImportError, match='pip install "polars>='):
        scans.as_scan(pl.LazyFrame({"y": [1]}))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for read, data in [(scans.as_scan, relation), (scans.arrow_stream, stream)]:
        with pytest.raises(ImportError, match="pip install pyarrow"):
            read(data)
