import sys

import pytest

import plmx
from plmx import PlmxError, registry


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()


def test_built_in_estimators_come_by_entry_point():
    model = registry.create("online_plm", "y ~ s(z)", degree=0)
    assert (type(model), model.formula, model.degree) == (plmx.OnlinePLM, "y ~ s(z)", 0)
    with pytest.raises(PlmxError, match="Did you mean 'online_plm'"):
        registry.create("onlineplm")


def test_a_name_belongs_to_one_class():
    @registry.register("mine")
    class Mine(plmx.OnlinePLM):
        pass

    assert isinstance(registry.create("mine"), Mine)
    assert registry.register("mine", Mine) is Mine
    for name, other in [("mine", plmx.OnlinePLM), ("online_plm", Mine)]:
        with pytest.raises(PlmxError, match="already belongs"):
            registry.register(name, other)


def test_plugins_load_only_when_asked_for(tmp_path, monkeypatch):
    entries = "good = some_plugin:Model\nbroken = no_such_module:Model"
    _offer(tmp_path, "some_plugin", entries, "class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    assert {"broken", "good", "online_plm"} <= set(registry.names())
    assert "some_plugin" not in sys.modules
    with pytest.raises(PlmxError, match="'broken' failed to load"):
        registry.create("broken")
    assert type(registry.create("good")).__name__ == "Model"
    with pytest.warns(UserWarning, match="'broken' failed to load from no_such_module") as caught:
        classes = registry.estimators()
    assert len(caught) == 1
    assert set(classes) == set(registry.names()) - {"broken"}
    assert registry.name_of(classes["good"]) == "good"


def _offer(folder, package, entries, source=""):
    (folder / f"{package}.py").write_text(source)
    info = folder / f"{package}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[plmx.estimators]\n{entries}\n")


@pytest.mark.parametrize("source", ["raise SystemExit(1)", "def (", "Model = 3", ""])
def test_a_broken_plugin_harms_no_other(source, tmp_path, monkeypatch):
    _offer(tmp_path, "a_broken_plugin", "a_broken = a_broken_plugin:Model", source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning, match="'a_broken' failed to load"):
        assert registry.estimators()["gam"] is plmx.GAM
    plmx.GAM().save(tmp_path / "model.plmx")
    assert type(plmx.load(tmp_path / "model.plmx")) is plmx.GAM
    sys.modules.pop("a_broken_plugin", None)


def test_two_packages_cannot_share_a_name(tmp_path, monkeypatch):
    _offer(tmp_path, "rival", "gam = rival:Model", "class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    for call in (registry.estimators, lambda: registry.create("gam")):
        with pytest.raises(PlmxError, match=r"'gam' is claimed by both plmx.* and rival:Model"):
            call()
    assert registry.get("modal_plm") is plmx.ModalPLM


def test_an_alias_does_not_rename_a_built_in_estimator():
    registry.register("additive", plmx.GAM)
    assert registry.name_of(plmx.GAM) == "gam"
    registry.unregister("additive")
    with pytest.raises(PlmxError, match="was not registered"):
        registry.unregister("additive")
