"""The peers in Python. Each operation is a method that returns a `Job`."""

import pickle
from functools import cached_property

import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression, Ridge

from benchmarks import peers
from benchmarks.wide.jobs import EFFECT_ROWS, Job, at_new_rows, at_own_rows, of_effect


class Regressor:
    """A peer with scikit-learn's verbs. A subclass gives `empty`, and may give its own `form`."""

    operations = frozenset({"fit", "predict", "save", "load"})

    def __init__(self, data, path, setting=None):
        self.data, self.path, self.setting = data, path, setting
        self.X, self.y = self.form(data.complete), data.complete.y.to_numpy()

    def job(self, operation, _interface):
        return getattr(self, operation)()

    def form(self, frame):
        return self.data.dummies(frame).to_numpy()

    def fitted(self):
        return self.empty().fit(self.X, self.y)

    def predicted(self, model, X):
        return model.predict(X)

    @cached_property
    def model(self):
        return self.fitted()

    def score(self, model):
        new = self.form(self.data.coded(self.data.new))
        return at_new_rows(self.data, self.predicted(model, new))

    def fit(self):
        return Job(self.fitted, self.score)

    def predict(self):
        model = self.model
        return Job(lambda: self.predicted(model, self.X), lambda own: at_own_rows(self.data, own))

    def loaded(self):
        return pickle.loads(self.path.read_bytes())

    def save(self):
        model = self.model
        return Job(
            lambda: self.path.write_bytes(pickle.dumps(model)), lambda _: self.score(self.loaded())
        )

    def load(self):
        self.save().call()
        return Job(self.loaded, self.score)


class ScikitLearn(Regressor):
    def empty(self):
        return Ridge(0, solver="cholesky") if self.setting == "cholesky" else LinearRegression()


class PolarsOLS(Regressor):
    operations = frozenset({"fit"})

    def form(self, frame):
        return pl.from_pandas(self.data.dummies(frame).assign(y=frame.y))

    def fit(self):
        fit = peers.polars_ols(self.X.columns[:-1], self.setting)
        return Job(lambda: self.X.select(fit), self.score)

    def predicted(self, model, X):
        coefficients = peers.polars_ols_coefficients(model)
        return coefficients[0] + X.drop("y").to_numpy() @ coefficients[1:]


class Glum(Regressor):
    """It takes a factor as codes."""

    operations = Regressor.operations | {"robust"}

    def form(self, frame):
        return frame[self.data.linear + self.data.factors]

    def empty(self):
        from glum import GeneralizedLinearRegressor

        return GeneralizedLinearRegressor(alpha=0, drop_first=True, solver=self.setting)

    def robust(self):
        def fit():
            model = self.fitted()
            return model, model.std_errors(self.X, self.y, robust=True)

        return Job(fit, lambda found: self.score(found[0]) | {"se": float(found[1][1])})


class MgcvRust(Regressor):
    operations = frozenset({"fit", "predict", "predict_interval", "partial_effect", "summary"})

    def form(self, frame):
        linear = self.data.dummies(frame)
        self.linear = list(linear.columns)
        codes = [frame[own].cat.codes for own in self.data.random]
        return np.column_stack([linear, frame[self.data.axes], *codes]).astype(float)

    def empty(self):
        data, (method, discrete, k) = self.data, self.setting
        return peers.mgcv_rust(self.linear, data.axes, method, k, data.random, discrete)

    def predict_interval(self):
        model = self.model
        return Job(
            lambda: model.predict_ci(self.X),
            lambda found: at_own_rows(self.data, found[0], (found[2] - found[1]) / 3.92),
        )

    def partial_effect(self):
        model = self.model
        return Job(
            lambda: model.partial_effect("z1", EFFECT_ROWS),
            lambda found: of_effect(self.data, found, found.effect),
        )

    def summary(self):
        model = self.model
        return Job(lambda: str(model.summary()), lambda _: self.score(model))


class GaussianProcess(Regressor):
    """It is given the true slopes."""

    operations = Regressor.operations | {"predict_interval"}

    def form(self, frame):
        return frame[self.data.axes].to_numpy(), self.data.mean(frame) - self.data.effect(frame)

    def fitted(self):
        axes, line = self.X
        return peers.gaussian_process(axes.shape[1]).fit(axes, self.y - line)

    def predicted(self, model, X):
        return model.predict(X[0]) + X[1]

    def predict_interval(self):
        model, (axes, line) = self.model, self.X
        return Job(
            lambda: model.predict(axes, return_std=True),
            lambda found: at_own_rows(self.data, found[0] + line),
        )
