"""Which tasks are worth running, given the smaller sizes, and how long each may take."""

from benchmarks.wide import cells
from benchmarks.wide.cells import AFTER_FIT, PEERS
from benchmarks.wide.races import TARGET, Race

MOST_MEMORY = 24e9
# plmx's calls, and untimed work such as the fit that an operation needs, get this many limits.
PATIENCE = 6
# A peer goes on to the largest size if its time is within this factor of the one to beat.
NEAR = 1.25


def seconds_for(task, known, limit):
    """A peer is stopped at the limit, or later if that would not show whether the target holds."""
    if task.who not in PEERS:
        return PATIENCE * limit
    ours = [known.get(own, {}).get("wall", 0) for own in _served(task)]
    return min(PATIENCE * limit, max([limit, *(round(1.5 * TARGET * own) for own in ours)]))


def ruled_out(task, known, limit):
    """Why a task is not run, if it is not. No projection is kept as a time."""
    if reason := _too_large(task, known, limit):
        return reason
    if task.who in PEERS and task.rows > cells.SIZES[-2] and not _contends(task, known, limit):
        return f"another peer is faster at {cells.SIZES[-2]:,} rows"
    return None


def _served(task):
    return [own for own in cells.cells() if own[:3] == task[:3] and task in cells.beside(own)]


def _contends(task, known, limit):
    """Whether, a size down, it is about the fastest of those that can go on, or of the accurate."""
    for cell in _served(task):
        rivals = {
            smaller: known[smaller]
            for own in cells.beside(cell)
            if (smaller := own._replace(rows=cells.SIZES[-2])) in known
            and known[smaller]["status"] == "done"
            and not _too_large(own, known, limit)
        }
        own, cell = task._replace(rows=cells.SIZES[-2]), cell._replace(rows=cells.SIZES[-2])
        if cell not in known or own not in known:
            return True
        if own in rivals:
            race = Race.of(cell, rivals | {cell: known[cell]})
            near = 1 if task.operation in AFTER_FIT else NEAR
            fastest = min(found["wall"] for found in rivals.values())
            if race.peer == task.who or rivals[own]["wall"] <= near * fastest:
                return True
    return False


def _too_large(task, known, limit):
    if task.operation in AFTER_FIT and task.who in PEERS:
        fit = _projected(task._replace(operation="fit"), known, "wall")
        if fit > PATIENCE * limit:
            return f"smaller sizes show that its fit would pass {PATIENCE * limit:g} s"
    smaller = _smaller(task, known)
    if smaller and smaller[-1][1]["status"] != "done":
        return f"it passes a limit at {smaller[-1][0]:,} rows"
    quadratic = task.who in PEERS and PEERS[task.who].power > 1
    if quadratic and task.operation == "fit" and _projected(task, known, "wall") > limit:
        return f"smaller sizes show that it would pass {limit:g} s"
    # R's heap grows in steps, so this projection runs high. The runner stops the nearer cases.
    if task.who in PEERS and _projected(task, known, "resident") > 2 * MOST_MEMORY:
        return f"smaller sizes show that it would pass {MOST_MEMORY / 1e9:g} GB"
    return None


def _smaller(task, known):
    return sorted(
        (own.rows, found)
        for own, found in known.items()
        if own.rows < task.rows and own[1:] == task[1:] and found["status"] != "failed"
    )


def _projected(task, known, name):
    """A time or a memory from those at smaller sizes, or zero if they are too few to tell."""
    points = [(rows, found.get(name, float("inf"))) for rows, found in _smaller(task, known)]
    if not points:
        return 0
    rows, last = points[-1]
    if name == "wall" and (power := PEERS[task.who].power) > 1:
        return last * (task.rows / rows) ** power
    if len(points) < 2 or last == float("inf"):
        return last
    fewer, before = points[-2]
    return last + (last - before) * (task.rows - rows) / (rows - fewer)
