"""The classes of parameters, and the priors that they get when the user names none."""

from collections.abc import Mapping

import numpy as np

from bayes.priors.families import Prior, parse_prior
from bayes.priors.form import StandardForm
from bayes.priors.layout import common_layout
from mlsem import SemError
from mlsem.engine import Array, Mask, Model, Parameter, correlation, listing, suggestion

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
WIDTHS = {"loading": 2.5, "regression": 5.0, "intercept": 10.0, "latent_mean": 10.0}  # in units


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


def covariance_root(cov: Array) -> Array:
    """Return an `R` with `R'R = cov`, even if gaps have left that slightly indefinite."""
    values, vectors = np.linalg.eigh(correlation(cov))
    return np.sqrt(np.abs(values))[:, None] * vectors.T * np.sqrt(cov.diagonal())


class PriorScales:
    """The natural sizes in a model's standard form, and the default priors that follow from them.

    `sd` is by group and variable. For each row, `units` are its size and `centres` its prior's
    mean. An intercept `reaches` as far as its variable's SD and the means of its latent predictors.
    """

    def __init__(self, form: StandardForm, means: list[Array | None]) -> None:
        model = self._model = form.model
        layout = common_layout(model)
        cells = layout.cells
        self.sd = np.empty((len(means), layout.size))
        standard = _marked([unit.factors for unit in form.units], self.sd.shape)
        centred = _marked([origin.factors for origin in form.origins], self.sd.shape)
        parts = []
        for g, rough in enumerate(means):
            mean = np.zeros(layout.size) if rough is None else np.where(centred[g], 0, rough)
            mean[layout.observed] = model.sample.groups[g].mean
            self.sd[g] = _spreads(model, g, standard[g])
            units, centres = _equations(model, g, self.sd[g])
            # An intercept must be able to offset whatever its predictors' means contribute.
            fixed = model.fixed[model.table.block_of(g).rows]
            offsets = np.where(np.isnan(fixed), units, np.abs(fixed)) * np.abs(mean[cells.column])
            from_factors = cells.is_slope & (cells.column >= layout.latent.start)
            reach = self.sd[g] + np.bincount(cells.row, offsets * from_factors, layout.size)
            reach[layout.latent] += np.abs(mean[layout.latent])
            further = np.bincount(cells.row, offsets * (cells.is_slope & ~from_factors), len(reach))
            mean[layout.latent] = 0
            centres = np.where(cells.is_intercept, mean[cells.row], centres)
            alone = np.where(cells.is_intercept, (reach + further)[cells.row], units)
            parts.append([units, centres, reach[cells.row], alone])
        self.units, self.centres, self.reaches, self._alone = np.concatenate(parts, 1)

    def default(self, position: int) -> Prior:
        """Return the weakly informative prior of a row, taken alone."""
        table = self._model.table
        kind, size = class_of(table.rows[position], table.spec.latent), self._alone[position]
        if kind.endswith("correlation"):
            return Prior("lkj", (1.0,))
        if kind.endswith("variance"):
            return Prior("gamma", (1.0, size**-0.5), "sd")
        return Prior("normal", (self.centres[position], WIDTHS[kind] * size))


def _marked(sets: list[Mask], shape: tuple[int, ...]) -> Mask:
    return np.logical_or.reduce([np.zeros(shape, bool), *sets])


def _equations(model: Model, group: int, sd: Array) -> tuple[Array, Array]:
    """Return the unit and the centre of one group's rows, intercepts' centres aside.

    An observed predictor counts with its SD given the others. A product that is itself regressed
    on its parts has a slope and an SD that depend on their origins. So its slopes are centred at
    least squares, and its entry in `sd` becomes the residual SD.
    """
    layout = model.layout_of(group)
    cells, cov = layout.cells, model.covs[group]
    on_observed = cells.is_slope & (cells.column < layout.latent.start)
    partial, centres = np.zeros((2, len(cells)))
    for outcome in np.unique(cells.row[on_observed]):
        rows = np.flatnonzero(on_observed & (cells.row == outcome))
        x, y = cells.column[rows] - 1, outcome - 1
        inverse = np.linalg.inv(covariance_root(cov[np.ix_(x, x)]))
        partial[rows] = np.linalg.norm(inverse, axis=1)
        if layout.names[outcome] in model.table.spec.roles.nuisance:
            explained = cov[y, x] @ inverse
            centres[rows], sd[outcome] = (
                inverse @ explained,
                np.sqrt(cov[y, y] - explained @ explained),
            )
    return np.where(on_observed, sd[cells.row] * partial, cells.units(sd)), centres


def _spreads(model: Model, group: int, standard: Mask) -> Array:
    """Return each variable's SD.

    That of a `standard` factor is 1. Another's is about the largest that its indicators allow.
    """
    layout = common_layout(model)
    # The first group sets the scale of a factor whose loadings are shared.
    own, first = (model.fixed[model.table.block_of(g).rows] for g in (group, 0))
    paths, covariances = layout.matrices(np.where(np.isnan(own), first, own))
    sd = np.ones(layout.size)
    sd[layout.observed] = np.sqrt(model.covs[group].diagonal())
    factors = [i for i in range(layout.size)[layout.latent] if not standard[i]]
    for _ in factors:  # each pass settles one more order of factors
        before = sd.copy()
        for factor in factors:
            loadings, variance = _own_loadings(paths, factor, factors), covariances[factor, factor]
            anchors, reached = loadings != 0, paths[:, factor] != 0
            if anchors.any():
                sd[factor] = np.linalg.norm(sd[anchors]) / np.linalg.norm(loadings)
            elif variance > 0:
                sd[factor] = np.sqrt(variance)
            elif reached.any():  # as in effect coding
                sd[factor] = sd[reached].mean()
        if np.array_equal(before, sd):
            break
    return sd


def _own_loadings(paths: Array, factor: int, factors: list[int]) -> Array:
    """Return the part of a factor's fixed loadings that no other's can mimic, or else all of them.

    For the slope of a growth curve, that does not depend on the origin of time.
    """
    known = np.nan_to_num(paths)
    loadings, others = known[:, factor], known[:, [i for i in factors if i != factor]]
    own = loadings - others @ np.linalg.lstsq(others, loadings)[0]
    own[np.abs(own) < 1e-9 * np.abs(loadings).max()] = 0
    return own if own.any() else loadings
