import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plmx import GAM, ConvergenceWarning, PlmxError, SubsampledGAM, select_rows
from plmx.datasets import additive_model
from plmx.solvers.subsample import METHODS

FORMULA = "y ~ s(x1) + s(x2)"
BLIND = [own for own in METHODS if own != "matched"]
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module")
def data():
    return additive_model(2).sample(4000, 0)


def test_the_default_method_follows_the_formula(data):
    assert_array_equal(select_rows(FORMULA, data, 200), select_rows(FORMULA, data, 200, "matched"))
    blind = select_rows("~ s(x1) + s(x2)", data[["x1", "x2"]], 200)
    assert_array_equal(blind, select_rows(FORMULA, data, 200, "orthogonal"))
    assert_array_equal(blind, select_rows(FORMULA, data[["x1", "x2"]], 200, "orthogonal"))


@each_method
def test_the_seed_decides_the_rows_and_the_threads_do_not(method):
    data = additive_model(2).sample(70_000, 0)
    first, same, other = (
        select_rows(FORMULA, data, 300, method, random_state=seed, n_threads=count)
        for seed, count in [(1, 1), (1, 3), (2, 1)]
    )
    assert len(set(first)) == 300
    assert_array_equal(first, same)
    assert set(first) != set(other)


@each_method
def test_the_estimator_and_any_source_give_the_same_rows(data, method):
    rows, weights = select_rows(FORMULA, data, 200, method, return_weights=True)
    model = SubsampledGAM(FORMULA, n_rows=200, method=method).fit(data)
    assert_array_equal(model.rows_, rows)
    assert_array_equal(model.row_weights_, weights)
    blocks = [data[:1], data[:0], data[1:1500], data[1500:]]
    for source in blocks, pl.from_pandas(data), data.assign(id=np.arange(4000), void=np.nan):
        assert_array_equal(select_rows(FORMULA, source, 200, method), rows)


@each_method
def test_positions_count_the_dropped_rows(data, method):
    holed = data.assign(w=1.0).set_axis(np.arange(4000)[::-1] + 7)
    holed.iloc[::3, 0], holed.iloc[1::9, 3] = np.nan, 0.0
    usable = np.flatnonzero(holed.x1.notna() & (holed.w > 0))
    expected = usable[select_rows(FORMULA, holed.iloc[usable], 200, method, weights="w")]
    for source in holed, [holed.iloc[:1], holed.iloc[1:900], holed.iloc[900:]]:
        assert_array_equal(select_rows(FORMULA, source, 200, method, weights="w"), expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("method", BLIND)
def test_rows_can_be_labelled_in_rounds(data, method, family):
    truth = np.random.default_rng(0).poisson(np.exp(data.x1))
    known, rows = data.assign(y=np.nan), np.array([], dtype=int)
    for count in 100, 200, 300:
        more = select_rows(FORMULA, known, count, method, labelled=rows, family=family)
        assert_array_equal(more[: len(rows)], rows)
        assert len(set(more)) == count
        known.loc[rows := more, "y"] = truth[more]
    model = SubsampledGAM(FORMULA, n_rows=300, method=method, family=family).fit(known)
    assert set(model.rows_) == set(rows)


@pytest.mark.parametrize("method", ["orthogonal", "variance"])
def test_new_rows_make_up_for_lopsided_labelled_ones(data, method):
    low = data.x1 < 0.03
    rows = select_rows(FORMULA, data, low.sum() + 200, method, labelled=low)
    assert_array_equal(rows[: low.sum()], np.flatnonzero(low))
    assert data.x1[rows[low.sum() :]].gt(0.1).mean() > 0.93


def test_matched_rows_make_up_for_labelled_ones(data):
    rows = select_rows(FORMULA, data, 600, labelled=np.arange(50))
    assert_array_equal(rows[:50], np.arange(50))
    residuals = GAM(FORMULA).fit(data).residuals(data)
    assert abs(residuals[rows].mean()) < 0.05 * residuals.std() / np.sqrt(600)


@each_method
def test_every_level_of_the_bike_weather_is_kept(shared_data, method):
    bike = pd.read_csv(shared_data / "bike_hour.csv")
    for seed in range(3):
        rows = select_rows(
            "cnt ~ s(temp) + factor(weathersit)", bike, 200, method, random_state=seed
        )
        assert set(bike.weathersit[rows]) == {1, 2, 3, 4}


@each_method
def test_rare_cells_and_groups_are_kept(data, method):
    frame = data.assign(a=np.tile(["p", "q"], 2000), b="u", by="v", group=np.arange(4000) % 7)
    frame.loc[[10, 11], "b"], frame.loc[20, "by"], frame.loc[30, "group"] = "rare", "rare", 99
    formula = 'y ~ a*b + s(x1, by=by, k=4) + s(factor(group), bs="re")'
    assert {10, 11, 20, 30} <= set(select_rows(formula, frame, 60, method))


@pytest.mark.filterwarnings("ignore::plmx.ConvergenceWarning")
@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes")])
@each_method
def test_both_classes_of_a_rare_outcome_are_kept(data, method, classes):
    frame = data.assign(y=np.take(classes, np.isin(np.arange(4000), [5, 1500, 3000]) * 1))
    for seed in range(3):
        rows = select_rows("y ~ x1 + x2", frame, 40, method, random_state=seed)
        assert frame.y[rows].nunique() == 2


@each_method
def test_a_predictor_that_is_nearly_constant_still_varies(data, method):
    row = np.arange(4000)
    frame = data.assign(
        flag=row == 7, dose=np.where(row > 3997, data.x2, 0), a=row % 2, b=1 - row % 2 + (row == 9)
    )
    for seed in range(3):
        rows = select_rows("y ~ flag + dose + a*b + x1", frame, 40, method, random_state=seed)
        assert {7, 9} <= set(rows)
        assert frame.dose[rows].max() > 0


@pytest.mark.filterwarnings("ignore::plmx.ConvergenceWarning")
@pytest.mark.parametrize("family", ["poisson", "binomial"])
@each_method
def test_an_event_is_kept_among_rare_counts_or_proportions(data, method, family):
    frame = data.assign(y=0.0, trials=4)
    frame.loc[[5, 1500, 3000], "y"] = [1, 2, 1] if family == "poisson" else [0.25, 0.5, 0.25]
    for seed in range(3):
        arguments = {"family": family, "weights": "trials", "random_state": seed}
        assert frame.y[select_rows("y ~ x1", frame, 40, method, **arguments)].max() > 0


@pytest.mark.parametrize("method", ["orthogonal", "variance"])
def test_the_order_of_the_table_does_not_decide_between_equal_rows(method):
    rows = select_rows("~ g", {"g": np.tile(["a", "b"], 1000)}, 200, method)
    # The mean of random positions has a standard error of 39.
    assert rows.mean() == pytest.approx(1000, abs=160)


def test_a_pilot_steers_the_rows_to_where_the_information_is():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(-8, 8, 5000)})
    data["y"] = rng.binomial(1, 1 / (1 + np.exp(-data.x)))
    # A logistic slope is best estimated near a predictor of 1.5, and a line's at the two ends.
    assert data.x[select_rows("y ~ x", data, 100, "variance")].abs().between(1, 3).mean() > 0.9
    assert data.x[select_rows("~ x", data, 100, "variance")].abs().min() > 7


@each_method
def test_all_the_rows_or_as_few_as_the_coefficients_can_be_chosen(data, method):
    formula = 'y ~ x1 + s(x2, bs="trunc")'
    assert sorted(select_rows(formula, data[:90], 90, method)) == list(range(90))
    assert len(set(select_rows(formula, data[:90], 8, method))) == 8
    with pytest.raises(PlmxError, match="7 rows are fewer than the model's 8 coefficients"):
        select_rows(formula, data[:90], 7, method)
    with pytest.raises(PlmxError, match="91 rows were asked for, and the data has 90"):
        select_rows(formula, data[:90], 91, method)


@pytest.mark.parametrize("method", ["orthogonal", "variance", "matched"])
def test_the_design_is_never_held_whole(method):
    data = additive_model(3).sample(300_000, 0)
    tracemalloc.start()
    select_rows(additive_model(3).formula, data, 500, method, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(data) * 49 / 5


def test_an_offset_covariate_or_a_date_changes_no_leverage(data):
    days = np.round(data.x1 * 1000)
    plain, *others = (
        select_rows("~ x2 + s(t)", data.assign(t=t), 200, "leverage", return_weights=True)
        for t in (days, days + 1.7e9, pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    )
    for rows, weights in others:
        assert_array_equal(rows, plain[0])
        assert_allclose(weights, plain[1], rtol=1e-5)


def test_matching_a_fit_that_did_not_converge_warns(data):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        select_rows(FORMULA, data, 200, max_iter=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "orthogonl"}, "Did you mean 'orthogonal'"),
        ({"labeled": [1]}, "Did you mean 'labelled'"),
        ({"basis": "generus"}, "Did you mean 'generous'"),
        ({"n": 10.5}, "n must be a whole number"),
        ({"pool": 0}, "pool must be a whole number"),
        ({"formula": None}, "formula must be text"),
        ({"formula": "~ s(x3)"}, "no column 'x3'"),
        ({"formula": "~ s(x1)", "method": "matched"}, "needs a response"),
        ({"formula": "few ~ s(x1)"}, 'no response yet, use method="orthogonal"'),
        ({"formula": "~ s(log(zero))"}, r"'log\(zero\)' is -inf in row 3"),
        ({"formula": "~ few", "missing": "raise"}, "'few' is missing .* in row 150"),
        ({"formula": "~ few", "n": 50, "labelled": [3, 160]}, "row 160, which cannot be used"),
        ({"labelled": [4000]}, "row 4000, and the data's rows are counted from 0 to 3999"),
        ({"labelled": [True, False]}, "a mask with an entry for each of the 4,000 rows"),
        ({"labelled": ["a"]}, "must list row positions"),
        ({"labelled": [[1], [2, 3]]}, "must list row positions"),
        ({"labelled": range(201)}, "must be at least 201"),
        ({"formula": "~ g", "labelled": range(200)}, "takes 201 rows"),
        ({"formula": "~ factor(id)", "n": 3000, "pool": None}, "at most 1,500 coefficients"),
    ],
)
def test_bad_arguments_are_named(data, arguments, message):
    row = np.arange(4000)
    frame = data.assign(
        few=data.y[:150], zero=abs(row - 3), g=np.where(row < 900, "a", "b"), id=row % 1600
    )
    with pytest.raises(PlmxError, match=message):
        select_rows(**{"formula": FORMULA, "data": frame, "n": 200, **arguments})


def test_too_large_an_exact_rule_is_refused(data, monkeypatch):
    monkeypatch.setattr("plmx.solvers.greedy.MOST_HELD", 33 * 3000)
    with pytest.raises(PlmxError, match="Use a pool of at most 3,000 rows"):
        select_rows(FORMULA, data, 200, "orthogonal", pool=None)
