"""Draws each cell's samples on several processes, and more of them where a verdict is in doubt.

A sample's seed is its index, and what a cell draws next depends on its earlier samples alone. So
the figures do not depend on the number of processes.
"""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

from threadpoolctl import threadpool_limits

from benchmarks.study.catalogue import tables
from benchmarks.study.report import figures

_TASK_SAMPLES = 10
# Fewer samples than this give no error to judge by.
_LEAST_SAMPLES = 100
_tables = cache(tables)


def _one_thread():
    threadpool_limits(1)


def _replicates(place, parts, indices):
    """Cells hold closures, so a process finds its own by its place in the catalogue."""
    cell = _tables()[place[0]].cells[place[1]]
    return [cell.replicate(index, parts) for index in indices]


def doubtful_parts(replicates):
    """The fits that give a figure which more samples could move across its target."""
    headings = [heading for heading, own in figures(replicates).items() if own.is_in_doubt]
    return {"flat" if own == "Smooth test" else "rows" for own in headings}


def sampled(cell, scale, draw):
    """`draw(parts, indices)` gives replicates. Each further round is half as large as the first."""
    count = max(round(scale * cell.n_replicates), 2)
    found = draw({"rows", "flat"}, range(count))
    for _ in range(cell.n_rounds if cell.judged and count >= _LEAST_SAMPLES else 0):
        if not (parts := doubtful_parts(found)):
            break
        found += draw(parts, range(len(found), len(found) + count // 2))
    return found


def results(places, scale, n_processes):
    """The replicates of the cell at each (table, position), in order."""
    processes = ProcessPoolExecutor(n_processes, get_context("spawn"), _one_thread)
    # Cells overlap, so that no process waits for the end of a round.
    threads = ThreadPoolExecutor(n_processes + 1)

    def draw(place, parts, indices):
        tasks = [indices[j : j + _TASK_SAMPLES] for j in range(0, len(indices), _TASK_SAMPLES)]
        found = processes.map(partial(_replicates, place, parts), tasks)
        return [own for task in found for own in task]

    def run(place):
        return sampled(_tables()[place[0]].cells[place[1]], scale, partial(draw, place))

    try:
        yield from threads.map(run, places)
    finally:
        processes.shutdown(cancel_futures=True)
        threads.shutdown(cancel_futures=True)
