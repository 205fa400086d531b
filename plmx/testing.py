"""The conformance suite: what every estimator must do, as checks that need no test framework."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from plmx import registry
from plmx.errors import NotFittedError, PlmxError, TooFewRowsError, check_choice
from plmx.estimators.base import Estimator
from plmx.estimators.plugin_state import PLUGIN_ROWS
from plmx.estimators.saving import load
from plmx.plugin import Plugin

__all__ = ["CHECKS", "check_estimator"]

_FORMULAS = ("y ~ x + g + s(z)", "y ~ x + g + z")
# Rounding, and searches that stop a little apart.
_CLOSE = 1e-6


class _RefusedError(Exception):
    """The estimator does not offer what a check is about, and says so."""


@dataclass(frozen=True)
class _Case:
    """`signal` is the mean that the response was made from. The level "a" comes last."""

    template: Any
    frame: pd.DataFrame
    signal: Any

    def new(self, **arguments: Any) -> Any:
        return clone(self.template).set_params(**arguments)

    def fitted(self, data: Any = None) -> Any:
        return self.new().fit(self.frame if data is None else data)

    def streamed(self, *blocks: Any) -> Any:
        model = self.new()
        try:
            model.partial_fit(self.frame[:0])
        except PlmxError as error:
            raise _RefusedError(str(error)) from error
        for block in blocks:
            _expect(model.partial_fit(block) is model, "partial_fit must return the model")
        return model

    def blocks(self) -> list[pd.DataFrame]:
        size = len(self.frame) // 3
        return [self.frame[start : start + size] for start in (0, size, 2 * size)]

    def same(self, model: Any, other: Any, tolerance: float = 0.0) -> None:
        _expect(model.n_obs_ == other.n_obs_, f"n_obs_ is {model.n_obs_}, not {other.n_obs_}")
        for result in (Estimator.coef_table, lambda own: own.predict_interval(self.frame)):
            first, second = (result(own)[["estimate", "se"]] for own in (model, other))
            pd.testing.assert_frame_equal(first, second, rtol=tolerance, atol=tolerance)


def _pickled(model: Any) -> bytes:
    """Without its class, which pickle could not find if it were defined inside a function."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> bool | None:
            return value is type(model) or None

    Pickler(file := BytesIO()).dump(model)
    return file.getvalue()


def _unpickled(model: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, mark: Any) -> type:
            return type(model)

    return Unpickler(BytesIO(_pickled(model))).load()


def _expect(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@contextmanager
def _raises(kind: type[Exception], naming: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        _expect(naming in str(error), f"the error must name {naming}, unlike {str(error)!r}")
    else:
        raise AssertionError(f"a {kind.__name__} must be raised")


def arguments_are_only_stored(case: _Case) -> None:
    model = case.new()
    before = pickle.dumps(model.get_params(deep=False))
    _expect(model.fit(case.frame) is model, "fit must return the model")
    if not isinstance(model.random_state, np.random.Generator | np.random.RandomState):
        _expect(pickle.dumps(model.get_params(deep=False)) == before, "fit changed an argument")
    with _raises(PlmxError, "formula"):
        type(model)(formla="y ~ x")


def an_unfitted_model_says_so(case: _Case) -> None:
    with _raises(NotFittedError):
        case.new().predict(case.frame)
    with _raises(TooFewRowsError):
        case.fitted(case.frame[:1]).coef_table()


def the_signal_is_found(case: _Case) -> None:
    found = np.corrcoef(case.fitted().predict(case.frame), case.signal)[0, 1]
    _expect(found > 0.8, f"predictions have a correlation of {found:.2f} with the true mean")


def results_agree(case: _Case) -> None:
    model = case.fitted()
    table, predicted = model.coef_table(), model.predict(case.frame)
    _expect((table.se > 0).all() and table.p_value.between(0, 1).all(), f"bad errors:\n{table}")
    np.testing.assert_allclose(np.diag(model.vcov()), table.se**2)
    np.testing.assert_array_equal(model.coef_, table.estimate.drop("Intercept", errors="ignore"))
    mean, new = (model.predict_interval(case.frame, kind=own) for own in ("mean", "observation"))
    np.testing.assert_allclose(mean.estimate, predicted, _CLOSE, _CLOSE)
    _expect((mean.lower < mean.upper).all(), "an interval for the mean is empty")
    _expect((new.se >= mean.se).all(), "a new response must be less certain than its mean")
    for smooth in model.smooth_table().index:
        effect = model.partial_effect(smooth)[["estimate", "se"]]
        _expect(np.isfinite(effect.to_numpy()).all(), f"the effect of {smooth} is not finite")
    _expect(all(name in repr(model.summary()) for name in table.index), "the summary lacks a term")


def fit_forgets_earlier_rows(case: _Case) -> None:
    model = case.fitted(case.frame[::2])
    model.predict(case.frame)
    case.same(model.set_params(**case.new().get_params(deep=False)).fit(case.frame), case.fitted())


def data_is_neither_changed_nor_shared(case: _Case) -> None:
    columns = {name: own.to_numpy(copy=True) for name, own in case.frame.items()}
    model = case.fitted(columns)
    pd.testing.assert_frame_equal(pd.DataFrame(columns), case.frame)
    for own in columns.values():
        own[:] = own[0]
    case.same(model, case.fitted())


def each_row_is_predicted_alone(case: _Case) -> None:
    model, frame = case.fitted(), case.frame
    levels = pd.Categorical(frame.g, ["c", "unused", "b", "a"])
    changed = frame.assign(g=levels).drop(columns="y").iloc[::-1, ::-1]
    np.testing.assert_allclose(model.predict(changed)[::-1], model.predict(frame), _CLOSE, _CLOSE)
    np.testing.assert_allclose(model.predict(frame[:1]), model.predict(frame)[:1], _CLOSE, _CLOSE)


def missing_values_are_dropped(case: _Case) -> None:
    holed = pd.concat([case.frame, case.frame[:7].assign(x=np.nan)]).assign(unused=np.nan)
    if case.template.missing == "raise":
        with _raises(PlmxError, "'x'"):
            case.fitted(holed)
        return
    model = case.fitted(holed)
    _expect(model.n_dropped_ == 7, f"n_dropped_ is {model.n_dropped_}, not 7")
    np.testing.assert_array_equal(np.isnan(model.predict(holed)), holed.x.isna())
    case.same(model, case.fitted(), _CLOSE)


def bad_input_is_refused_and_changes_nothing(case: _Case) -> None:
    model = case.fitted()
    with _raises(PlmxError, "'x'"):
        model.fit(case.frame.assign(x=np.inf))
    with _raises(PlmxError, "'new'"):
        model.predict(case.frame.assign(g="new"))
    case.same(model, case.fitted())


def aliased_columns_do_no_harm(case: _Case) -> None:
    model = case.new(formula=f"{case.template.formula} + twice")
    frame = case.frame.assign(twice=2 * case.frame.x)
    found = np.corrcoef(model.fit(frame).predict(frame), case.fitted().predict(frame))[0, 1]
    _expect(found > 0.95, "a copy of a column changed the predictions")


def threads_and_sources_do_not_matter(case: _Case) -> None:
    if "n_threads" in case.template.get_params():
        case.same(*(case.new(n_threads=count).fit(case.frame) for count in (1, 2)))
    case.same(case.fitted(iter(case.blocks())), case.fitted(case.blocks()), _CLOSE)


def a_stream_equals_one_fit(case: _Case) -> None:
    first, *rest = case.blocks()
    case.same(case.streamed(first[:1], first[:0], first[1:], *rest), case.fitted(), _CLOSE)


def summaries_merge(case: _Case) -> None:
    """Only the second shard has the baseline. A plugin's are too long to wait as rows."""
    *early, late = case.blocks()
    copies = 1 + PLUGIN_ROWS // len(late) if isinstance(case.template, Plugin) else 1
    shards = [pd.concat(own * copies) for own in (early, [late])]
    first, second = map(case.streamed, shards)
    before = _pickled(second)
    _expect(first.merge(second) is first, "merge must return the model")
    _expect(_pickled(second) == before, "merge changed the other model")
    case.same(first, case.fitted(pd.concat(shards)), _CLOSE)


def asking_does_not_disturb_a_stream(case: _Case) -> None:
    first, *rest = case.blocks()
    model = case.streamed(first)
    for block in rest:
        model.coef_table()
        with _raises(PlmxError):
            model.partial_fit(block.assign(z=np.inf))
        model.partial_fit(block)
    case.same(model, case.streamed(first, *rest))


def memory_is_bounded(case: _Case) -> None:
    model, sizes = case.streamed(case.frame), []
    if model._stream.plan.max_rows is not None:
        raise _RefusedError("This method keeps every row, up to a stated limit.")
    for _ in range(11):
        try:
            sizes.append(len(_pickled(model.merge(deepcopy(model)))))
        except PlmxError as error:
            raise _RefusedError(str(error)) from error
    _expect(sizes[-1] < 3 * sizes[-3], "four times the rows took over three times the memory")


def _saved(model: Any) -> Any:
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model.plmx"))
        return load(Path(folder, "model.plmx"))


def copies_give_the_same_results(case: _Case) -> None:
    model = case.fitted()
    for copy in (_unpickled(model), _saved(model)):
        _expect(type(copy) is type(model), f"the copy is a {type(copy).__name__}")
        case.same(copy, model, 1e-10)
    with _raises(NotFittedError):
        _saved(case.new()).predict(case.frame)


def a_saved_stream_goes_on(case: _Case) -> None:
    first, second, third = case.blocks()
    model = case.streamed(first, second)
    case.same(_saved(model).partial_fit(third), model.partial_fit(third), 1e-10)


CHECKS: tuple[Callable[[_Case], None], ...] = (
    arguments_are_only_stored,
    an_unfitted_model_says_so,
    the_signal_is_found,
    results_agree,
    fit_forgets_earlier_rows,
    data_is_neither_changed_nor_shared,
    each_row_is_predicted_alone,
    missing_values_are_dropped,
    bad_input_is_refused_and_changes_nothing,
    aliased_columns_do_no_harm,
    threads_and_sources_do_not_matter,
    a_stream_equals_one_fit,
    summaries_merge,
    asking_does_not_disturb_a_stream,
    memory_is_bounded,
    copies_give_the_same_results,
    a_saved_stream_goes_on,
)


def check_estimator(
    estimator: Any,
    *,
    response: Callable[[Any], Any] | None = None,
    expected_failures: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Run every check, and raise one `AssertionError` that lists those that fail.

    `estimator` is a model, a class or a registry name. Its arguments are kept, except that the
    checks bring their own formula and rows. `response` turns their response, which is positive,
    into one that the model takes. `expected_failures` maps a check's name to the reason why it
    must fail. Returns each check's outcome by name.
    """
    model = registry.get(estimator) if isinstance(estimator, str) else estimator
    model = model() if isinstance(model, type) else model
    _expect(isinstance(model, Estimator), f"{type(model).__name__} is not a plmx.Estimator.")
    expected, outcomes = dict(expected_failures or {}), {}
    errors: dict[str, Exception] = {}
    for name in expected:
        check_choice("A key of expected_failures", name, [own.__name__ for own in CHECKS])
    case = _case(model, response)
    with _named(type(model)):
        for check in CHECKS:
            name = check.__name__
            try:
                check(case)
            except _RefusedError as refusal:
                outcomes[name] = f"skipped: {refusal}"
            except Exception as error:
                outcomes[name] = f"failed as expected: {expected.get(name)}"
                errors |= {} if name in expected else {name: error}
            else:
                outcomes[name] = "passed"
                errors |= {name: AssertionError("it was to fail")} if name in expected else {}
    if errors:
        lines = [f"- {name}: {type(own).__name__}: {own}" for name, own in errors.items()]
        heading = f"{type(model).__name__} fails {len(errors)} of {len(CHECKS)} checks:"
        raise AssertionError("\n".join([heading, *lines])) from next(iter(errors.values()))
    return outcomes


def _case(model: Any, response: Callable[[Any], Any] | None) -> _Case:
    """With a smooth if the model takes one, and with few rows if they are enough for it."""
    template = clone(model).set_params(formula=_FORMULAS[0])
    if template.smooth is not None:
        template.set_params(smooth=None)
    case = _simulated(template, response, 100)
    try:
        case.new()._opened(case.frame, None, None)
    except PlmxError:
        template.set_params(formula=_FORMULAS[1])
    try:
        case.fitted(case.frame[::2]).coef_table()
    except Exception as error:
        # Any other failure is for the checks to report.
        return _simulated(template, response, 1000) if isinstance(error, TooFewRowsError) else case
    return case


def _simulated(model: Any, response: Callable[[Any], Any] | None, block_rows: int) -> _Case:
    rng, n_rows = np.random.default_rng(0), 3 * block_rows
    x, z = rng.uniform(-1, 1, n_rows), rng.uniform(0, 1, n_rows)
    level = np.r_[rng.integers(1, 3, 2 * block_rows), rng.integers(0, 3, block_rows)]
    signal = 8 + 2 * x + np.sin(2 * np.pi * z) + 0.5 * level
    y = pd.Series(signal + rng.normal(0, 0.5, n_rows))
    frame = pd.DataFrame({"y": response(y) if response else y, "x": x, "z": z})
    frame["g"] = np.array(["a", "b", "c"], dtype=object)[level]
    extras = {model.weights: rng.uniform(0.5, 2, n_rows), model.cluster: np.arange(n_rows) % 30}
    frame = frame.assign(**{str(name): own for name, own in extras.items() if name is not None})
    return _Case(model, frame, signal)


@contextmanager
def _named(estimator: type) -> Iterator[None]:
    """A class that is still being written may have no name to be saved under."""
    try:
        registry.name_of(estimator)
        name = None
    except PlmxError:
        name = f"(checking {id(estimator)})"
        registry.register(name, estimator)
    try:
        yield
    finally:
        if name is not None:
            registry.unregister(name)
