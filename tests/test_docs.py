"""The code in the README and the docs runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    own
    for own in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in own.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_fit_a_model(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if "rpy2" in code:
            pytest.importorskip("rpy2")
        exec(code, names)
    assert names["model"].coef_table().se.gt(0).all()


def test_the_readme_shows_the_real_output(capsys):
    code, shown = re.findall(r"```(?:python|text)\n(.*?)```", PAGES[0].read_text("utf-8"), re.S)[:2]
    exec(code, {})
    assert capsys.readouterr().out == shown
