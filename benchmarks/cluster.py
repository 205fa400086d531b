"""What a fit sends over a Dask cluster, and the cost that follows for 1e10 rows on 100 workers.

Bytes are those of the pickled job and summary. Times are measured on partitions in memory.
"""

import time
from unittest.mock import patch

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from benchmarks.larger_than_memory import WORK, sample
from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import IncrementalOLS
from plmx.passes import spread

PARTITION_ROWS, N_PARTITIONS = 1_000_000, 8
ALL_ROWS, N_WORKERS = 10**10, 100


def size(count):
    return f"{count / 1e6:.2g} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def scheduling():
    """The seconds that a cluster spends on each partition of a pass, if each is tiny."""
    tiny = dd.from_pandas(pd.DataFrame(sample(10_000, 0)), 1000)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        tiny = tiny.persist()
        return best_time(lambda: IncrementalOLS("y ~ z").fit(tiny), 0, 2)[0] / 1000


def traced(model, frame):
    """For each pass, and each partition in it: the job's bytes, the summary's, and the seconds."""
    run, trace = spread._run, {}

    def watched(job, *arguments):
        start = time.perf_counter()
        part = run(job, *arguments)
        seconds = time.perf_counter() - start
        sizes = (len(cloudpickle.dumps(own)) for own in (job, part))
        trace.setdefault(id(job), (job, []))[1].append((*sizes, seconds))
        return part

    with patch.object(spread, "_run", watched), dask.config.set(scheduler="synchronous"):
        model.fit(frame)
    return np.array([own for _, own in trace.values()])


def rows(overhead):
    pieces = [pd.DataFrame(sample(PARTITION_ROWS, seed)) for seed in range(N_PARTITIONS)]
    frame = dd.from_map(lambda j: pieces[j], range(N_PARTITIONS), meta=pieces[0][:0])
    for name, (_, model) in WORK.items():
        jobs, summaries, seconds = traced(model, frame).mean(axis=1).T
        a_row = seconds.sum() / PARTITION_ROWS
        scheduler = len(jobs) * overhead * ALL_ROWS / (10 * PARTITION_ROWS)
        yield (
            name,
            str(len(jobs)),
            f"{size(np.median(jobs))} ({size(jobs.max())})",
            f"{size(np.median(summaries))} ({size(summaries.max())})",
            f"{a_row * 1e9:.0f} ns",
            duration(a_row * ALL_ROWS / N_WORKERS + scheduler),
        )


if __name__ == "__main__":
    print_machine()
    print(f"Scheduling takes {duration(overhead := scheduling())} a partition.")
    print_table(
        ["Model", "Passes", "To a worker", "From a partition", "A row, in all", "Projection"],
        rows(overhead),
    )
