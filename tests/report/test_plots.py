"""Heat maps and plots of intervals."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import mlsem
from mlsem import SemError

DATA = mlsem.datasets.holzinger()
MODEL = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"
FIT = mlsem.cfa(MODEL, DATA)
ITEMS, LOWER = DATA[list(FIT.spec.observed)], np.tril_indices(6)


@pytest.fixture(autouse=True)
def never_shown(monkeypatch):
    monkeypatch.setattr(pyplot, "show", pytest.fail)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    ("matrix", "kind", "expected"),
    [
        ("sample", "cor", ITEMS.corr()),
        ("sample", "cov", ITEMS.cov(ddof=0)),
        ("implied", "cov", FIT.implied()),
        ("implied", "cor", FIT.implied("cor")),
        ("residual", "cov", ITEMS.cov(ddof=0) - FIT.implied()),
        ("residual", "standardized", FIT.residuals("standardized")),
    ],
)
def test_heat_maps_show_their_matrix_about_zero(matrix, kind, expected):
    ax = pyplot.gca()
    assert FIT.heatmap(matrix, kind, ax=ax) is ax.figure
    assert_allclose(ax.images[0].get_array()[LOWER], expected.to_numpy()[LOWER], atol=1e-12)
    assert sum(ax.images[0].get_clim()) == 0


def test_groups_share_a_scale():
    fit = mlsem.cfa(MODEL, DATA, group="school")
    first, second = (ax.images[0] for ax in fit.heatmap().axes[:2])
    assert first.get_clim() == second.get_clim()
    assert_allclose(
        second.get_array()[LOWER], fit.residuals("cor").loc["Grant-White"].values[LOWER]
    )


def test_intervals_of_several_models_line_up_by_parameter():
    other = mlsem.cfa("g =~ x4 + x6 + x5", DATA)
    ax = mlsem.plot_estimates({"_both": FIT, "one": other}, level=0.9).axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_both", "one"]
    row = [label.get_text() for label in ax.get_yticklabels()].index("g → x5")
    for fit, lines in zip((FIT, other), ax.collections, strict=True):
        expected = fit.estimates(0.9).query("op == '=~' and rhs == 'x5'")
        assert_allclose(lines.get_segments()[row][:, 0], expected[["ci_lower", "ci_upper"]].iloc[0])


def test_names_are_not_read_as_mathematics(tmp_path):
    fit = mlsem.cfa(
        r"f =~ `$x$` + `$\no$` + x3", DATA.rename(columns={"x1": "$x$", "x2": r"$\no$"})
    )
    for figure in (fit.heatmap(), fit.plot_estimates()):
        with pyplot.rc_context({"svg.fonttype": "none"}):
            figure.savefig(tmp_path / "a.svg")
        assert "$x$</text>" in (tmp_path / "a.svg").read_text("utf-8")


def test_refusals():
    with pytest.raises(SemError, match="Only residuals"):
        FIT.heatmap("sample", "normalized")
    with pytest.raises(SemError, match="no parameter 'f =~ x9'"):
        FIT.plot_estimates(parameters="f =~ x9")
    with pytest.raises(SemError, match="'standardised' is neither an option"):
        FIT.plot_estimates(standardised=True)
