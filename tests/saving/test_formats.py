"""A file in any released format opens, and the stored fields change only with the format."""

import json

import numpy as np
import pytest

import plmx
from plmx.estimators.saving import SCHEMA
from plmx.saving import migrations
from plmx.saving.document import Record, rewritten
from plmx.saving.kinds import STATES
from tests.saving.edits import opened, records, rewrite
from tests.saving.freeze import FORMATS, new_rows, outcome, stored_fields
from tests.saving.models import assert_same_results, rows

CURRENT = FORMATS / str(migrations.current_format())
ADVICE = "Add a step to plmx/saving/migrations.py, then run python -m tests.saving.freeze."


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.plmx")), ids=lambda own: f"{own.parent.name}-{own.stem}"
)
def test_a_saved_model_gives_the_results_that_it_gave(path):
    expected = json.loads((path.parent / "results.json").read_text())[path.stem]
    found = outcome(plmx.load(path), new_rows(path.parent))
    for name, table in expected.items():
        assert found[name]["index"] == table["index"]
        # Searches for smoothness stop a little apart on other processors.
        np.testing.assert_allclose(found[name]["values"], table["values"], 1e-5, 1e-7, err_msg=name)


def test_every_format_has_its_fixtures():
    for version in range(1, migrations.current_format() + 1):
        folder = FORMATS / str(version)
        assert folder.is_dir(), ADVICE
        expected = json.loads((folder / "results.json").read_text())
        assert {own.stem for own in folder.glob("*.plmx")} == set(expected)


def test_stored_fields_are_those_of_the_format():
    frozen, found = json.loads((CURRENT / "fields.json").read_text()), stored_fields()
    assert found["records"] == frozen["records"], ADVICE
    assert found["values"] == frozen["values"], ADVICE
    assert found["arguments"] == frozen["arguments"], ADVICE


def test_the_fixtures_hold_every_estimator_and_kind_of_record():
    held = [own for path in CURRENT.glob("*.plmx") for own in records(opened(path)[1])]
    assert {own.kind for own in held} == set(SCHEMA.kinds) - {"dot"}
    assert {own.fields["estimator"] for own in held if own.kind == "model"} >= set(STATES)


def test_every_stored_array_has_a_shape():
    for name, fields in SCHEMA.fields().items():
        shaped = {own.split("=")[0].rstrip("!") for own in SCHEMA.kinds[name].shapes.split()}
        arrays = {
            field for field, text in fields.items() if text.removeprefix("NoneType|")[-2:] == "[]"
        }
        # A prior's parts may be numbers, vectors or matrices.
        assert arrays <= shaped or name == "prior", f"Give {name}'s shapes in saving/kinds.py."


def test_migrations_run_in_order_from_the_files_own_format(tmp_path, monkeypatch):
    """The file is put back two made-up formats: a kind had another name, and a field its halves."""
    path, model = tmp_path / "model.plmx", plmx.load(CURRENT / "incremental_ols.plmx")

    def earlier(record):
        if record.kind != "extended":
            return record
        return Record("double", dict(zip(("high", "low"), record.fields["parts"], strict=True)))

    def joined(record):
        return Record("double", {"parts": np.array([record.fields["high"], record.fields["low"]])})

    document, root = opened(CURRENT / "incremental_ols.plmx")
    rewrite(path, document, rewritten(root, earlier))
    steps = [{"double": joined}, {"double": lambda record: Record("extended", record.fields)}]
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, *steps])
    assert_same_results(plmx.load(path), model, rows())
    plmx.load(path).save(path)
    assert opened(path)[0]["format"] == document["format"] + 2
    assert_same_results(plmx.load(path), model, rows())


def test_an_argument_that_is_newer_than_the_file_takes_its_default(tmp_path):
    document, root = opened(CURRENT / "online_plm-waiting.plmx")
    del root.fields["arguments"]["degree"], root.fields["stream"].fields["parameters"]["degree"]
    rewrite(tmp_path / "model.plmx", document, root)
    model = plmx.load(tmp_path / "model.plmx")
    assert model.degree == 1
    with pytest.raises(plmx.PlmxError, match="degree were changed"):
        model.set_params(degree=0).partial_fit(rows())


def _from_format_1(model, path):
    """Through a file that has none of the fields that `BayesianPLM` gained in format 2."""
    model.save(path)
    document, root = opened(path)
    parts = [own.fields for own in records(root) if own.kind in ("bayes_settings", "correlation")]
    for fields in (root.fields["arguments"], root.fields["stream"].fields["parameters"], *parts):
        for name in ("warp", "detail", "frees_all"):
            fields.pop(name, None)
    rewrite(path, document | {"format": 1}, root)
    return plmx.load(path)


def test_a_bayesian_model_of_format_1_keeps_its_prior(tmp_path):
    rng, path = np.random.default_rng(1), tmp_path / "model.plmx"
    f = np.sin(6 * (u := rng.random(400)))
    x = f + rng.normal(size=400) / 2
    y = rng.normal(x + f, 0.5)
    model = plmx.BayesianPLM(kernel="gaussian", length_scale=0.3).fit(np.c_[x, u], y)
    assert "shares a shape" in str(model.summary())
    # The slope that the release which wrote format 1 gives.
    np.testing.assert_allclose(_from_format_1(model, path).coef_, 0.95190797, 1e-6)


def test_parts_on_one_basis_merge_across_formats(tmp_path):
    frame, pilot = rows(), plmx.load(FORMATS / "1" / "bayesian_plm-searched.plmx")
    part = _from_format_1(pilot.with_fixed_basis().fit(frame[:40]), tmp_path / "model.plmx")
    merged = pilot.with_fixed_basis().fit(frame[40:]).merge(part)
    assert_same_results(merged, pilot.with_fixed_basis().fit(frame), frame, 1e-8)
