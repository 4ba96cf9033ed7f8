"""The table in N. Forde, "Measurement, Latent Factors and the Garden of Forking Paths".

The covariances are of Mayer and Ellis's life-satisfaction data (methodenlehre/data, CC0).
"""

from pathlib import Path

import pandas as pd
import pytest

import mlsem
from benchmarks.models import LIFE_CFA

COV = pd.read_csv(Path(__file__).with_name("life_satisfaction_cov.csv"), index_col=0)
EQUAL = """
SUP_Parents =~ b1*sup_parents_p1 + b2*sup_parents_p2 + b3*sup_parents_p3
SUP_Friends =~ a1*sup_friends_p1 + a2*sup_friends_p2 + a3*sup_friends_p3
SE_Academic =~ c1*se_acad_p1 + c2*se_acad_p2 + c3*se_acad_p3
SE_Social =~ se_social_p1 + se_social_p2 + se_social_p3
LS =~ ls_p1 + ls_p2 + ls_p3
a1 == a2; a1 == a3; b1 == b2; b1 == b3; c1 == c2; c1 == c3
"""


def fit(model):
    return mlsem.cfa(model, sample_cov=COV, sample_nobs=283)


def test_published_fit_table():
    measures = fit(LIFE_CFA).fit_measures()
    published = {"chisq": "223.9922", "df": "80", "cfi": "0.9444", "tli": "0.927"}
    published |= {"rmsea": "0.0798", "srmr": "0.0559", "aic": "8651.94"}
    for name, text in published.items():
        assert f"{measures[name]:.{len(text.partition('.')[2])}f}" == text


def test_published_test_of_equal_loadings():
    test = mlsem.lrt(fit(EQUAL), fit(LIFE_CFA)).iloc[1]
    assert test["chisq"] == pytest.approx(256.0287, abs=5e-5)
    assert test["chisq_diff"] == pytest.approx(32.036, abs=5e-4)
    assert test["df_diff"] == 6
