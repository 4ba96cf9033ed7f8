"""Factor scores, drawn after sampling from their exact distribution given each row and θ."""

import numpy as np
import pandas as pd

from bayes.analysis.quantities import summarized
from bayes.chains.draws import Draws
from mlsem import SemError
from mlsem.engine import (
    Array,
    Indices,
    as_frame,
    chunks,
    conditional_factors,
    diagonal,
    new_rows,
    warn,
)

_DRAWS = 1000


def _rows(
    draws: Draws, data: object, column: str | None
) -> tuple[pd.Index, list[tuple[Indices, Array]]]:
    """Return the index, and each group's positions in it with its rows less the group's mean."""
    sample, frame = draws.model.sample, None if data is None else as_frame(data)
    new = new_rows(draws.model, frame, column)
    if new is None or frame is None:
        return sample.index, [(g.cases.positions, g.cases.values) for g in sample.groups if g.cases]
    groups, everyone = [], np.arange(len(frame))
    for g, group in enumerate(sample.groups):
        runs = [(everyone[:0], np.zeros((0, len(group.mean))))]
        runs += [(everyone[at], values - group.mean) for at, values in new.of_group(g)]
        places, values = map(np.concatenate, zip(*runs, strict=True))
        seen = ~np.isnan(values).all(1)
        groups.append((places[seen], values[seen]))
    for note in new.warnings():
        warn(note)
    return frame.index, groups


def factor_scores(draws: Draws, data: object, level: float, group: str | None) -> pd.DataFrame:
    """Summarise each row's factors, as a mixture over draws of θ.

    Given θ and a row, the factors are normal with mean `m` and variance `v`. The mixture has the
    mean `E m` and the variance `E v + Var m`; its interval is from one draw for each θ.
    """
    model, rng, free = draws.model, draws.rng("scores"), draws.thinned(_DRAWS)
    if not (factors := model.table.spec.latent):
        raise SemError("The model has no factor to score.")
    index, groups = _rows(draws, data, group)
    result = np.full((4, len(index), len(factors)), np.nan)
    for g, (positions, values) in enumerate(groups):
        for rows in chunks(len(values), _DRAWS * len(factors)):
            parts = [
                conditional_factors(x[g], values[rows], model.losses[g].centre(g))
                for x in draws.implied(model.values(free))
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
