"""What brings the records of each earlier format up to the next.

A step maps a kind's name to a function from an old record to its replacement. The records inside
it have already taken the step. A step never changes once it is released, so it uses NumPy and the
records alone, and none of plmx's classes.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from plmx.saving.document import Record, rewritten

Step: TypeAlias = Mapping[str, Callable[[Record], Any]]


def _with(**fields: Any) -> Callable[[Record], Record]:
    return lambda old: Record(old.kind, old.fields | fields)


# The first step takes format 1 to format 2.
STEPS: list[Step] = [
    {
        "correlation": _with(warp=None, detail=None),
        "bayes_settings": _with(warp=True, detail=True, frees_all=False),
        "additive_meat": _with(clusters=None),
        "linear_state": _with(refers_clusters=False),
    },
]


def current_format() -> int:
    return 1 + len(STEPS)


def migrated(root: Record, version: int) -> Record:
    for step in STEPS[version - 1 :]:
        root = rewritten(root, partial(_stepped, step))
    return root


def _stepped(step: Step, record: Record) -> Any:
    return step[record.kind](record) if record.kind in step else record
