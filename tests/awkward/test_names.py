"""Names that are misspelt, or that look like markup or code."""

import matplotlib.pyplot as plt
import pytest

from plmx import PlmxError
from tests.awkward.models import ADDITIVE, GAM, SIX, SUBSAMPLED, each, table

ROWS = table()


@each(SIX)
def test_a_misspelt_name_gets_the_nearest(model):
    cases = [
        ({"wieghts": "w"}, "weights"),
        ({"missing": "dorp"}, "drop"),
        ({"linear": "lgo(w)"}, "log"),
        ({"linear": "frim"}, "firm"),
        ({"weights": "sise"}, "size"),
    ]
    if model in ADDITIVE:
        cases.append(({"smooth": 'z, bs="tpp"'}, "tp"))
    if model in (GAM, SUBSAMPLED):
        cases.append(({"family": "poison"}, "poisson"))
    for arguments, nearest in cases:
        with pytest.raises(PlmxError, match=f"Did you mean '{nearest}'"):
            model(**arguments).fit(ROWS)


@each(SIX)
def test_code_in_a_formula_is_not_run(model, tmp_path):
    mark = tmp_path / "mark"
    for code in f"open('{mark}', 'w')", f"I(open('{mark}', 'w'))", "x1.mean()", "{x1}":
        with pytest.raises(PlmxError, match="ormula"):
            model(code).fit(ROWS)
    assert not mark.exists()


@each(SIX)
def test_names_stay_text(model):
    # As mathematics, the smooth's name would fail to draw.
    names = {"x1": "<b>x</b>", "x2": "工资", "z": r"$\a_1$"}
    fitted = model("`<b>x</b>` + 工资", r"`$\a_1$`").fit(ROWS.rename(columns=names))
    summary = fitted.summary()
    assert all(name in str(summary) for name in names.values())
    assert "&lt;b&gt;x&lt;/b&gt;" in summary._repr_html_()
    assert "<b>x</b>" not in summary._repr_html_()
    ax = fitted.plot(names["z"])
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == names["z"]
    plt.close()


@pytest.mark.parametrize(
    ("term", "advice"), [("bs(z)", "s(x)"), ("ns(z, 3)", "s(x)"), ("poly(z, 2)", "I(x^2)")]
)
def test_the_bases_of_base_r_are_refused_with_what_to_write(term, advice):
    with pytest.raises(PlmxError) as caught:
        GAM(term).fit(table())
    assert advice in str(caught.value)
