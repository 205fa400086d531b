"""Fit every estimator with an installed plmx that has only its required dependencies."""

import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import plmx

assert Path(plmx.__file__).is_relative_to(sys.prefix), plmx.__file__
assert not any(map(find_spec, ["Cython", "dask", "matplotlib", "polars", "pyarrow", "rpy2"]))
for name in ("py.typed", "plmx.R", "_ext/gram.pyi"):
    assert (Path(plmx.__file__).parent / name).is_file(), name

case = plmx.datasets.plm_case(2)
blocks = [case.sample(1000, seed) for seed in range(3)]
assert len(plmx.registry.names()) == 6
for name in plmx.registry.names():
    formula = "y ~ x1 + x2 + x3 + " + ("sin(3.14159 * z)" if name == "incremental_ols" else "s(z)")
    model = plmx.registry.create(name, formula).fit(iter(blocks))
    slopes = model.coef_table().loc[["x1", "x2", "x3"]]
    assert (np.abs(slopes.estimate - case.beta) < 4 * slopes.se).all(), model.summary()
    errors = model.predict_interval(case.grid()).estimate - case.g(case.grid())
    assert np.abs(errors).mean() < 0.2, name
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model.plmx"))
        assert "x1" in str(plmx.load(Path(folder, "model.plmx")).summary())

for library, call in [("matplotlib", model.plot), ("rpy2", lambda: plmx.r.to_r(model))]:
    try:
        call()
    except ImportError as error:
        message = str(error)
    else:
        message = "no error"
    assert f"pip install {library}" in message, message

print(f"plmx {plmx.__version__} fitted all six estimators on Python {sys.version.split()[0]}.")
