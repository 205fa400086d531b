"""plmx's side of each cell. A fit is timed to `coef_table()`, at the default settings."""

import os
import tracemalloc
from copy import copy, deepcopy
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

import plmx
from benchmarks.wide.jobs import EFFECT_ROWS, Job, at_new_rows, at_own_rows, of_effect

JOINT = ("online_plm", "bayesian_plm")


def solved(model):
    model.coef_table()
    return model


class Ours:
    """Each operation is a method that returns a `Job`."""

    def __init__(self, name, data, path):
        self.name, self.data, self.path = name, data, path
        self.formula = data.formula(surface="s({})" if name in JOINT else "te({})")
        self.names = list(data.frame.columns.drop("y"))

    def job(self, operation, interface):
        through = () if interface == "pandas" else (interface,)
        return getattr(self, operation)(*through)

    def empty(self, interface="pandas", **arguments):
        if interface != "arrays":
            arguments["formula"] = self.formula
        elif self.data.smooths:
            arguments["smooth"] = [self.names.index(own) for own in self.data.axes]
        if self.name == "subsampled_gam":
            arguments["n_rows"] = self.data.n_chosen
        return plmx.registry.create(self.name, progress=False, **arguments)

    def source(self, interface, frame):
        """A function that gives the arguments of `fit`. A stream can be read only once."""
        if interface == "arrow_stream":
            table = pa.table(frame)
            return lambda: (table.to_reader(65_536),)
        if interface == "arrays":
            given = np.ascontiguousarray(frame[self.names]), frame.y.to_numpy()
        else:
            given = (pl.from_pandas(frame) if interface == "polars" else frame,)
        return lambda: given

    @cached_property
    def model(self):
        return solved(self.empty().fit(self.data.frame))

    def score(self, model, interface="pandas"):
        new = self.source(interface, self.data.new)()[0]
        return at_new_rows(self.data, model.predict(new))

    def with_se(self, model):
        return self.score(model) | {"se": model.coef_table().se["x1"]}

    def reading(self, n_written=0):
        frame = self.data.frame
        numbers = frame.select_dtypes("number").columns.tolist()
        text = [frame[own] for own in self.data.factors + self.data.random]
        used = numbers[:-1] if n_written else numbers

        def floor():
            return (
                [frame[own].to_numpy().max() for own in used],
                [pd.factorize(own) for own in text],
                np.ones((n_written, len(frame))),
            )

        return "read and write" if n_written else "read", floor

    def fit_floor(self):
        data = self.data
        # With few columns, reading them takes longer than their products.
        if len(data.linear) < 100:
            return self.reading()
        X = data.frame.to_numpy()
        return "X'X", lambda: X.T @ X

    def fit(self, interface="pandas"):
        return Job(
            lambda *given: solved(self.empty(interface).fit(*given)),
            lambda model: self.score(model, interface),
            self.fit_floor(),
            self.source(interface, self.data.frame),
        )

    def robust(self):
        def fit():
            return solved(self.empty(cov_type="hc0").fit(self.data.frame))

        return Job(fit, self.with_se, self.fit_floor())

    def one_thread(self):
        def fit():
            with threadpool_limits(1):
                return solved(self.empty(n_threads=1).fit(self.data.frame))

        return Job(fit, self.score)

    def memory(self):
        def peak():
            tracemalloc.start()
            solved(self.empty().fit(self.data.frame))
            found = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return found

        return Job(peak, lambda found: {"beyond_input": found})

    def mergeable(self):
        return self.model.with_fixed_basis() if self.name == "bayesian_plm" else self.empty()

    def partial_fit(self):
        frame, size = self.data.frame, self.data.block_rows
        blocks = [frame[start : start + size] for start in range(0, len(frame), size)]

        def stream(model):
            for block in blocks:
                model.partial_fit(block)
            return solved(model)

        return Job(stream, self.score, self.fit_floor(), lambda: (self.empty(),))

    def merge(self):
        frame, half = self.data.frame, len(self.data.frame) // 2
        first, second = (self.mergeable().fit(own) for own in (frame[:half], frame[half:]))
        return Job(lambda own: solved(own.merge(second)), self.score, fresh=lambda: (copy(first),))

    def predict(self, interface="pandas"):
        source = self.source(interface, self.data.frame)
        model = (
            solved(self.empty(interface).fit(*source())) if interface == "arrays" else self.model
        )
        return Job(
            model.predict,
            lambda found: at_own_rows(self.data, found),
            self.reading(1),
            lambda: source()[:1],
        )

    def predict_interval(self):
        return Job(
            self.model.predict_interval,
            lambda found: at_own_rows(self.data, found.estimate, found.se),
            self.reading(4),
            lambda: (self.data.frame,),
        )

    def unused(self):
        return (solved(deepcopy(self.model)),)

    def partial_effect(self):
        data, at = self.data, self.data.new[:EFFECT_ROWS]
        term = f"s({', '.join(data.axes)})" if data.smooths else "z1"
        return Job(
            lambda model: model.partial_effect(term, at),
            lambda found: of_effect(data, at, found.estimate),
            fresh=self.unused,
        )

    def summary(self):
        return Job(
            lambda model: str(model.summary()),
            lambda _: self.with_se(self.model),
            fresh=self.unused,
        )

    def select_rows(self):
        frame = self.data.frame
        return Job(
            lambda: plmx.select_rows(self.formula, frame, self.data.n_chosen),
            lambda rows: self.score(plmx.GAM(self.formula).fit(frame.iloc[rows])),
            self.reading(),
        )

    def save(self):
        self.model.save(self.path)
        content = self.path.read_bytes()

        def write():
            with self.path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

        return Job(
            lambda: self.model.save(self.path),
            lambda _: self.score(plmx.load(self.path)),
            ("write and sync", write),
        )

    def load(self):
        self.model.save(self.path)
        return Job(lambda: solved(plmx.load(self.path)), self.score, ("read", self.path.read_bytes))
