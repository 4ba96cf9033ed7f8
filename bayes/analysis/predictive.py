"""Replicated data: the same number of rows in each group, with the same fixed covariates."""

from collections.abc import Iterator

import numpy as np

from mlsem.engine import Array, Implied, Model, Patterns, augmented, inverse_and_logdet


def observed_rows(model: Model, group: int, rng: np.random.Generator) -> Array:
    """Return a group's centred rows; for summary statistics, rows that have exactly those."""
    own = model.sample.groups[group]
    if own.cases is not None:
        return own.cases.values
    noise = rng.normal(size=(own.n, len(own.mean)))
    return np.linalg.qr(noise - noise.mean(0))[0] @ np.linalg.cholesky(own.cov * own.n).T


def replicates(model: Model, group: int, free: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield complete rows, (n, variables), for each θ, less the group's sample mean.

    A draw `y` from normal(μ, Σ), with covariates `y_x`, becomes `y + Σ_·x Σ_xx^-1 (x - y_x)`, which
    is a draw given the real covariates `x`.
    """
    rows, own = observed_rows(model, group, rng), model.sample.groups[group]
    layout, block = model.layout_of(group), model.table.block_of(group)
    is_given = np.isin(np.arange(rows.shape[1]), layout.given - 1)
    for each in free:
        implied = Implied(layout, model.values(each)[block.rows])
        cov = implied.observed_cov
        drawn = rng.normal(size=rows.shape) @ np.linalg.cholesky(cov).T
        if model.defaults.meanstructure:
            drawn += implied.observed_mean - own.mean
        if is_given.any():
            gaps = Patterns.of_cases(np.where(is_given, rows - drawn, np.nan))
            drawn += gaps.given(inverse_and_logdet(augmented(cov))[0]).rows[:, 1:]
        yield drawn


def covariance_checks(
    model: Model, group: int, free: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a group's covariances (p, p), and those of replicates with its gaps (draws, p, p)."""
    rows = observed_rows(model, group, rng)
    present = ~np.isnan(rows)
    counts = present.T.astype(float) @ present

    def pairwise(values: Array) -> Array:
        centred = np.where(present, values - values.mean(0, where=present), 0)
        return centred.T @ centred / counts

    return pairwise(rows), np.array([pairwise(x) for x in replicates(model, group, free, rng)])
