import pytest

import plmx
from tests.saving.models import harmonic


@pytest.fixture(autouse=True, scope="module")
def example_plugin():
    plmx.registry.register("harmonic", harmonic())
    yield
    plmx.registry.unregister("harmonic")


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model.plmx")
        return plmx.load(tmp_path / "model.plmx")

    return reload
