"""A loaded model is the model that was saved."""

import datetime as dt
import enum
import pickle
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import plmx
from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, SubsampledGAM
from plmx.bases import KINDS
from plmx.families import FAMILIES
from plmx.formula.parser import MAX_DEPTH
from plmx.saving.kinds import STATES
from tests.saving.models import MODELS, PLM, assert_same_results, continued, harmonic, rows
from tests.tables import streamed

NEW = rows(12, 5)


@pytest.mark.parametrize("name", [own for own in MODELS if own != "unfitted"])
def test_copies_give_every_result_and_go_on(name, reloaded, tmp_path):
    model = pickle.loads(pickle.dumps(MODELS[name]()))
    joblib.dump(model, tmp_path / "model.joblib")
    mapped = joblib.load(tmp_path / "model.joblib", mmap_mode="r")
    copies = [reloaded(reloaded(model)), mapped, reloaded(mapped)]
    for copy in copies:
        assert_same_results(copy, model, NEW)
    before = pickle.loads(pickle.dumps(model))
    if continued(model, NEW):
        model.merge(before)
        for copy in copies:
            assert_same_results(copy.partial_fit(NEW).merge(reloaded(before)), model, NEW, 1e-12)


@pytest.mark.parametrize("name", [*STATES, "harmonic"])
def test_a_loaded_model_draws_the_same_picture(name, reloaded):
    def pixels(model):
        figure = np.ravel(model.plot())[0].figure
        figure.canvas.draw()
        drawn = np.array(figure.canvas.buffer_rgba())
        plt.close(figure)
        return drawn

    model = MODELS[name]()
    np.testing.assert_array_equal(pixels(reloaded(model)), pixels(model))


def _variants():
    for cov_type in ("hc0", "hc2", "cluster"):
        errors = {"cov_type": cov_type, "cluster": "firm" if cov_type == "cluster" else None}
        yield IncrementalOLS("y ~ 0 + g:x1 + factor(count > 1)", **errors)
        yield GAM("y ~ g + s(z, by=x1) + ti(z, u)", weights="w", **errors)
        yield ModalPLM(PLM, bandwidth="mode", **errors)
        for method in ("pooled", "blockwise", "exact"):
            yield OnlinePLM(PLM, method=method, density_weighted=True, bandwidth="cv", **errors)
    yield OnlinePLM("y ~ g + s(z, u)", bandwidth="plugin", max_cells=64)
    yield OnlinePLM("y ~ s(z, u, x1)", method="blockwise", bandwidth=1.0)
    for basis in KINDS:
        yield GAM(f'y ~ s(z, bs="{basis}") + s(factor(firm), x1, bs="re")', criterion="gcv")
        yield GAM(f'count ~ g + s(z, bs="{basis}", k=7) + s(w > 1)', family="poisson")
    for family, kind in FAMILIES.items():
        response = {"binomial": "won", "gamma": "size", "gaussian": "size"}.get(family, "count")
        for link in kind.links:
            yield GAM(f"{response} ~ s(z, k=4)", family=family, link=link, cov_type="hc0")
    for method in ("variance", "leverage", "uniform"):
        yield SubsampledGAM("count ~ g + s(z)", family="poisson", n_rows=90, method=method)
    yield ModalPLM("y ~ te(z, u) + s(x1, x2, k=10)", solver="em", bandwidth=np.inf)
    yield BayesianPLM("y ~ g + s(z, u)", knots="published", weights="w")
    yield BayesianPLM(PLM, n_knots=4, prior={"mu": "ml", "V": np.eye(4)}, length_scale={"z": 1})
    yield BayesianPLM(PLM, method="gp")


@pytest.mark.filterwarnings("ignore::plmx.ConvergenceWarning")
@pytest.mark.parametrize("model", [*_variants()], ids=lambda own: type(own).__name__)
def test_every_method_family_basis_and_covariance(model, reloaded):
    model.fit(rows(150))
    assert_same_results(reloaded(model), model, rows(150)[:9])


BERLIN = ZoneInfo("Europe/Berlin")
DAYS = ["2020-01-01", "2020-07-01 00:00:00.000000001", "2021-01-01"]
LABELS = {
    "large": np.array([2**53, 2**53 + 1, 2**63 - 1]),
    "unsigned": np.array([2**64 - 1, 2**64 - 2, 0], dtype=np.uint64),
    "huge": pd.Categorical([10**30, 10**30 + 1, -1]),
    "floats": np.array([0.1, -0.0, np.inf], dtype=np.float32),
    "booleans": np.array([True, False, True]),
    "text": np.array(["工资", "é\0\n", "\U0001f600'\""], dtype=object),
    "mixed": np.array(["1", 1, ("a", 2.5)], dtype=object),
    "bytes": np.array([b"\xff", b"", b"a"], dtype=object),
    "times": pd.to_datetime(DAYS, format="ISO8601"),
    "zoned": pd.Categorical(pd.to_datetime(DAYS, format="ISO8601").tz_localize(BERLIN)),
    "datetimes": np.array(
        ["never", dt.datetime(2020, 10, 25, 2, 30, tzinfo=BERLIN), dt.timedelta(1)], dtype=object
    ),
    "dates": pd.Categorical([dt.date(1, 1, 1), dt.date(2020, 2, 29), dt.date(9999, 1, 1)]),
    "clock": np.array([dt.time(1), dt.time(2, 3, 4, 5), dt.time(23)]),
    "durations": pd.to_timedelta([1, 2, 10**15]),
    "periods": pd.Categorical(pd.period_range("2020Q1", periods=3, freq="Q")),
    "intervals": pd.cut([1, 5, 9], 3),
    "decimals": pd.Categorical([Decimal("0.10"), Decimal("1e-30"), Decimal(10**20 + 1)]),
    "fractions": pd.Categorical([Fraction(1, 3), Fraction(2, 3), Fraction(1)]),
    "uuids": np.array([uuid.UUID(int=own) for own in range(3)]),
    "ordered": pd.Categorical(["b", "a", "c"], ["c", "unused", "b", "a"]),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_of_every_type(labels, reloaded):
    frame = rows(60)
    frame["g"] = labels[np.arange(60) % 3]
    models = [
        IncrementalOLS("y ~ x1 * factor(g)").partial_fit(frame),
        IncrementalOLS("y ~ x1", cov_type="cluster", cluster="g").fit(frame),
        harmonic()("y ~ factor(g)").fit(frame),
    ]
    for model in models:
        copy = reloaded(model)
        assert_same_results(copy, model, frame)
        assert_same_results(copy.partial_fit(frame), model.partial_fit(frame), frame)
    effects = [own.partial_effect("factor(g)", frame) for own in (models[0], reloaded(models[0]))]
    pd.testing.assert_frame_equal(*effects)


KNOTS = {"z": [-1.0, -0.2, 0.3, 1.0]}


@pytest.mark.parametrize(
    "model",
    [
        GAM(PLM, knots={"z": np.array(KNOTS["z"], dtype=">f4")}, sp=[None]),
        GAM(PLM, knots={"z": pd.Series(KNOTS["z"], list("abcd"))}, sp=[np.nan]),
        GAM(PLM, knots={"z": range(-2, 3)}, max_iter=np.int64(50)),
        BayesianPLM(PLM, knots=pl.DataFrame(KNOTS), length_scale=pd.Series({"z": 0.5})),
        BayesianPLM(PLM, knots=pl.DataFrame(KNOTS).to_arrow(), random_state=2**70),
        BayesianPLM(PLM, knots=pd.DataFrame(KNOTS, [4, 3, 2, 1]).assign(note="a")),
        OnlinePLM(PLM, bandwidth=(np.float32(0.5),)),
    ],
    ids=lambda own: type(own).__name__,
)
def test_arguments_survive_and_still_match(model, reloaded):
    assert_same_results(reloaded(model).fit(rows()), clone(model).fit(rows()), NEW)
    copy = reloaded(model.fit(rows()))
    assert_same_results(
        copy.merge(model).partial_fit(NEW), model.merge(model).partial_fit(NEW), NEW
    )


@pytest.mark.parametrize(
    "seed",
    [
        np.random.RandomState(3),
        *(
            np.random.Generator(getattr(np.random, own)(3))
            for own in ("MT19937", "Philox", "SFC64")
        ),
        np.random.default_rng(3),
    ],
)
def test_a_generator_goes_on_from_where_it_was(seed, reloaded):
    model = BayesianPLM(PLM, n_knots=5, random_state=seed).fit(rows())
    copy = reloaded(model)
    for _ in range(2):
        np.testing.assert_array_equal(copy.sample(5)["x1"], model.sample(5)["x1"])


def test_arrays_dates_and_the_deepest_formula(reloaded):
    frame = rows().assign(day=pd.date_range("2020-01-01", periods=80, tz=BERLIN))
    X = frame[["x1", "z"]].to_numpy()
    for model in (OnlinePLM(smooth=[1]), GAM()):
        model.partial_fit(X, frame.y, frame.w)
        np.testing.assert_array_equal(reloaded(model).predict(X), model.predict(X))
    depth = MAX_DEPTH // 3
    for model in (
        OnlinePLM("y ~ . - day - won + s(day)", bandwidth=pd.Timedelta("9D")),
        IncrementalOLS(f"y ~ {'abs(1 + ' * depth}x1{')' * depth} + I(0.1234567890123456789 * u)"),
    ):
        assert_same_results(reloaded(model.fit(frame)), model, frame)


def test_models_with_few_rows_or_none(reloaded):
    frame = rows()
    for make in (IncrementalOLS, GAM, OnlinePLM, BayesianPLM):
        formula = "y ~ x1" if make is IncrementalOLS else "y ~ x1 + s(z)"
        for start in (frame[:0], frame[:3].assign(x1=np.nan), frame[:1]):
            for model in (make(formula).partial_fit(start), make(formula).fit(start)):
                copy = reloaded(model)
                with pytest.raises(plmx.TooFewRowsError):
                    copy.coef_table()
                assert_same_results(copy.partial_fit(frame), model.partial_fit(frame), NEW)
    halved = IncrementalOLS("y ~ g").fit(frame).remove(frame[frame.g == "a"])
    assert_same_results(reloaded(halved).partial_fit(frame), halved.partial_fit(frame), NEW)
    with pytest.raises(plmx.TooFewRowsError):
        reloaded(ModalPLM(PLM).fit(frame[:1])).coef_table()


def test_removal_submodels_and_derived_models(reloaded):
    frame = rows(200)
    model = IncrementalOLS("y ~ x1 + x2 + g", cov_type="hc1").partial_fit(frame)
    assert_same_results(reloaded(model).remove(frame[:50]), model.remove(frame[:50]), NEW)
    small = model.submodel("~ x2 + g")
    assert_same_results(reloaded(model).submodel("~ x2 + g"), small, NEW)
    assert_same_results(reloaded(small).partial_fit(NEW), small.partial_fit(NEW), NEW)
    for formula in ("y ~ s(z) + te(u, x1)", 'y ~ s(z, u, k=9) + s(x1, bs="cr")'):
        modal = ModalPLM(formula).fit(frame)
        copy = reloaded(modal).least_squares(frame)
        assert_same_results(copy, modal.least_squares(frame), NEW, 1e-9)


def test_arguments_that_were_changed_after_the_fit_stay_changed(reloaded):
    copy = reloaded(IncrementalOLS("y ~ x1").fit(rows()).set_params(ridge=2.0))
    assert copy.ridge_ == 0
    with pytest.raises(plmx.PlmxError, match="ridge were changed"):
        copy.partial_fit(NEW)


def test_streams_go_on_in_a_new_process(tmp_path):
    frame = rows(6000)
    frame[4500:].to_pickle(tmp_path / "rest")
    models = [IncrementalOLS("y ~ x1 + z"), OnlinePLM(PLM, cov_type="hc1"), GAM(PLM)]
    models += [BayesianPLM(PLM, n_knots=8), OnlinePLM(PLM, method="blockwise", bandwidth=0.2)]
    for number, model in enumerate(models):
        streamed(model, frame[:4500], 410).save(tmp_path / f"{number}.plmx")
    script = (
        "import pathlib, sys, pandas, plmx\n"
        "folder = pathlib.Path(sys.argv[1])\n"
        "for path in folder.glob('*.plmx'):\n"
        "    plmx.load(path).partial_fit(pandas.read_pickle(folder / 'rest')).save(path)\n"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    for number, model in enumerate(models):
        copy = plmx.load(tmp_path / f"{number}.plmx")
        assert_same_results(copy, model.partial_fit(frame[4500:]), NEW, 1e-12)


def _rows_held(model, frame, path):
    model.fit(frame).save(path)
    numbers = np.frombuffer(data := zipfile.ZipFile(path).read("arrays.bin"), count=len(data) // 8)
    shifted = np.frombuffer(data, count=len(data) // 8 - 1, offset=4)
    return {name: int(frame[name].isin(np.r_[numbers, shifted]).sum()) for name in ("y", "z", "u")}


def test_a_file_holds_only_the_rows_that_the_manual_states(tmp_path):
    frame, path = rows(20_000), tmp_path / "model.plmx"
    formula = "y ~ x1 + s(z, k=6)"
    for model, most in [
        (IncrementalOLS("y ~ x1 + z"), 10),
        (ModalPLM(formula), 16_384),
        (GAM(formula, cov_type="hc1"), 4096 + 10),
        (SubsampledGAM(formula, n_rows=100, method="uniform"), 100),
    ]:
        held = _rows_held(model, frame, path)
        assert held["u"] == 0
        assert held["y"] <= (10 if isinstance(model, ModalPLM) else most)
        assert 0 < max(held.values()) <= most


def test_what_no_file_can_hold_is_refused_before_anything_is_written(tmp_path):
    Colour = enum.Enum("Colour", "RED BLUE")
    frame = rows().assign(g=np.array(list(Colour) * 40))
    with pytest.raises(plmx.PlmxError, match=r"cannot hold <Colour\."):
        IncrementalOLS("y ~ x1", cov_type="cluster", cluster="g").fit(frame).save(tmp_path / "a")
    with pytest.raises(plmx.PlmxError, match="Mine has no name"):
        type("Mine", (GAM,), {})().save(tmp_path / "a")
    assert not list(tmp_path.iterdir())
