"""The classes of parameters, and the priors that they get when the user names none."""

from collections.abc import Mapping

import numpy as np

from bayes.priors.families import Prior, parse_prior
from mlsem import SemError
from mlsem.engine import Array, Model, Parameter, listing, suggestion

BLAVAAN = {
    "loading": "normal(0, 10)",
    "regression": "normal(0, 10)",
    "intercept": "normal(0, 32)",
    "latent_mean": "normal(0, 10)",
    "residual_variance": "gamma(1, 0.5)[sd]",
    "latent_variance": "gamma(1, 0.5)[sd]",
    "residual_correlation": "lkj(1)",
    "latent_correlation": "lkj(1)",
}
CLASSES = (*BLAVAAN, "latent_covariance")
_WIDTHS = {"loading": 2.5, "regression": 5.0, "intercept": 10.0, "latent_mean": 10.0}  # in units


def class_of(row: Parameter, latent: tuple[str, ...]) -> str:
    """Name the class of priors that a row belongs to."""
    if row.op == "~1":
        return "latent_mean" if row.lhs in latent else "intercept"
    if row.op != "~~":
        return "loading" if row.op == "=~" else "regression"
    side = "latent" if row.lhs in latent and row.rhs in latent else "residual"
    return f"{side}_variance" if row.lhs == row.rhs else f"{side}_correlation"


def by_class(priors: object) -> dict[str, Prior]:
    """Read the `priors` option."""
    if isinstance(priors, str) and priors.strip().lower() == "blavaan":
        priors = BLAVAAN
    if not (priors is None or isinstance(priors, Mapping)):
        raise SemError(f"priors must be 'blavaan' or a dict by class of parameter, not {priors!r}.")
    for name in priors or ():
        if name not in CLASSES:
            raise SemError(
                f"priors has no class '{name}'.{suggestion(str(name), CLASSES)} Choose from: "
                f"{listing(CLASSES)}. For one parameter, write prior() in the model."
            )
    return {name: parse_prior(text, name) for name, text in (priors or {}).items()}


class Scales:
    """Each row's natural size in the data's units, and the default prior that follows from it."""

    def __init__(self, model: Model, means: list[Array | None]) -> None:
        self._model, cells = model, model.layout.cells
        units, reaches, centres = [], [], []
        for g, rough in enumerate(means):
            fixed = model.fixed[model.table.span(g)]
            mean = np.zeros(model.layout.size) if rough is None else rough.copy()
            mean[model.layout.observed] = model.sample.groups[g].mean
            units.append(cells.units(sd := _spreads(model, g)))
            # An intercept must be able to offset whatever its predictors' means contribute.
            slopes = np.where(np.isnan(fixed), units[-1], np.abs(fixed))
            offsets = slopes * np.abs(mean[cells.column]) * (cells.is_path & ~cells.is_intercept)
            reach = sd + np.bincount(cells.row, offsets, len(sd))
            reach[model.layout.latent] += np.abs(mean[model.layout.latent])
            mean[model.layout.latent] = 0
            reaches.append(np.where(cells.is_intercept, reach[cells.row], units[-1]))
            centres.append(np.where(cells.is_intercept, mean[cells.row], 0))
        self.units: Array = np.concatenate(units)
        self._reaches, self._centres = np.concatenate(reaches), np.concatenate(centres)

    def default(self, position: int) -> Prior:
        """Return the weakly informative prior of a row."""
        table = self._model.table
        kind, reach = class_of(table.rows[position], table.spec.latent), self._reaches[position]
        if kind.endswith("correlation"):
            return Prior("lkj", (1.0,))
        if kind.endswith("variance"):
            return Prior("gamma", (1.0, reach**-0.5), "sd")
        return Prior("normal", (self._centres[position], _WIDTHS[kind] * reach))


def _spreads(model: Model, group: int) -> Array:
    """Return each variable's SD; for a factor, about the largest that its indicators allow."""
    layout = model.layout
    # The first group sets the scale of a factor whose loadings are shared.
    own, first = (model.fixed[model.table.span(g)] for g in (group, 0))
    paths, covariances = layout.matrices(np.where(np.isnan(own), first, own))
    sd = np.ones(layout.size)
    sd[layout.observed] = np.sqrt(model.covs[group].diagonal())
    factors = range(layout.size)[layout.latent]
    for _ in factors:  # each pass settles one more order of factors
        before = sd.copy()
        for factor in factors:
            loadings, variance = paths[:, factor], covariances[factor, factor]
            anchors, reached = np.abs(loadings) > 0, loadings != 0
            if anchors.any():
                sd[factor] = np.linalg.norm(sd[anchors]) / np.linalg.norm(loadings[anchors])
            elif variance > 0:
                sd[factor] = np.sqrt(variance)
            elif reached.any():  # as in effect coding
                sd[factor] = sd[reached].mean()
        if np.array_equal(before, sd):
            break
    return sd
