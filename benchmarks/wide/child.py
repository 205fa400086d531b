"""What runs in a child process: the tasks of one contender on one data set."""

import cProfile
import os
import pstats
import resource
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.wide.cells import PEERS, SCALING
from benchmarks.wide.inputs import make
from benchmarks.wide.ours import Ours
from benchmarks.wide.sampling import shares

BUDGET = 0.15
_LONGEST_PROFILED = 5


def contender(task, folder):
    data, path = make(task.input, task.shape, task.rows), Path(folder) / "model"
    return PEERS[task.who].start(data, path) if task.who in PEERS else Ours(task.who, data, path)


def once(call, arguments=()):
    wall, cpu = time.perf_counter(), time.process_time()
    result = call(*arguments)
    return (time.perf_counter() - wall, time.process_time() - cpu), result


def _least_runs(seconds):
    return 5 if seconds < 0.1 else 2 if seconds < 1 else 1


def best(call, fresh, first, budget):
    """The least wall and CPU seconds. A first call is slow in R, so short ones get more runs."""
    times, start = [first], time.perf_counter() - first[0]
    while len(times) < _least_runs(times[-1][0]) or time.perf_counter() - start < budget:
        times.append(once(call, fresh())[0])
    return np.min(times, axis=0).tolist()


def measure(job, send, profiled):
    arguments = job.fresh()
    send("timing")
    first, result = once(job.call, arguments)
    send("timed")
    score = job.score(result)
    if not np.isfinite(list(score.values())).all():
        raise ArithmeticError(f"The result is not finite: {score}")
    del result
    wall, cpu = best(job.call, job.fresh, first, BUDGET)
    found = {"status": "done", "wall": wall, "cpu": cpu, "first_wall": first[0], **score}
    if job.floor:
        name, call = job.floor
        found |= {"floor": name, "floor_wall": best(call, tuple, once(call)[0], BUDGET / 10)[0]}
    if profiled and wall < _LONGEST_PROFILED:
        found["shares"] = shares(job.call, job.fresh, BUDGET / 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return found | {"resident": peak * (1 if sys.platform == "darwin" else 1024)}


def serve(tasks, folder, pipe):
    # The parent removes this folder, even if it has to kill the child.
    tempfile.tempdir = folder
    warnings.simplefilter("ignore")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    own = cache(lambda: contender(tasks[0], folder))
    for task in tasks:
        try:
            profiled = task.who not in PEERS and task.operation not in SCALING
            pipe.send(measure(own().job(task.operation, task.interface), pipe.send, profiled))
        except Exception as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            pipe.send({"status": "failed", "reason": reason[:300]})


def profile(cell):
    """This runs in the caller's process, with no limit, and an exception shows its traceback."""
    with tempfile.TemporaryDirectory() as folder:
        job = contender(cell, folder).job(cell.operation, cell.interface)
        job.call(*job.fresh())
        profiler, arguments = cProfile.Profile(), job.fresh()
        profiler.runcall(job.call, *arguments)
    for order in ("cumulative", "tottime"):
        pstats.Stats(profiler).strip_dirs().sort_stats(order).print_stats(25)
