"""A file is written whole or not at all, and a bad one gives a clear error."""

import json
import os
import pickle
import stat
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plmx
from plmx import PlmxError
from plmx.saving import archive
from plmx.saving.document import Record
from plmx.saving.migrations import current_format
from tests.saving.edits import alternatives, opened, records, rewrite
from tests.saving.freeze import FORMATS
from tests.saving.models import MODELS, assert_same_results, continued, results, rows

FIXTURES = FORMATS / str(current_format())
NEW = rows(12, 5)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.plmx"


def test_a_kill_during_save_leaves_the_old_file_whole(tmp_path):
    path, model = tmp_path / "model.plmx", MODELS["gam"]()
    model.save(path)
    before = path.read_bytes()
    # The child stops with the document written and the arrays still to come.
    script = (
        "import sys, zipfile, plmx\n"
        "write = zipfile.ZipFile.writestr\n"
        "def stall(self, *arguments):\n"
        "    write(self, *arguments)\n"
        "    self.fp.flush()\n"
        "    print('writing', flush=True)\n"
        "    sys.stdin.read()\n"
        "zipfile.ZipFile.writestr = stall\n"
        "plmx.load(sys.argv[1]).save(sys.argv[2])\n"
    )
    command = [sys.executable, "-c", script, FIXTURES / "online_plm.plmx", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"writing"
        child.kill()
        child.wait()
    (partial,) = tmp_path.glob(".model.plmx.*.partial")
    assert partial.stat().st_size > 0
    assert path.read_bytes() == before
    assert_same_results(plmx.load(path), model, NEW)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_nothing_behind(error, tmp_path, monkeypatch):
    def fail(descriptor):
        raise error

    (path := tmp_path / "model.plmx").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(error):
        plmx.GAM().save(path)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


@posix
def test_permissions_and_links_are_kept(tmp_path):
    path, link = tmp_path / ("é" * 120), tmp_path / "link"
    umask = os.umask(0o027)
    try:
        plmx.GAM().save(str(path))
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o604)
    link.symlink_to(path)
    plmx.ModalPLM().save(link)
    assert (link.is_symlink(), stat.S_IMODE(path.stat().st_mode)) == (True, 0o604)
    assert type(plmx.load(path)) is plmx.ModalPLM
    os.mkfifo(tmp_path / "pipe")
    for other in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(PlmxError, match="something else"):
            plmx.GAM().save(other)


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        plmx.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        plmx.GAM().save(tmp_path / "absent" / "model.plmx")


def _zipped(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, data in members.items():
            file.writestr(name, data)


def _members(name):
    with zipfile.ZipFile(FIXTURES / f"{name}.plmx") as file:
        return {own: file.read(own) for own in file.namelist()}


def test_foreign_files(path):
    for write in (
        lambda: path.write_bytes(pickle.dumps(plmx.GAM())),
        lambda: path.write_text("y,x\n1,2\n"),
        lambda: _zipped(path, {"a.npy": b""}),
        lambda: _zipped(path, {"model.json": '{"format": 1}'}),
    ):
        write()
        with pytest.raises(PlmxError, match="not a plmx model file"):
            plmx.load(path)
    path.write_bytes(b"")
    with pytest.raises(PlmxError, match="is empty"):
        plmx.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    _zipped(path, {"model.json": json.dumps({"plmx": "9.1", "format": current_format() + 1})})
    with pytest.raises(PlmxError, match=r"newer than format .* Upgrade plmx to version 9\.1"):
        plmx.load(path)


def test_any_edit_by_hand_is_refused(path):
    members = _members("gam")
    _zipped(path, members)
    assert plmx.load(path).family == "poisson"
    _zipped(path, members, zipfile.ZIP_DEFLATED)
    with pytest.raises(PlmxError, match="compressed"):
        plmx.load(path)
    for name, data in [
        ("model.json", members["model.json"].replace(b'"hc1"', b'"hc0"')),
        ("arrays.bin", members["arrays.bin"][::-1]),
    ]:
        _zipped(path, members | {name: data})
        with pytest.raises(PlmxError, match="changed after it was saved"):
            plmx.load(path)


@settings(max_examples=200)
@given(st.sampled_from(["gam", "incremental_ols"]), st.data())
def test_cut_or_altered_bytes_give_the_same_model_or_an_error(path, name, data):
    whole = (FIXTURES / f"{name}.plmx").read_bytes()
    ends = st.integers(0, 60) | st.integers(len(whole) - 300, len(whole) - 1)
    at = data.draw(ends | st.integers(0, len(whole) - 1))
    path.write_bytes(whole[:at])
    with pytest.raises(PlmxError, match=r"cut short|empty|not a plmx"):
        plmx.load(path)
    path.write_bytes(whole[:at] + data.draw(st.binary(min_size=1, max_size=4)) + whole[at + 1 :])
    try:
        model = plmx.load(path)
    except PlmxError:
        return
    # A zip has bytes that mean nothing, such as its dates.
    assert model.coef_table().equals(plmx.load(FIXTURES / f"{name}.plmx").coef_table())


@settings(max_examples=300)
@given(
    st.sampled_from([own for own in MODELS if not own.endswith(("-stream", "harmonic"))]), st.data()
)
def test_an_edit_under_a_new_checksum_is_refused_or_crashes_nothing(path, name, data):
    document, root = opened(FIXTURES / f"{name}.plmx")
    edits = [(record, field) for record in records(root) for field in record.fields]
    record, field = edits[data.draw(st.integers(0, len(edits) - 1))]
    others = list(alternatives(record.fields[field]))
    record.fields[field] = others[data.draw(st.integers(0, len(others) - 1))]
    rewrite(path, document, root)
    try:
        model = plmx.load(path)
    except PlmxError:
        return
    # Numbers that were made up may have no solution.
    unsolvable = ValueError, ArithmeticError, LookupError
    with warnings.catch_warnings(action="ignore"), suppress(*unsolvable):
        assert len(results(model, NEW)["mean"]) == len(NEW)
        if continued(model, NEW):
            assert len(model.predict(NEW)) == len(NEW)


@pytest.mark.parametrize(
    ("name", "kind", "field", "edit"),
    [
        ("gam", "factor", "codes", lambda codes: codes + 1),
        ("gam", "layout", "shift", lambda shift: shift[:1]),
        ("gam", "layout", "size", lambda size: size - 1),
        ("gam", "smooth_columns", "first", lambda first: 10**6),
        ("gam", "margin_spec", "size", lambda size: 10**9),
        ("gam", "splines", "breaks", lambda breaks: breaks[::-1]),
        ("gam", "coordinates", "kept", lambda kept: kept + 10**6),
        ("gam-gamma", "radial", "order", lambda order: 10**6),
        ("online_plm", "cells", "moments", lambda moments: moments[..., :2]),
        ("online_plm", "cells", "corners", lambda corners: corners * np.nan),
        ("online_plm-exact", "block", "n_rows", lambda n_rows: n_rows + 1),
        ("incremental_ols", "extended", "parts", lambda parts: parts.astype(np.float32)),
        ("bayesian_plm", "correlation", "knots", lambda knots: np.vstack([knots, knots])),
        ("incremental_ols-forgetting", "call", "function", lambda name: "eval"),
        ("modal_plm", "model", "estimator", lambda name: "gam"),
    ],
)
def test_shapes_and_ranges_are_checked_on_loading(path, name, kind, field, edit):
    document, root = opened(FIXTURES / f"{name}.plmx")
    record = next(own for own in records(root) if own.kind == kind)
    record.fields[field] = edit(record.fields[field])
    rewrite(path, document, root)
    with pytest.raises(PlmxError, match="is damaged"):
        plmx.load(path)


def _doubling(depth):
    node = {"kind": "dot", "fields": {}, "id": 0}
    for level in range(depth):
        node = {"kind": "call", "fields": {"arguments": [node, {"same": level}]}, "id": level + 1}
    return node


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "this", "fields": {}},
        {"this": []},
        {"generator": [{"mapping": [["bit_generator", "test"]]}]},
        {"objects": [[10**12], 1]},
        {"array": 3},
        _doubling(100),
        None,
    ],
)
def test_a_document_can_name_nothing_to_run_or_to_allocate(path, model):
    archive.write(path, {"plmx": "0", "format": current_format(), "model": model}, [])
    with pytest.raises(PlmxError, match="is damaged"):
        plmx.load(path)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "entry", [["|O", [1], "C"], ["<f8", [10**12], "C"], ["<f8", [0, 10**12], "C"]]
)
def test_arrays_are_plain_and_no_larger_than_the_file(entry):
    with pytest.raises(archive.DamageError):
        archive._arrays([entry], bytes(8))


def test_only_the_registry_finds_the_estimator(path):
    for name in ("this:s", "plmx.GAM"):
        root = Record("model", {"estimator": name, "arguments": {}, "stream": None, "spares": ()})
        rewrite(path, {"plmx": "0", "format": current_format()}, root)
        with pytest.raises(PlmxError, match="needs the package that provides"):
            plmx.load(path)
    assert "this" not in sys.modules
