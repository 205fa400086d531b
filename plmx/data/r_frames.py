"""R's data frames and vectors, copied whole so that no worker thread ever touches R.

plmx.R takes each column apart in the same way for rpy2 and for reticulate.
"""

import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SCRIPT = Path(__file__).parents[1] / "plmx.R"


def is_r(data: Any) -> bool:
    module = sys.modules.get("rpy2.rinterface")
    return module is not None and isinstance(data, module.Sexp)


def is_r_table(data: Any) -> bool:
    return is_r(data) and not {"data.frame", "matrix"}.isdisjoint(data.rclass)


def r_table(data: Any) -> Any:
    """An rpy2 data frame as a pandas one, or a matrix as an array."""
    frame = decoded_frame(from_r(script()[".plmx_frame"](data)))
    return frame.to_numpy() if "matrix" in tuple(data.rclass) else frame


def r_vector(data: Any) -> pd.Series:
    if is_r_table(data) and (frame := pd.DataFrame(r_table(data))).shape[1] == 1:
        return frame.iloc[:, 0]
    return _decoded_column(from_r(script()[".plmx_column"](data)), len(data))


@cache
def script() -> Any:
    """An R environment with the functions of plmx.R.

    rpy2's low-level interface is used throughout, since it ignores the user's conversion rules.
    """
    from rpy2 import rinterface

    base = rinterface.baseenv
    environment = base["new.env"](parent=base)
    base["sys.source"](rinterface.StrSexpVector([str(SCRIPT)]), environment)
    return environment


def from_r(value: Any) -> Any:
    """Lists and plain vectors, converted as reticulate converts them."""
    from rpy2 import rinterface

    if isinstance(value, rinterface.ListSexpVector):
        items = [from_r(own) for own in value]
        named = "names" in value.list_attrs()
        return dict(zip(value.do_slot("names"), items, strict=True)) if named else items
    if "dim" in value.list_attrs():
        return np.array(value.memoryview() if len(value) else ())
    return value[0] if len(value) == 1 else list(value)


def decoded_frame(parts: Mapping[str, Any]) -> pd.DataFrame:
    """The data frame that `.plmx_frame` took apart."""
    n_rows = int(parts["n_rows"])
    columns = {j: _decoded_column(own, n_rows) for j, own in enumerate(parts["columns"])}
    frame = pd.DataFrame(columns, index=pd.RangeIndex(n_rows), copy=False)
    frame.columns = pd.Index(_texts(parts["names"]), dtype=object)
    return frame


def _decoded_column(parts: Mapping[str, Any], n_rows: int) -> pd.Series:
    kind, values = parts["kind"], np.require(parts["values"], np.float64, "O")
    if kind == "other":
        # Lists, which are refused only if a model uses the column.
        return pd.Series([[]] * n_rows, dtype=object)
    if kind in ("factor", "text"):
        codes = np.where(np.isnan(values), 0, values).astype(np.intp) - 1
        labels = _texts(parts["labels"])
        if kind == "factor":
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object)))
        return pd.Series(np.array([*labels, None], dtype=object)[codes], dtype=object)
    if kind == "integer64":
        whole = values.view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
    # A time that is infinite, or too far off for microseconds, stays a number of seconds.
    if kind in ("time", "duration") and not (np.abs(values) > 9e12).any():
        with np.errstate(invalid="ignore"):
            return pd.Series(
                np.round(values * 1e6).astype("M8[us]" if kind == "time" else "m8[us]")
            )
    # R's NA is a signalling NaN, at which NumPy would warn.
    return pd.Series(np.where(np.isnan(values), np.nan, values), copy=False)


def _texts(data: Any) -> list[str]:
    return np.asarray(data, np.uint8).tobytes().decode(errors="backslashreplace").split("\0")[:-1]
