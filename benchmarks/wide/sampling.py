"""Where a call spends its time, from samples of the stack. cProfile would inflate small calls."""

import signal
import sys
import time
from collections import Counter
from traceback import walk_stack

# These serve every layer, so their time is their caller's.
_SHARED = ("plmx.linalg", "plmx.extended", "plmx.errors")
_WAITING = "passes.threads"


def _part(frame):
    """The innermost module of plmx on a stack, or pandas if that was called from it."""
    in_pandas = False
    for own, _ in walk_stack(frame):
        module = own.f_globals.get("__name__", "")
        in_pandas |= module.startswith("pandas.")
        if module.startswith("plmx.") and module not in _SHARED:
            return "pandas" if in_pandas else module.removeprefix("plmx.")
    return None


def _stage(part):
    """Solvers are named one by one, and other modules by their package."""
    return part if part.startswith("solvers.") else part.partition(".")[0]


def shares(call, fresh, seconds):
    """Each stage's share of the time, largest first."""
    spent, last = Counter(), time.perf_counter()

    def sample(_, frame):
        nonlocal last
        parts = [_part(frame)]
        if parts == [_WAITING]:
            workers = map(_part, sys._current_frames().values())
            parts = [own for own in workers if own not in (None, _WAITING)] or parts
        for own in filter(None, parts):
            # A signal waits for a kernel to return, so a sample stands for all since the last.
            spent[_stage(own)] += (time.perf_counter() - last) / len(parts)
        last = time.perf_counter()
        signal.setitimer(signal.ITIMER_REAL, 1e-4)

    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        arguments, last = fresh(), time.perf_counter()
        signal.signal(signal.SIGALRM, sample)
        signal.setitimer(signal.ITIMER_REAL, 1e-4 * (time.perf_counter_ns() % 100 + 1) / 100)
        try:
            call(*arguments)
        finally:
            # A signal that is still pending would set the timer again.
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.setitimer(signal.ITIMER_REAL, 0)
    return {name: round(own / spent.total(), 2) for name, own in spent.most_common(5)}
