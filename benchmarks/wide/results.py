"""The file of measurements: a JSON object a line, of which a task's latest counts."""

import json
from pathlib import Path

from benchmarks.wide.cells import Task

FILE = Path(__file__).resolve().parents[2] / "build" / "wide.jsonl"


def read(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {Task(*(own[name] for name in Task._fields)): own for own in map(json.loads, lines)}


def append(path, task, found):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps(task._asdict() | found), file=file)
