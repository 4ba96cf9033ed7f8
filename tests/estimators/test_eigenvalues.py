import numpy as np
import pytest
from scipy import stats

from mlsem.estimators.eigenvalues import block_averages, penalized_block_averages, weighted_tail


@pytest.mark.parametrize("df", [1, 2, 24, 5000])
@pytest.mark.parametrize("pvalue", [1, 1 - 1e-9, 0.6, 0.4, 0.05, 1e-100])
def test_equal_weights_give_chi_square(df, pvalue):
    statistic = 3 * stats.chi2.isf(pvalue, df)
    assert weighted_tail(statistic, np.full(df, 3.0)) == pytest.approx(pvalue, rel=1e-8, abs=0)


@pytest.mark.parametrize("x", [0.1, 5, 300])
def test_pairs_of_weights_give_a_sum_of_exponentials(x):
    expected = 2 * np.exp(-x / 4) - np.exp(-x / 2)
    assert weighted_tail(x, np.array([2, 2, 1, 1, 0.0])) == pytest.approx(expected, 1e-8, abs=0)


def test_blocks():
    eigenvalues = np.array([1.0, 9, 3, 5, 7])
    assert block_averages(eigenvalues, 2).tolist() == [7, 7, 7, 2, 2]
    assert penalized_block_averages(eigenvalues, 2).tolist() == [6, 6, 6, 3.5, 3.5]
