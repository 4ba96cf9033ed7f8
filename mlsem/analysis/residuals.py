"""Sample less implied moments: raw, as correlations, as z values, and summed up as SRMR."""

from collections.abc import Sequence

import numpy as np

from mlsem.analysis.indices import Measures
from mlsem.estimation.model import Model
from mlsem.inference.fitted import Fitted
from mlsem.inference.residual_errors import residual_variances
from mlsem.linalg import Array, correlation, diagonal, outer
from mlsem.structure.implied import Implied

KINDS = ("raw", "cor", "normalized", "standardized")


def _raw(model: Model, group: int, implied: Implied) -> tuple[Array, Array]:
    """Return the residual means and covariances; NaN for a pair never observed together."""
    sample = model.sample.groups[group]
    cov = model.covs[group] - implied.observed_cov
    if sample.coverage is not None:
        cov = np.where(sample.coverage > 0, cov, np.nan)
    return (sample.mean - implied.observed_mean) * model.settings.meanstructure, cov


def residual_summaries(model: Model, groups: Sequence[Implied]) -> Measures:
    """Return RMR, SRMR and CRMR, averaged over the groups by size, over any batch axes."""
    p, with_means = model.layout.n_observed, model.settings.meanstructure
    totals = np.zeros(())
    for g, (group, implied) in enumerate(zip(model.sample.groups, groups, strict=True)):
        mean, cov = _raw(model, g, implied)
        sd, fitted = np.sqrt(diagonal(model.covs[g])), implied.observed_cov
        scaled = cov / outer(sd)
        matrices = np.array([cov, scaled, correlation(model.covs[g]) - correlation(fitted)])
        squares, count = matrices**2, p * (p + 1) // 2
        if group.coverage is not None:
            squares = np.where(group.coverage > 0, squares, 0)
            count -= np.count_nonzero(group.coverage == 0) // 2
        raw, bentler, bollen = (squares.sum((-2, -1)) + diagonal(squares).sum(-1)) / 2
        raw_mean, scaled_mean = (np.array([mean, mean / sd]) ** 2).sum(-1)
        everything = count + p * with_means
        ratios = [
            (raw + raw_mean) / everything,
            raw / count,
            (bentler + scaled_mean) / everything,
            bentler / count,
            (bollen + scaled_mean) / (everything - p),
            bollen / (count - p),
        ]
        totals = totals + np.sqrt(ratios) * (group.n / model.sample.n)
    names = ("rmr", "rmr_nomean", "srmr", "srmr_bentler_nomean", "crmr", "crmr_nomean")
    return dict(zip(names, totals, strict=True))


def residuals(fitted: Fitted, group: int, kind: str) -> tuple[Array, Array]:
    """Return one group's residual means and covariances of this kind."""
    model, implied = fitted.model, fitted.implied[group]
    mean, cov = _raw(model, group, implied)
    if kind == "raw":
        return mean, cov
    if kind == "cor":
        sample = model.covs[group]
        gaps = correlation(sample) - correlation(implied.observed_cov)
        return mean / np.sqrt(sample.diagonal()), gaps + 0 * cov
    variances = residual_variances(fitted, group, kind == "standardized")
    errors = np.sqrt(np.where(variances > 0, variances, np.inf))
    return mean / errors[1:, 0], cov / errors[1:, 1:]
