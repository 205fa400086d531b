"""Fits to a Parquet file that is read a batch at a time.

Each runs in a process of its own, whose peak resident memory includes Python and the libraries.
"Reading" only goes through the batches of the same columns. "In memory" is the time for a frame of
a tenth of the rows, times ten.
"""

import os
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from benchmarks.timing import best_time, duration, print_machine, print_table
from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, SubsampledGAM
from plmx.data.sources import Source

FILE_ROWS = 10_000_000
WORK = {
    "`IncrementalOLS`": (10, IncrementalOLS("y ~ x1 + x2 + z")),
    "`OnlinePLM`": (10, OnlinePLM("y ~ x1 + x2 + s(z)")),
    "Gaussian `GAM`": (10, GAM("y ~ x1 + x2 + s(z)")),
    "Poisson `GAM`": (2, GAM("count ~ x1 + x2 + s(z)", family="poisson")),
    "`ModalPLM`": (2, ModalPLM("y ~ x1 + x2 + s(z)")),
    "`BayesianPLM`": (2, BayesianPLM("y ~ x1 + x2 + s(z)")),
    "`SubsampledGAM`": (2, SubsampledGAM("y ~ x1 + x2 + s(z)")),
}


def sample(n_rows, seed):
    rng = np.random.default_rng(seed)
    (x1, x2, noise), z = rng.normal(size=(3, n_rows)), rng.random(n_rows)
    mean = 0.5 * x1 - 0.3 * x2 + np.sin(6 * z)
    return {"x1": x1, "x2": x2, "z": z, "y": mean + noise, "count": rng.poisson(np.exp(mean))}


def write(path, seed):
    pyarrow.parquet.write_table(pa.table(sample(FILE_ROWS, seed)), path, use_dictionary=False)


def measure(name, paths):
    model, dataset = WORK[name][1], pyarrow.dataset.dataset(paths)
    columns = [model.formula.split()[0], "x1", "x2", "z"]

    def seconds(function):
        return best_time(function, 0, 3)[0]

    fitting = seconds(lambda: model.fit(dataset).coef_table())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    n_rows, error = dataset.count_rows(), model.coef_[0] - 0.5
    reading = seconds(lambda: sum(own.n_rows for own in Source(dataset).using(columns)))
    frame = dataset.head(n_rows // 10, columns=columns).to_pandas()
    in_memory = 10 * seconds(lambda: model.fit(frame).coef_table())
    times = map(duration, (fitting, reading, in_memory))
    return name, f"{n_rows:,}", *times, f"{peak / 1e6:.0f} MB", f"{error:.0e}"


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    print_machine()
    with TemporaryDirectory() as folder:
        paths = [str(Path(folder) / f"{seed}.parquet") for seed in range(10)]
        for seed, path in enumerate(paths):
            in_new_process(write, path, seed)
        # Or the first fit would run beside the writing of the files.
        os.sync()
        print_table(
            ["Model", "Rows", "Fit", "Reading", "In memory", "Peak memory", "Error in a slope"],
            (in_new_process(measure, name, paths[:count]) for name, (count, _) in WORK.items()),
        )
