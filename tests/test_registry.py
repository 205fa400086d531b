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
    (tmp_path / "some_plugin.py").write_text("class Model:\n    pass\n")
    info = tmp_path / "some_plugin-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: some-plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[plmx.estimators]\ngood = some_plugin:Model\nbroken = no_such_module:Model\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert {"broken", "good", "online_plm"} <= set(registry.names())
    assert "some_plugin" not in sys.modules
    with pytest.raises(PlmxError, match="'broken' failed to load"):
        registry.create("broken")
    assert type(registry.create("good")).__name__ == "Model"
