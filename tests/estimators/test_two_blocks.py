"""One loss reads two blocks: the one-way model with `J` clusters of `s` rows.

Its likelihood is a normal term in `Σ_W` for the deviations within the clusters, on `J (s - 1)`
degrees of freedom, and one in `Σ_B + Σ_W / s` for the `J` clusters' means.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlsem
from mlsem import SemError, Spec
from mlsem.engine import Estimator, Loss, LossPoint, Model, prepare, quiet_numerics
from mlsem.fit.api import fit_model
from mlsem.losses.normal import Normal
from mlsem.prepare import Request
from mlsem.spec.block import BlockSpec
from mlsem.spec.table import build_table
from mlsem.structure.directions import Directions

J, S = 40, 6
RNG = np.random.default_rng(1)
Y = 5 + RNG.normal(size=(J, 1)) + 2 * RNG.normal(size=(J, S))
WITHIN, OF_MEANS = Y.var(1, ddof=1).mean(), Y.mean(1).var()


@dataclass(frozen=True)
class TwoLevel(Estimator):
    name: str = "Two-level"

    def loss(self, model, group):
        rows = model.sample.groups[group]
        return TwoLevelLoss(rows.cases.values.reshape(J, S, -1), rows.mean)


class TwoLevelLoss(Loss):
    blocks = (0, 1)

    def __init__(self, values, mean):
        means, self.mean = values.mean(1), mean
        deviations = (values - means[:, None]).reshape(J * S, -1)
        self.within = Normal(J * (S - 1), deviations.T @ deviations / (J * (S - 1)))
        self.between = Normal(J, means.T @ means / J)

    def centre(self, block):
        return self.mean if block == 1 else None

    def at(self, implied, cells, members=None):
        return TwoLevelPoint(self, implied, cells)


class TwoLevelPoint(LossPoint):
    def __init__(self, loss, implied, cells):
        self.loss, self.implied = loss, implied
        within, of_means = implied[0].moments, implied[1].moments.copy()
        of_means[..., 1:, 1:] += within[..., 1:, 1:] / S
        first, second = (x.directions(own) for x, own in zip(implied, cells, strict=True))
        basis, shift = np.concatenate([first.basis, second.basis], -1), first.basis.shape[-1]
        u, v = np.append(first.u, second.u + shift), np.append(first.v, second.v + shift)
        self.terms = [
            (point, Directions(basis, u, v, np.append(a * first.scale, b * second.scale)))
            for point, a, b in (
                (loss.within.at(within), 1, 0),
                (loss.between.at(of_means), 1 / S, 1),
            )
        ]
        self.value = sum(point.value for point, _ in self.terms)

    def reselected(self, cells):
        return TwoLevelPoint(self.loss, self.implied, cells)

    def gradient(self):
        return sum(d.traces(d.project(point.slope())) for point, d in self.terms)

    def information(self):
        return sum(point.information(d) for point, d in self.terms)


def fit(within, between, estimator=None, definitions=""):
    request = Request("y ~ 1", pd.DataFrame({"y": Y.ravel()}), estimator=estimator or TwoLevel())
    one = prepare(request)[0]
    blocks = [BlockSpec(0, "within", Spec(within)), BlockSpec(0, "between", Spec(between))]
    table = build_table(Spec(f"y ~ 1; {definitions}"), one.defaults, by_block=blocks)
    with quiet_numerics():
        return fit_model(Model.of(table, one.sample, one.settings, one.estimator), [])


FIT = fit("y ~~ w*y; y ~ 0", "y ~~ b*y; y ~ m*1", definitions="icc := b / (b + w)")


def test_estimates_and_errors_are_those_of_the_analysis_of_variance():
    found, between = FIT.estimates().set_index("label"), OF_MEANS - WITHIN / S
    expected = [WITHIN, between, Y.mean(), between / (between + WITHIN)]
    assert_allclose(found.est[["w", "b", "m", "icc"]], expected, rtol=1e-6)
    of_within = 2 * WITHIN**2 / (J * (S - 1))
    variances = [of_within, 2 * OF_MEANS**2 / J + of_within / S**2, OF_MEANS / J]
    assert_allclose(found.se[["w", "b", "m"]] ** 2, variances, rtol=1e-6)
    assert FIT.vcov().index.tolist() == ["y ~~ y [within]", "y ~~ y [between]", "y ~1 [between]"]
    assert FIT.fitted.df == 0
    assert not FIT.warnings


def test_the_index_of_the_second_block_is_the_test_of_breusch_and_pagan():
    indices = fit("y ~~ w*y; y ~ 0", "y ~~ 0*y").modindices()
    statistic = J * S / (2 * (S - 1)) * (S * OF_MEANS / Y.var() - 1) ** 2
    assert indices.mi[indices.op == "~~"].tolist() == pytest.approx([statistic])


def test_a_label_ties_the_blocks():
    tied = fit("y ~~ w*y; y ~ 0", "y ~~ w*y").estimates()
    pooled = ((S - 1) * WITHIN + OF_MEANS / (1 + 1 / S)) / S
    assert tied.est[tied.label == "w"].tolist() == pytest.approx([pooled, pooled])


def test_what_takes_a_group_for_one_block_refuses_by_name():
    for call in (FIT.residuals, lambda: fit("y ~~ w*y; y ~ 0", "y ~~ b*y", "ML")):
        with pytest.raises(SemError, match=r"not the parts within.* between"):
            call()
    with pytest.raises(SemError, match="'within' and 'between' have their own"):
        mlsem.simulate(FIT, 10)
