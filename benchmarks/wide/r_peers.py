"""The peers in R. Their data is in R before the clock starts."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from rpy2.rinterface import FloatSexpVector, IntSexpVector, StrSexpVector
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.wide.jobs import EFFECT_ROWS, Job, at_new_rows, at_own_rows, of_effect
from r_compare.bridge import from_r, load, prepare

load("biglm", "KernSmooth", "MASS", "mgcv", "np", "robustbase", "sandwich", "splines")

# mgcv's fastest basis at its default size, and B-splines for the packages that have no smooths.
MGCV = {"curve": 's({}, bs="cr")', "by": 's({}, bs="cr", by={})'}
LARGER = {"curve": 's({}, bs="cr", k=30)', "surface": "te({}, k=10)"}
SPLINES = {"curve": "bs({}, df=9)", "by": "bs({}, df=9):{}", "surface": "tensor({})"}
TENSOR = """tensor <<- function(...) tensor.prod.model.matrix(
lapply(list(...), bs, knots = 0.5, Boundary.knots = 0:1, intercept = TRUE))[, -1]"""
MATRIX = "model.matrix(as.formula(formula), data)"
ON_MATRIX = "model.matrix(delete.response(design), data, xlev = levels) %*% coef(fit)"

FILES = {
    "save": "saveRDS(fit, path, compress = FALSE)",
    "load": "readRDS(path)",
}
# `predict` gives a vector, the intervals a list of two, and `robust` the fit and a covariance.
AS_LM = FILES | {
    "predict": "predict(fit, data)",
    "predict_interval": "predict(fit, data, se.fit = TRUE)",
    "partial_effect": 'predict(fit, data, type = "terms", terms = term, se.fit = TRUE)',
    "summary": "capture.output(print(summary(fit)))",
}


@dataclass(frozen=True)
class Calls:
    """R code for each operation. `given` names what is made from the data beforehand."""

    code: dict[str, str]
    style: dict[str, str] = field(default_factory=dict)
    given: dict[str, str] = field(default_factory=dict)
    # Predicts, for a peer that is not timed at it.
    scorer: str | None = None
    blas_threads: int | None = None
    subsampled: bool = False

    @property
    def operations(self):
        return set(self.code)

    def __call__(self, data, path):
        return InR(self, data, path)


def _frame(rows):
    """Numbers and categories, by column. rpy2 would make a text name for each row."""

    def column(own):
        if own.dtype != "category":
            return FloatSexpVector.from_memoryview(memoryview(own.to_numpy(float, copy=True)))
        codes = IntSexpVector.from_memoryview(memoryview(own.cat.codes.to_numpy(np.int32) + 1))
        levels = StrSexpVector(own.cat.categories.tolist())
        return prepare('structure(x, levels = levels, class = "factor")', x=codes, levels=levels)()

    columns = {name: column(own) for name, own in rows.items()}
    return prepare(
        "list2DF(as.list(environment())[names])", names=StrSexpVector([*columns]), **columns
    )()


class InR:
    def __init__(self, calls, data, path):
        self.calls, self.data, self.path = calls, data, str(path)
        threadpool_limits(calls.blas_threads, "blas")
        prepare("set.seed(0)")()
        self.rows = _frame(data.complete)
        used = _frame(data.complete[: data.n_chosen]) if calls.subsampled else self.rows
        self.values = {"data": used, "formula": data.formula(**calls.style)}
        for name, code in calls.given.items():
            self.values[name] = self.prepared(code)()

    def prepared(self, code, **values):
        return prepare(code, **(self.values | values))

    @cached_property
    def model(self):
        return self.prepared(self.calls.code["fit"])()

    def score(self, fit):
        code = self.calls.scorer or self.calls.code["predict"]
        found = self.prepared(f"as.numeric({code})", fit=fit, data=self.data.coded(self.data.new))
        return at_new_rows(self.data, from_r(found()))

    def with_se(self, fit, covariance):
        j = int(prepare('match("x1", names(coef(fit)))', fit=fit)()[0]) - 1
        return self.score(fit) | {"se": float(np.sqrt(from_r(covariance)[j, j]))}

    def job(self, operation, _interface):
        code, data = self.calls.code[operation], self.data
        if operation == "fit":
            return Job(self.prepared(code), self.score)
        if operation == "robust":
            return Job(self.prepared(code), lambda found: self.with_se(*found))
        if operation == "partial_fit":
            parts = self.prepared(peers.in_blocks(data.block_rows))()
            return Job(self.prepared(code, parts=parts), self.score)
        fit, at = self.model, data.new[:EFFECT_ROWS]
        if operation == "load":
            prepare(FILES["save"], fit=fit, path=self.path)()
        scores = {
            "predict": lambda found: at_own_rows(data, np.ravel(found)),
            "predict_interval": lambda found: at_own_rows(data, *map(np.ravel, list(found)[:2])),
            "partial_effect": lambda found: of_effect(data, at, np.array(found[0])),
            "summary": lambda _: self.with_se(fit, prepare("vcov(fit)", fit=fit)()),
            "save": lambda _: self.score(prepare(FILES["load"], path=self.path)()),
            "load": self.score,
        }
        rows = at if operation == "partial_effect" else self.rows
        call = self.prepared(code, fit=fit, data=rows, path=self.path, term=self.term())
        return Job(call, scores[operation])

    def term(self):
        axes = self.data.axes
        if self.calls.style is SPLINES:
            return f"bs({axes[0]}, df = 9)"
        return f"{'s' if len(axes) == 1 else 'te'}({','.join(axes)})" if axes else "z1"


def _and_covariance(fit, covariance):
    return f"fit <- {fit}; list(fit, {covariance})"


def _streamed(first, update):
    return f"fit <- {first}; {peers.updated(update)}"


def bam(threads, discrete=True, style=MGCV):
    fit = peers.bam(threads, discrete=discrete)
    code = AS_LM | {
        "fit": fit,
        "robust": _and_covariance(fit, "vcov(fit, sandwich = TRUE, freq = TRUE)"),
        "predict": peers.predict_bam(False, threads),
        "predict_interval": peers.predict_bam(True, threads),
    }
    if not discrete:
        code["partial_fit"] = _streamed(f"{{ data <- parts[[1]]; {fit} }}", "bam.update")
    return Calls(code, style, blas_threads=1 if threads > 1 else None)


def _robust(name, options=""):
    fit = f"suppressWarnings({name}(as.formula(formula), data{options}))"
    covariance = "vcov(fit)" if name == "lmrob" else "sandwich(fit)"
    return Calls(AS_LM | {"fit": fit, "robust": _and_covariance(fit, covariance)}, SPLINES)


def _on_matrix(fit):
    """The design is ready made. `tensor` has no stored knots, so it spans the unit square."""
    given = {
        "design": f"{TENSOR}; terms(model.frame(as.formula(formula), data))",
        "levels": "lapply(Filter(is.factor, data), base::levels)",
        "x": MATRIX,
        "y": "data$y",
    }
    return Calls({"fit": fit}, SPLINES, given, ON_MATRIX)


_LM = "lm(as.formula(formula), data)"
_LINEAR_PART = "model.matrix(~ . - y - z1, data)[, -1]"
_ROBINSON = {"x": f"as.data.frame({_LINEAR_PART})", "y": "data$y", "z": 'data["z1"]'}

LM = Calls(AS_LM | {"fit": _LM, "robust": _and_covariance(_LM, "sandwich(fit)")})
BIGLM = Calls(
    FILES
    | {
        "fit": f"fit <- {peers.biglm()}; coef(fit); fit",
        "partial_fit": _streamed(peers.biglm("parts[[1]]"), "update"),
        "robust": _and_covariance(peers.biglm(sandwich=True), "vcov(fit)"),
        "predict": AS_LM["predict"],
        "summary": AS_LM["summary"],
    }
)
# A model of as many rows as `SubsampledGAM` keeps, for what comes after the fit.
SMALL_GAM = Calls(
    AS_LM | {"fit": 'gam(as.formula(formula), data = data, method = "REML")'}, MGCV, subsampled=True
)
KERNSMOOTH = Calls(
    FILES
    | {
        "fit": peers.KERNSMOOTH,
        "predict": f"""{{
m <- sapply(fit$curves, function(own) approx(own$x, own$y, data$z1, rule = 2)$y)
m[, 1] + ({_LINEAR_PART} - m[, -1]) %*% coef(fit)
}}""",
    },
    given=_ROBINSON,
)
NP = Calls(
    {"fit": peers.NP_CHOSEN},
    given=_ROBINSON,
    scorer="""fitted(npplreg(
bws = fit$bw, txdat = x, tydat = y, tzdat = z, exdat = data[names(x)], ezdat = data["z1"]))""",
)
LMROB, RLM = _robust("lmrob"), _robust("rlm")
# The default start fails on factors with rare levels.
LMROB_WITH_FACTORS = _robust("lmrob", ', init = "M-S"')
LMROB_ON_MATRIX, RLM_ON_MATRIX = _on_matrix(peers.LMROB), _on_matrix(peers.RLM)
