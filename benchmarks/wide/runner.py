"""Runs tasks in child processes, and kills those that pass a limit."""

import time
from contextlib import suppress
from itertools import groupby
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import psutil

from benchmarks.wide import child
from benchmarks.wide.cells import AFTER_FIT, PEERS

MOST_MEMORY = 24e9
# Making the data, a fit that an operation needs, and scoring may take this many limits.
UNTIMED = 4


def too_large(task, known, limit):
    """Why smaller sizes rule a task out, if they do. No projection is kept as a time."""
    fit = known.get(task._replace(operation="fit"), {})
    if task.operation in AFTER_FIT and fit.get("status") in ("over", "not run"):
        return "its fit passes a limit"
    smaller = sorted(
        (own.rows, found)
        for own, found in known.items()
        if own.rows < task.rows and own[1:] == task[1:] and found["status"] != "failed"
    )
    if not smaller:
        return None
    rows, last = smaller[-1]
    if last["status"] != "done":
        return f"it passes a limit at {rows:,} rows"
    power = PEERS[task.who].power if task.who in PEERS else 1
    if power > 1 and task.operation == "fit" and last["wall"] * (task.rows / rows) ** power > limit:
        return f"{rows:,} rows show that it would pass {limit:g} s"
    if len(smaller) < 2 or smaller[-2][1]["status"] != "done":
        return None
    fewer, before = smaller[-2]

    def projected(name):
        return last[name] + (last[name] - before[name]) * (task.rows - rows) / (rows - fewer)

    # Work on a sample grows early and then stops, so plmx gets the benefit of the doubt. So do the
    # peers' fits of the base case, to which a cut-off gives a bound.
    doubt = (
        5 if task.who not in PEERS else 2 if (task.input, task.operation) == ("base", "fit") else 1
    )
    if projected("wall") > doubt * limit:
        return f"{rows:,} rows show that it would pass {limit:g} s"
    if projected("resident") > MOST_MEMORY:
        return f"{rows:,} rows show that it would pass {MOST_MEMORY / 1e9:g} GB"
    return None


def _outcome(process, pipe, limit, memory):
    """The child's next result, or why it has none."""
    timing, start = False, time.monotonic()
    while True:
        if pipe.poll(0.1):
            try:
                message = pipe.recv()
            except EOFError:
                process.join()
                return {"status": "failed", "reason": f"The process ended with {process.exitcode}."}
            if isinstance(message, dict):
                return message
            timing, start = message == "timing", time.monotonic()
        elif timing and time.monotonic() - start > limit:
            return {"status": "over", "limit": limit}
        elif time.monotonic() - start > UNTIMED * limit:
            return {"status": "not run", "reason": f"untimed work passed {UNTIMED * limit:g} s"}
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(process.pid).memory_info().rss > memory:
                return {"status": "not run", "reason": f"stopped at {memory / 1e9:.0f} GB"}


def _in_child(context, tasks, limit):
    """Results, up to the first that is not done."""
    memory = min(MOST_MEMORY, 0.9 * psutil.virtual_memory().available)
    pipe, theirs = context.Pipe(duplex=False)
    with TemporaryDirectory() as folder, pipe:
        process = context.Process(target=child.serve, args=(tasks, folder, theirs))
        process.start()
        theirs.close()
        try:
            for task in tasks:
                found = _outcome(process, pipe, limit, memory)
                if found["status"] != "done":
                    break
                yield task, found
            else:
                return
        finally:
            process.kill()
            process.join()
    yield task, found


def run(tasks, known, limit):
    """Yield each task with its result, smaller sizes first, and add them to `known`."""
    # A fork of this server has R and the peers loaded, and no thread pool yet.
    context = get_context("forkserver")
    context.set_forkserver_preload([child.__name__, "glum", "mgcv_rust", "polars_ols"])
    ordered = sorted(tasks, key=lambda own: (own[:4], own.operation != "fit", own))
    for _, group in groupby(ordered, lambda own: own[:4]):
        waiting = list(group)
        for task in waiting:
            known.pop(task, None)
        while waiting:
            for task in waiting:
                if reason := too_large(task, known, limit):
                    known[task] = {"status": "not run", "reason": reason}
                    yield task, known[task]
            if waiting := [own for own in waiting if own not in known]:
                for task, found in _in_child(context, waiting, limit):
                    known[task] = found
                    yield task, known[task]
                waiting = [own for own in waiting if own not in known]
