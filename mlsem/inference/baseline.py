"""The baseline model of the incremental fit indices: only the covariates covary."""

from dataclasses import replace

import numpy as np

from mlsem.estimation.model import Model
from mlsem.estimation.solution import Solution
from mlsem.estimation.solve import solve_from
from mlsem.estimation.starts import Start
from mlsem.linalg import Array, augmented, diagonal, inverse_and_logdet, submatrix
from mlsem.spec.table import build_table


def baseline_df(model: Model) -> int:
    """Count the covariances that the baseline model fixes to zero."""
    kept = model.layout.n_observed * (1 + model.settings.meanstructure)
    n_covariates = len(model.layout.covariates)
    kept += n_covariates * (n_covariates - 1) // 2 - model.count_moments(len(model.given))
    return model.n_moments - kept * len(model.terms)


def independence_statistic(model: Model) -> Array:
    """Return the baseline χ² of complete data, `n (log|diag S| + log|R_xx| - log|S|)`."""
    covariates, total = model.layout.covariates - 1, np.zeros(())
    for group, cov in zip(model.sample.groups, model.covs, strict=True):
        logs = np.log(diagonal(cov))
        logdet = logs.sum(-1) - inverse_and_logdet(cov)[1]
        if len(covariates) > 1:
            logdet += inverse_and_logdet(submatrix(cov, covariates))[1] - logs[..., covariates].sum(
                -1
            )
        total = total + model.count(group) * logdet
    return total


def baseline_solution(model: Model) -> Solution:
    """Fit the baseline model to the same data, by the same estimator."""
    settings = replace(model.settings, growth=False, group_equal=(), effect_coding=())
    table = build_table(model.table.spec.independence(), settings, model.table.groups)
    baseline = Model.of(table, model.sample, settings).sharing(model)
    values, units = [], []
    for group, cov in zip(model.sample.groups, model.covs, strict=True):
        moments, paths = augmented(cov), np.zeros((len(cov) + 1,) * 2)
        paths[1:, 0] = group.mean
        values.append(baseline.layout.read(paths, moments))
        units.append(baseline.layout.cells.units(np.sqrt(moments.diagonal())))
    free, unit = (np.concatenate(each)[table.first_rows] for each in (values, units))
    return solve_from(baseline, Start(free, unit, [None] * len(values), near=True))
