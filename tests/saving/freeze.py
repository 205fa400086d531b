"""Writes the current format's fixtures, their results, and its record of stored fields.

python -m tests.saving.freeze [--replace]
"""

import argparse
import json
import shutil
from pathlib import Path

import pandas as pd

import plmx
from plmx.estimators.saving import SCHEMA
from plmx.saving.kinds import STATES
from plmx.saving.migrations import current_format
from plmx.saving.values import VALUES
from tests.saving.models import MODELS, continued, harmonic, results, rows

FORMATS = Path(__file__).parent / "formats"


def stored_fields():
    arguments = {name: sorted(plmx.registry.create(name).get_params()) for name in STATES}
    return {"records": SCHEMA.fields(), "values": sorted(VALUES), "arguments": arguments}


def outcome(model, frame):
    """The model's results on these rows, and its results once it has taken them."""
    found = {"saved": results(model, frame)} if model.__sklearn_is_fitted__() else {}
    if continued(model, frame):
        found["continued"] = results(model, frame)
    return {
        f"{stage}: {name}": {"index": [*map(str, own.index)], "values": own.to_numpy().tolist()}
        for stage, tables in found.items()
        for name, own in tables.items()
    }


def new_rows(folder):
    return pd.DataFrame(json.loads((folder / "rows.json").read_text()))


def freeze(folder):
    folder.mkdir(parents=True)
    (folder / "fields.json").write_text(json.dumps(stored_fields(), indent=1) + "\n")
    (folder / "rows.json").write_text(json.dumps(rows(12, 5).to_dict("list")) + "\n")
    lines = []
    for name, make in MODELS.items():
        model = make()
        model.save(folder / f"{name}.plmx")
        lines.append(f"{json.dumps(name)}: {json.dumps(outcome(model, new_rows(folder)))}")
    (folder / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replace", action="store_true", help="only for an unreleased format")
    folder, replace = FORMATS / str(current_format()), parser.parse_args().replace
    if folder.exists() and not replace:
        parser.error(f"Format {folder.name} is frozen. Add a step to plmx/saving/migrations.py.")
    shutil.rmtree(folder, ignore_errors=True)
    plmx.registry.register("harmonic", harmonic())
    freeze(folder)
    print(f"Wrote {len(MODELS)} models to {folder}.")
