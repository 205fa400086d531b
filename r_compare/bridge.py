"""Live R, for comparisons and benchmarks."""

import numpy as np
import pandas as pd
from rpy2 import robjects
from rpy2.robjects import pandas2ri


def load(*packages):
    for package in packages:
        prepare("suppressMessages(library(name, character.only = TRUE))", name=package)()
    robjects.r("options(np.messages = FALSE)")


def to_r(value):
    if isinstance(value, pd.DataFrame):
        with (robjects.default_converter + pandas2ri.converter).context() as converter:
            frame = converter.py2rpy(value)
        # Text row names would slow every R function down.
        return robjects.r["rownames<-"](frame, robjects.NULL)
    if isinstance(value, np.ndarray | pd.Series | list):
        array = np.asarray(value, dtype=float)
        vector = robjects.FloatVector(array.ravel(order="F"))
        return vector if array.ndim == 1 else robjects.r["matrix"](vector, nrow=len(array))
    return value


def from_r(value):
    if isinstance(value, robjects.DataFrame):
        with (robjects.default_converter + pandas2ri.converter).context() as converter:
            return converter.rpy2py(value)
    if isinstance(value, robjects.ListVector):
        return {name: from_r(own) for name, own in value.items()}
    return np.array(value)


def prepare(code, **values):
    """A function that runs the code. The values are converted now, and passed as data."""
    function = robjects.r(f"function({', '.join(values)}) {{ {code} }}")
    converted = {name: to_r(value) for name, value in values.items()}
    return lambda: function(**converted)


def run(code, **values):
    return from_r(prepare(code, **values)())
