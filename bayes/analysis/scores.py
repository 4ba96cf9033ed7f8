"""Factor scores, drawn after sampling from their exact distribution given each row and θ."""

import numpy as np
import pandas as pd

from bayes.analysis.quantities import summarized
from bayes.draws import Draws
from mlsem import SemError
from mlsem.engine import (
    Array,
    Indices,
    as_frame,
    choose_groups,
    chunks,
    conditional_factors,
    diagonal,
    numeric_matrix,
    require_columns,
)

_DRAWS = 1000


def _rows(draws: Draws, data: object) -> tuple[pd.Index, list[tuple[Indices, Array]]]:
    """Return the index, and each group's positions in it with its rows less the group's mean."""
    sample, column = draws.model.sample, draws.model.settings.group
    if data is None:
        if sample.index is None:
            raise SemError("The model was fitted to summary statistics. Pass the rows as data.")
        return sample.index, [(g.cases.positions, g.cases.values) for g in sample.groups if g.cases]
    frame = as_frame(data)
    if len(sample.groups) > 1 and column is None:
        raise SemError("Scores for groups need a model that was fitted with a group column.")
    require_columns(frame.columns.tolist(), [*sample.names, *([column] if column else [])])
    values, codes = numeric_matrix(frame, sample.names), np.zeros(len(frame), np.intp)
    if np.isinf(values).any():
        raise SemError(f"'{sample.names[np.isinf(values).any(0).argmax()]}' has an infinite value.")
    if column:
        codes, labels = pd.factorize(frame[column])
        codes = np.array([*choose_groups(sample.labels, list(labels), "the fit"), -1])[codes]
    places = [
        np.flatnonzero((codes == g) & ~np.isnan(values).all(1)) for g in range(len(sample.groups))
    ]
    return frame.index, [
        (at, values[at] - g.mean) for at, g in zip(places, sample.groups, strict=True)
    ]


def factor_scores(draws: Draws, data: object, level: float) -> pd.DataFrame:
    """Summarise each row's factors. Means and SDs are those of the mixture over draws of θ."""
    model, rng, free = draws.model, draws.rng("scores"), draws.thinned(_DRAWS)
    if not (factors := model.table.spec.latent):
        raise SemError("The model has no factor to score.")
    index, groups = _rows(draws, data)
    result = np.full((4, len(index), len(factors)), np.nan)
    for g, (positions, values) in enumerate(groups):
        for rows in chunks(len(values), _DRAWS * len(factors)):
            parts = [
                conditional_factors(x[g], values[rows], model.terms[g].centre)
                for x in draws.implied(free)
            ]
            means = np.concatenate([part.mean for part in parts])
            variances = np.concatenate(
                [diagonal(part.covs)[:, part.pattern] for part in parts]
            ).clip(0)
            noise = np.sqrt(variances) * rng.normal(size=means.shape)
            # Each draw with its mirror image about the mean steadies the interval's ends.
            ends = summarized(np.concatenate([means + noise, means - noise]), level)
            sd = np.sqrt(variances.mean(0) + means.var(0))
            result[:, positions[rows]] = means.mean(0), sd, ends["ci_lower"], ends["ci_upper"]
    names = [f"{name}{end}" for end in ("", "_sd", "_lower", "_upper") for name in factors]
    return pd.DataFrame(np.hstack(list(result)), index=index, columns=names)
