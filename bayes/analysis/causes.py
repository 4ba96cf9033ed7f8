"""Why a posterior and an MLE disagree.

Raising a prior `p` to a power changes the posterior mean of θ at the rate `Cov(θ, log p)`
(power-scaling). If the likelihood is about normal with covariance `V`, and the posterior's is
`C`, the whole shift that the prior causes is `V C^-1 Cov(θ, log p)`.
"""

import numpy as np
import pandas as pd

from bayes.draws import Draws
from mlsem.engine import Array

_FAR, _WIDER = 0.5, 4 / 3  # a difference in SEs, and a ratio of spreads, that call for a reason
_SHARE = 1 / 3  # of the difference, that a cause must account for
_NARROWING, _SKEWED = -0.15, 0.5


def _standard(values: Array) -> Array:
    return np.nan_to_num((values - values.mean(0)) / values.std(0), posinf=0, neginf=0)


def explain(
    draws: Draws, values: Array, rows: pd.DataFrame, mle: Array, vcov: Array, improper: str
) -> tuple[list[str], list[str]]:
    """Return each row's causes and the evidence for them; both empty where the two agree.

    `values` are the rows' draws, `mle` and `vcov` are of θ, and `improper` says what is wrong
    with the MLE, if anything.
    """
    problem, sites = draws.problem, draws.problem.sites
    names, own = problem.table.free_names(), sites.parameters
    logs = sites.log_densities(problem.transform.inverse(draws.free))
    logs = np.where(np.isfinite(logs), logs - np.median(logs, 0), 0)
    logs -= logs.mean(0)
    free, z, sd = _standard(draws.free[:, own]), _standard(values), draws.free[:, own].std(0)
    spread = vcov[np.ix_(own, own)] / np.outer(sd, sd)
    if not np.isfinite(spread).all():
        spread = free.T @ free / len(free)
    inverse = np.linalg.pinv(free)
    pulls = (inverse @ z).T @ spread @ (inverse @ logs) * rows["sd"].to_numpy()[:, None]
    narrowing, skews = (z * z).T @ logs / len(z), (z**3).mean(0)
    excluded = np.flatnonzero(~sites.inside(problem.transform.inverse(mle)))

    def prior(site: int) -> str:
        return f"the prior {problem.plan.texts[own[site]]} on {names[own[site]]}"

    causes, evidence = [], []
    for i, row in enumerate(rows.itertuples()):
        far, found = abs(row.diff_se) > _FAR, {}
        narrow, wide = row.sd_ratio < 1 / _WIDER, row.sd_ratio > _WIDER
        if row.sd > 0 and (far or narrow or wide or (improper and not row.se > 0)):
            gap, pull = row.est - row.mle, pulls[i].sum()
            walls = [j for j in excluded if abs(z[:, i] @ free[:, j]) > 0.3 * len(z)]
            if improper:
                found["inadmissible"] = improper
            elif walls:
                found["prior"] = f"{prior(int(walls[0]))} excludes its MLE"
            if far and pull / gap > _SHARE:
                source = prior(int((pulls[i] * gap).argmax()))
                found["prior"] = (
                    f"the priors pull it by about {pull:+.2g} of {gap:+.2g}, most of all {source}"
                )
            elif narrow and narrowing[i].sum() < _NARROWING:
                found["prior"] = f"{prior(int(narrowing[i].argmin()))} narrows it"
            # A mean lies about half the skewness, in SDs, beyond the mode.
            if (far and skews[i] * row.sd / 2 / gap > _SHARE) or (wide and abs(skews[i]) > _SKEWED):
                found["skewed"] = f"the posterior is skewed ({skews[i]:+.2f})"
            found = found or {"unclear": "neither the priors nor its own skewness account for it"}
        causes.append(", ".join(found))
        evidence.append("; ".join(found.values()))
    return causes, evidence
