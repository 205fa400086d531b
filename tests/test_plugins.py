"""The example plugin, the class that it builds on, and the conformance suite."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import plmx
from plmx import GAM, BayesianPLM, IncrementalOLS, OnlinePLM, PlmxError, registry
from plmx.plugin import Plugin
from plmx.testing import CHECKS, check_estimator
from tests.saving.models import EXAMPLE, harmonic, rows
from tests.tables import assert_same_table, streamed

Harmonic = harmonic()
WAVES = "I(sin(3.141592653589793 * z)) + I(cos(3.141592653589793 * z))"


def test_the_example_is_installed_found_fitted_saved_and_loaded(tmp_path):
    source, target = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    path = os.pathsep.join(filter(None, [str(target), os.environ.get("PYTHONPATH")]))
    rows().to_pickle(tmp_path / "rows")

    def run(code):
        start = "import sys, pandas, plmx; frame = pandas.read_pickle('rows')\n"
        start += (
            "assert 'harmonic' in plmx.registry.names() and 'plmx_harmonic' not in sys.modules\n"
        )
        command, environment = [sys.executable, "-c", start + code], {"PYTHONPATH": path}
        subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | environment)

    run("plmx.registry.create('harmonic', 'y ~ g + s(z)', period=2).fit(frame[:50]).save('a.plmx')")
    run("plmx.load('a.plmx').partial_fit(frame[50:]).coef_table().to_pickle('table')")
    expected = Harmonic("y ~ g + s(z)", period=2).fit(rows()).coef_table()
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "table"), expected)
    with pytest.raises(PlmxError, match="needs the package that provides 'harmonic'"):
        plmx.load(tmp_path / "a.plmx")


@pytest.mark.parametrize("linear", ["g * x1 + offset(u)", "0 + g + x1 + I(2 * x1)"])
def test_a_plugin_gives_the_results_of_least_squares(linear):
    frame = rows(9000).sort_values("g", ascending=False)
    model = Harmonic(f"y ~ {linear} + s(z)", period=2, n_harmonics=1, weights="w")
    streamed(model, frame, 1000)
    peer = IncrementalOLS(f"y ~ {linear} + {WAVES}", weights="w").fit(frame)
    table = model.coef_table()
    pd.testing.assert_frame_equal(table, peer.coef_table().loc[table.index], rtol=1e-7)
    for kind in ("mean", "observation"):
        pd.testing.assert_frame_equal(
            *(m.predict_interval(frame, kind=kind) for m in (model, peer))
        )
    waves = peer.coef_table().estimate.filter(like="z)")
    test = peer.wald_test(list(waves.index))
    assert model.smooth_table().statistic["s(z)"] == pytest.approx(test.statistic)
    z = np.pi * np.array([-0.5, 0.1])
    curve, slope = (model.partial_effect("s(z)", z / np.pi, own).estimate for own in (0, 1))
    np.testing.assert_allclose(curve, waves.to_numpy() @ [np.sin(z), np.cos(z)])
    np.testing.assert_allclose(slope, np.pi * waves.to_numpy() @ [np.cos(z), -np.sin(z)], 1e-6)


def test_equal_labels_of_other_types_are_one_column():
    frame = rows().assign(g=np.arange(80) % 2)
    first, second = (Harmonic("y ~ factor(g)").fit(frame.astype({"g": own})) for own in (int, bool))
    assert_same_table(first.merge(second), Harmonic("y ~ factor(g)").fit([frame, frame]))


def test_a_plugin_refuses_what_it_cannot_fit():
    class Linear(Harmonic):
        basis = Plugin.basis

    for model, message in [
        (Linear("y ~ s(z)"), "no smooths, such as s"),
        (Harmonic("y ~ s(z, k=4)"), "no options"),
        (Harmonic("y ~ s(z)", period=0), "period must be positive"),
    ]:
        with pytest.raises(PlmxError, match=message):
            model.partial_fit(rows())


def test_a_plugin_upgrades_its_old_summaries(tmp_path, monkeypatch):
    class Mine(Harmonic):
        pass

    monkeypatch.setitem(registry._registered, "mine", Mine)
    model, old, new = Mine("y ~ x1").fit(rows()), tmp_path / "old", tmp_path / "new"
    model.save(old)
    Mine.summary_version = 2
    with pytest.raises(PlmxError, match="cannot read its summaries of version 1"):
        plmx.load(old)
    Mine.upgrade = lambda self, summary, version: {"old": summary}
    Mine.solve = lambda self, summary, columns: Harmonic.solve(self, summary["old"], columns)
    plmx.load(old).save(new)
    assert_same_table(plmx.load(new), Harmonic("y ~ x1").fit(rows()))
    Mine.summary_version = 1
    with pytest.raises(PlmxError, match="newer release of its package"):
        plmx.load(new)


@pytest.mark.parametrize("estimator", [*registry.names(), Harmonic])
def test_every_estimator_conforms(estimator):
    outcomes = check_estimator(estimator)
    assert len(outcomes) == len(CHECKS)
    skipped = [own for own in outcomes.values() if own != "passed"]
    assert len(skipped) == 5 * (estimator in ("modal_plm", "subsampled_gam"))
    assert all("no partial_fit" in own for own in skipped)


def test_other_settings_conform():
    check_estimator(GAM(family="binomial"), response=lambda y: np.where(y > 8.5, "up", "down"))
    check_estimator(IncrementalOLS(weights="w", cov_type="cluster", cluster="id", missing="raise"))
    check_estimator(OnlinePLM(method="exact", bandwidth=0.1))
    check_estimator(BayesianPLM(method="gp", kernel="gaussian", length_scale=0.3, signal_ratio=4))


class Forgetful(Harmonic):
    def combine(self, first, second):
        return second


class Hoarding(Harmonic):
    def summarise(self, rows):
        return *super().summarise(rows), rows.y

    def combine(self, first, second):
        return *super().combine(first, second), np.r_[first[2], second[2]]

    def solve(self, summary, columns):
        return super().solve(summary[:2], columns)


class Unsaveable(Hoarding):
    def summarise(self, rows):
        return *Harmonic.summarise(self, rows), len

    def combine(self, first, second):
        return *Harmonic.combine(self, first, second), len


class Backwards(Harmonic):
    def solve(self, summary, columns):
        solution = super().solve(summary, columns)
        return replace(solution, coefficients=-solution.coefficients)


@pytest.mark.parametrize(
    ("faulty", "check"),
    [
        (Forgetful, "summaries_merge"),
        (Hoarding, "memory_is_bounded"),
        (Unsaveable, "copies_give_the_same_results"),
        (Backwards, "the_signal_is_found"),
    ],
)
def test_the_suite_finds_a_fault(faulty, check):
    before = registry.names()
    with pytest.raises(AssertionError, match=rf"fails 1 of \d+ checks:\n- {check}"):
        check_estimator(faulty)
    assert registry.names() == before


def test_an_expected_failure_must_fail():
    expected = {"the_signal_is_found": "it is backwards"}
    outcomes = check_estimator(Backwards, expected_failures=expected)
    assert outcomes["the_signal_is_found"] == "failed as expected: it is backwards"
    with pytest.raises(AssertionError, match="it was to fail"):
        check_estimator(Harmonic, expected_failures=expected)
