"""A cell beside the peer that it is judged by."""

from dataclasses import dataclass

from benchmarks.wide import cells

TARGET = 2
# Errors within this factor count as equal.
EQUAL = 1.25


@dataclass(frozen=True)
class Race:
    """A cell, and the fastest peer that is as accurate or, if none is, the fastest of all."""

    cell: cells.Task
    ours: dict
    peer: str | None
    theirs: dict | None
    clock: str

    @classmethod
    def of(cls, cell, known, clock="wall"):
        ours = known[cell]

        def rank(own):
            found = known[own]
            if found["status"] != "done":
                return 1 + ["over", "not run", "failed"].index(found["status"]), False, 0
            return 0, found["error"] > EQUAL * ours.get("error", found["error"]), found[clock]

        best = min((own for own in cells.beside(cell) if own in known), key=rank, default=None)
        return cls(cell, ours, best and best.who, known.get(best), clock)

    @property
    def bound(self):
        """How the true ratio stands to `ratio`, or None if there is no ratio."""
        statuses = self.ours["status"], self.theirs and self.theirs["status"]
        return {("done", "done"): "", ("done", "over"): ">", ("over", "done"): "<"}.get(statuses)

    @property
    def is_less_accurate(self):
        return self.bound == "" and self.ours["error"] > EQUAL * self.theirs["error"]

    @property
    def ratio(self):
        """A cut-off is in wall seconds, so a bound is too."""
        clock = "wall" if self.bound else self.clock
        theirs, ours = (own.get(clock, own.get("limit")) for own in (self.theirs, self.ours))
        return theirs / ours
