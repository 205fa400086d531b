"""The levels of a factor, which may arrive in any block and in any order."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real

from plmx.data.columns import Factor, Label


@dataclass(frozen=True, slots=True)
class Levels:
    """The labels seen so far, and the user's order for them if it is not the sorted one."""

    seen: frozenset[Label]
    declared: tuple[Label, ...] = ()

    @classmethod
    def of(cls, factor: Factor) -> "Levels":
        # Readers declare each chunk's own labels, sorted. That says nothing about other chunks.
        declared = factor.declared or ()
        if list(declared) == _sorted(declared):
            declared = ()
        return cls(frozenset(factor.labels.tolist()), declared)

    def merge(self, other: "Levels") -> "Levels":
        declared = max(self.declared, other.declared, key=len)
        if declared is self.declared and other.seen <= self.seen:
            return self
        return Levels(self.seen | other.seen, declared)

    def ordered(self) -> list[Label]:
        """The levels that have rows. The first is the baseline."""
        first = [label for label in self.declared if label in self.seen]
        return first + _sorted(self.seen.difference(first))


def _sorted(labels: Collection[Label]) -> list[Label]:
    def rank(label: Label) -> tuple[str, Label]:
        return ("", label) if isinstance(label, Real) else (type(label).__name__, label)

    try:
        return sorted(labels, key=rank)
    except TypeError:
        return sorted(labels, key=str)


def label_text(label: Label) -> str:
    """A level as it appears in a coefficient's name. The level 2.0 is the level 2."""
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)
