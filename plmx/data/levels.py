"""The levels of a factor, which may arrive in any block and in any order."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from plmx.data.columns import Factor, Label, as_factor, read_column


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

    def matched(self, factor: Factor) -> Factor:
        """The factor, with these levels in the place of labels that stand for the same values.

        A category keeps its type, whereas a plain column's Decimal is a float, and its date a time.
        """
        labels = factor.labels.tolist()
        unseen = [own for own in labels if own not in self.seen and not isinstance(own, str)]
        levels = [own for own in self.seen if not isinstance(own, str)] if unseen else []
        known = dict(zip(_plain(levels), levels, strict=True)) if levels else {}
        if not known or len(known) < len(levels):
            return factor
        same = {own: known.get(key, own) for own, key in zip(unseen, _plain(unseen), strict=True)}
        if all(own is level for own, level in same.items()):
            return factor
        return replace(factor, labels=np.fromiter((same.get(own, own) for own in labels), object))

    def ordered(self) -> list[Label]:
        """The levels that have rows. The first is the baseline."""
        first = [label for label in self.declared if label in self.seen]
        return first + _sorted(self.seen.difference(first))


def _plain(labels: list[Label]) -> list[Label]:
    factor = as_factor(read_column("levels", labels))
    return factor.labels[factor.codes].tolist()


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
