"""What the three methods of the kernel partially linear model have in common."""

from dataclasses import dataclass
from typing import Protocol, Self

from plmx.arrays import Floats
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.passes.local import Pass
from plmx.solvers.bandwidth import Criteria
from plmx.solvers.curve import Bandwidth, Curve
from plmx.solvers.robinson import Partialled, Regression
from plmx.solvers.scores import Meat, Scored
from plmx.summaries.clusters import ClusterSums
from plmx.summaries.gram import Gram


@dataclass(frozen=True, slots=True)
class Settings:
    """`bandwidth` is a rule's name or fixed values."""

    degree: int
    bandwidth: str | Bandwidth
    density_weighted: bool
    cov_type: str

    @property
    def robust(self) -> bool:
        return self.cov_type != "classical"


@dataclass(frozen=True, slots=True)
class Solution:
    """`meat` and `scored` are for robust errors, and `places` says where clusters lie in z.

    If `n_blocks` blocks were each smoothed alone, there are no `criteria`.
    """

    gram: Gram
    regression: Regression
    partialled: Partialled
    curve: Curve
    bandwidth: Floats
    criteria: Criteria | None
    meat: Meat | None
    scored: Scored | None
    places: ClusterSums | None
    n_blocks: int = 1
    notes: tuple[str, ...] = ()


class Method(Protocol):
    """The immutable state of one method."""

    @property
    def settings(self) -> Settings: ...

    def absorb(self, rows: Pass) -> Self: ...

    def merge(self, other: Self) -> Self: ...

    def solve(self, plan: Plan, tally: Tally, n_threads: int) -> Solution: ...
