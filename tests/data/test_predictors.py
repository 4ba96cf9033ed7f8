import re

import numpy as np
import pandas as pd
import pytest

import mlsem
from mlsem import SemWarning
from tests.examples import ITEMS, M, chisq, holzinger, incomplete, row

DATA = holzinger()
CUT = DATA.assign(**{x: pd.qcut(DATA[x], 4, labels=False) for x in ITEMS})
TWO = "g =~ x4 + x5 + x6; h =~ x7 + x8 + x9; "


def advised(model, data, pairs, **options):
    """Check the pairs that the warning names, and fit the model with the line that it advises."""
    with pytest.warns(SemWarning, match=f"they are not: {pairs}\\. ") as caught:
        fit = mlsem.sem(model, data, **options)
    line = re.search(r"add '(.*?)'\.", str(caught[0].message))[1]
    return fit, mlsem.sem(f"{model}; {line}", data, **options)


def test_the_advised_line_gives_the_regression_that_was_meant():
    model = "x1 ~ x4 + x5 + x6 + sex + ageyr; x4 ~~ x5"
    written, mended = advised(model, DATA, "x4 with x6, x4 with ageyr, x5 with x6, x5 with ageyr")
    design = np.column_stack([DATA[["x4", "x5", "x6", "sex", "ageyr"]], np.ones(301)])
    assert mended.estimates().est[:5].tolist() == pytest.approx(
        np.linalg.lstsq(design, DATA.x1)[0][:5]
    )
    assert (written.fitted.df, mended.fitted.df) == (6, 0) and not mended.warnings


def test_a_variance_under_fiml():
    data = DATA.assign(x4=incomplete().x4)
    _, mended = advised(
        "x1 ~ x4 + x5 + x6; x4 ~~ x4", data, "x4 with x5, x4 with x6", missing="fiml"
    )
    meant = mlsem.sem("x1 ~ x4 + x5 + x6", data, missing="fiml", fixed_x=False)
    assert mended.estimates().est[:3].tolist() == pytest.approx(meant.estimates().est[:3].tolist())


@pytest.mark.parametrize(
    ("model", "data", "pairs", "options"),
    [
        (TWO + "x1 ~ g + h + ageyr + sex", DATA, "g with ageyr, h with ageyr", {}),
        (TWO + "x1 ~ g + h + ageyr + sex", CUT, "g with ageyr, h with ageyr", {"ordered": True}),
        (TWO + "x1 ~ g + h + school", DATA, "g with school.Pasteur.", {}),
        (TWO + "x1 ~ g + h + x2 + x3 + x2:x3", DATA, "g with x2:x3, h with x3, h with x2:x3", {}),
        (TWO + "x1 ~ g + h + x2", DATA, "g with x2.*", {"group": "sex", "group_equal": "loadings"}),
        ("g =~ x4 + x5 + x6; x4 ~ ageyr", DATA, "g with ageyr", {}),
        (M + "; G =~ f + g + h; ageyr ~ f + grade", DATA.dropna(), "G with grade", {}),
    ],
)
def test_a_factor_beside_a_correlated_covariate(model, data, pairs, options):
    written, mended = advised(model, data, pairs, **options)
    roles = written.spec.roles
    added = len(roles.exogenous_factors) * len(roles.covariates) * len(written.fitted.implied)
    assert written.fitted.df - mended.fitted.df == added
    assert chisq(mended) < chisq(written) and not mended.warnings


def test_a_written_zero_is_left_alone():
    model = "x1 ~ x4 + x5 + x6; x4 ~~ 0*x5"
    _, mended = advised(model, DATA, "x4 with x6, x5 with x6")
    assert row(mended.estimates(), "x4", "~~", "x5").est == 0 and not mended.warnings


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("x1 ~ x4 + x5 + x6", {}),
        ("x1 ~ x2 + x7; x2 ~~ x2", {}),
        ("x4 ~ x5; x1 ~ x4 + x6", {}),
        ("x4 ~ x7; x6 ~ x4 + x9 + x1 + x4:x9", {}),
        (TWO + "g + h ~ ageyr; x1 ~ g + h + ageyr", {}),
        (TWO + "x1 ~ g + h", {"orthogonal": True}),
        (TWO + "x1 ~ g + h + agemo", {}),
    ],
)
def test_no_false_alarm(model, options):
    assert not mlsem.sem(model, DATA, **options).warnings
