"""Runs tasks in child processes, and kills those that pass a limit."""

import time
from contextlib import suppress
from itertools import groupby
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import psutil

from benchmarks.wide import child
from benchmarks.wide.cells import PEERS
from benchmarks.wide.limits import MOST_MEMORY, PATIENCE, ruled_out, seconds_for


def _outcome(process, pipe, limit, untimed, memory):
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
        elif not timing and time.monotonic() - start > untimed:
            return {"status": "not run", "reason": f"untimed work passed {untimed:g} s"}
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(process.pid).memory_info().rss > memory:
                return {"status": "not run", "reason": f"stopped at {memory / 1e9:.0f} GB"}


def _in_child(context, tasks, known, limit):
    """Results, up to the first that is not done."""
    memory = min(MOST_MEMORY, 0.9 * psutil.virtual_memory().available)
    pipe, theirs = context.Pipe(duplex=False)
    with TemporaryDirectory() as folder, pipe:
        process = context.Process(target=child.serve, args=(tasks, folder, theirs))
        process.start()
        theirs.close()
        try:
            for task in tasks:
                timed = seconds_for(task, known, limit)
                found = _outcome(process, pipe, timed, PATIENCE * limit, memory)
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
    # plmx goes first, since its times set the peers' limits.
    ordered = sorted(
        tasks, key=lambda own: (own[:3], own.who in PEERS, own.who, own.operation != "fit", own)
    )
    for _, group in groupby(ordered, lambda own: own[:4]):
        waiting = list(group)
        for task in waiting:
            known.pop(task, None)
        while waiting:
            for task in waiting:
                if reason := ruled_out(task, known, limit):
                    known[task] = {"status": "not run", "reason": reason}
                    yield task, known[task]
            if waiting := [own for own in waiting if own not in known]:
                for task, found in _in_child(context, waiting, known, limit):
                    known[task] = found
                    yield task, known[task]
                waiting = [own for own in waiting if own not in known]
