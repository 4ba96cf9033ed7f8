"""Give every free parameter its prior: from `prior()`, else from its class, else the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayes.priors.blocks import Block, find_blocks
from bayes.priors.defaults import Scales, class_of
from bayes.priors.families import Prior, parse_prior
from bayes.priors.sites import Site, Sites
from bayes.priors.transform import Bartlett, Covariances, Equalities, Step, Transform, Vine
from mlsem import SemError
from mlsem.engine import Elimination, Indices, Model, ParameterTable, eliminate

_POWERS = {"sd": 2.0, "var": 1.0, "prec": -1.0}
_FLAT = (Prior("lkj", (1.0,)), Prior("beta", (1.0, 1.0)), Prior("beta", (1.0, 1.0), "cor"))


@dataclass(frozen=True, eq=False)
class Plan:
    """The priors of a model.

    `texts` describe them, one for each parameter. The sites alone do not keep the `guarded`
    blocks positive definite, nor the `bounded` parameters within their bounds. `written` are the
    priors of `prior()`, and `classes` those that some parameter took its prior from.
    """

    sites: Sites
    transform: Transform
    texts: list[str]
    guarded: list[Block]
    bounded: list[int]
    written: dict[int, Prior]
    classes: set[str]


def written_priors(table: ParameterTable) -> dict[int, Prior]:
    """Read each `prior()` of the model's text, by parameter."""
    written: dict[int, Prior] = {}
    is_free = table.index.reshape(len(table.groups), -1).max(0) >= 0
    for position, (row, parameter) in enumerate(zip(table.rows, table.index, strict=True)):
        if row.prior is None:
            continue
        prior = parse_prior(row.prior, row.name)
        if not is_free[position % table.rows_per_group]:
            raise SemError(
                f"'{row.name}' is fixed, so it cannot have a prior. Free it with NA*, or drop "
                "prior()."
            )
        if parameter >= 0 and written.setdefault(int(parameter), prior) != prior:
            raise SemError(
                f"The statements conflict: '{table.row_name(position)}' has the prior {prior}, but "
                f"is held equal to a parameter with the prior {written[parameter]}."
            )
    return written


def make_plan(model: Model, classes: Mapping[str, Prior], scales: Scales) -> Plan:
    """Choose the sites and the steps that lead from them to θ."""
    return _Planner(model, classes, scales).plan()


class _Planner:
    def __init__(self, model: Model, classes: Mapping[str, Prior], scales: Scales) -> None:
        self.model, self.table, self.classes, self.scales = model, model.table, classes, scales
        table, constraints = self.table, self.table.constraints
        self.written, self.names = written_priors(table), table.free_names()
        self.lower, self.upper = constraints.lower, constraints.upper
        self.has_bounds = np.isfinite(self.lower) | np.isfinite(self.upper)
        self.in_equality = np.abs(constraints.coefficients).sum(0) > 0
        # A label that joins a variance to something else must stay positive, so that row leads.
        self.leaders = table.first_rows.copy()
        for position in table.free_rows[::-1]:
            if self.kind(position).endswith("variance"):
                self.leaders[table.index[position]] = position
        self.sites: dict[int, Site] = {}
        self.texts = ["by equality"] * table.n_free
        self.steps: list[Step] = []
        self.correlations: dict[int, Indices] = {}  # with the rows of their two variances
        self.bounded: list[int] = []
        self.used: set[str] = set()

    def kind(self, position: int) -> str:
        return class_of(self.table.rows[position], self.table.spec.latent)

    def refusal(self, parameter: int, prior: Prior, reason: str) -> SemError:
        return SemError(f"The prior {prior} does not suit '{self.names[parameter]}': {reason}")

    def plan(self) -> Plan:
        elimination, blocks = self.elimination(), find_blocks(self.model)
        dependent = set(range(self.table.n_free)) - set(elimination.independent.tolist())
        for parameter in dependent & self.written.keys():
            reason = "equalities determine it from other parameters that have priors. Drop one."
            raise self.refusal(parameter, self.written[parameter], reason)
        self.bounded += [i for i in dependent if self.has_bounds[i]]
        guarded = [block for block in blocks if not self.add_block(block, dependent)]
        for parameter in elimination.independent.tolist():
            if parameter not in self.sites:
                self.add_scalar(parameter)
        if not self.sites:
            raise SemError("The model has no free parameter, so it has no posterior.")
        if dependent:
            self.steps.append(Equalities(elimination))
        if self.correlations:
            rows = np.array(list(self.correlations.values())).T
            fixed = np.nan_to_num(self.model.fixed[rows], nan=1).prod(0)
            places = np.array(list(self.correlations))
            self.steps.append(Covariances(places, self.table.index[rows], fixed))
        sites = Sites(list(self.sites.values()))
        for site in (sites.each[i] for i in np.flatnonzero(~(sites.masses > 1e-10))):
            raise self.refusal(site.parameter, site.prior, "it has no mass within the bounds.")
        transform = Transform(sites, self.steps, self.table.n_free)
        return Plan(sites, transform, self.texts, guarded, self.bounded, self.written, self.used)

    def elimination(self) -> Elimination:
        """Solve the equalities for the parameters that can best do without a prior."""
        constraints = self.table.constraints
        if not self.in_equality.any():
            return constraints.elimination
        reluctance = np.array([self.table.rows[i].op == "~~" for i in self.leaders], float)
        reluctance += self.has_bounds
        reluctance[list(self.written)] += 3
        return eliminate(constraints.coefficients, constraints.constants, 1e-4**reluctance)[0]

    def chosen(self, parameter: int) -> Prior:
        if parameter in self.written:
            return self.written[parameter]
        self.used.add(kind := self.kind(self.leaders[parameter]))
        return self.classes.get(kind) or self.scales.default(self.leaders[parameter])

    def add(self, site: Site, shown: Prior) -> None:
        self.sites[site.parameter], self.texts[site.parameter] = site, str(shown)
        if self.has_bounds[i := site.parameter]:
            self.texts[i] += f" in [{self.lower[i]:g}, {self.upper[i]:g}]"

    def add_scalar(self, parameter: int) -> None:
        prior, position = self.chosen(parameter), self.leaders[parameter]
        if not self.kind(position).endswith("variance"):
            if prior.joint or prior.scale:
                raise self.refusal(parameter, prior, "it is a prior for variances or covariances.")
            self.add(self.direct(parameter, prior, 1.0), prior)
        elif prior.joint or prior.scale in ("cor", "cov"):
            raise self.refusal(parameter, prior, "it is a prior for covariances.")
        elif prior.support[0] < 0 and self.lower[parameter] < 0:
            reason = "it allows negative values. Use, say, 'halfnormal(1)[sd]', or add lower(0)."
            raise self.refusal(parameter, prior, reason)
        elif not prior.scale:
            reason = "add [sd], [var] or [prec], to say which of them has this distribution."
            raise self.refusal(parameter, prior, reason)
        else:
            self.add(self.direct(parameter, prior, _POWERS[prior.scale]), prior)

    def direct(self, parameter: int, prior: Prior, power: float) -> Site:
        """Make the site whose `power` is the parameter, and carry the bounds over to it."""
        ends = np.array([self.lower[parameter], self.upper[parameter]])
        if prior.scale in _POWERS:
            ends = np.sort(np.maximum(ends, 0) ** (1 / power))
        lower, upper = max(ends[0], prior.support[0]), min(ends[1], prior.support[1])
        unit = self.scales.units[self.leaders[parameter]] ** (1 / power)
        return Site(parameter, prior, lower, upper, unit, power)

    def add_block(self, block: Block, dependent: set[int]) -> bool:
        """Add a block's covariances. Return whether the sites keep it positive definite."""
        places = np.where(block.rows < 0, -1, self.table.index[block.rows])
        lower = np.tril_indices(len(block), -1)
        owned = {
            int(i): block.rows.diagonal()[[j, k]]
            for i, row, j, k in zip(places[lower], block.below, *lower, strict=True)
            if i >= 0 and self.leaders[i] == row and i not in dependent
        }
        if scale := self.wishart(block, places, list(owned)):
            return self.add_wishart(block, places, scale)
        positive = not dependent.intersection(places.diagonal().tolist())
        complete = len(owned) == len(block.below) and not self.in_equality[list(owned)].any()
        # One lkj() in the text is for its whole block.
        joint = [self.written[i] for i in owned if i in self.written and self.written[i].joint]
        priors = {i: self.written.get(i) or (joint[0] if joint else self.chosen(i)) for i in owned}
        distinct = {_FLAT[0] if prior in _FLAT else prior for prior in priors.values()}
        whole = len(block) > 2 and complete and not self.has_bounds[list(owned)].any()
        if whole and len(distinct) == 1 and (prior := distinct.pop()).family == "lkj":
            self.add_vine(places, prior)
            self.correlations |= owned
            return positive
        for parameter, prior in priors.items():
            self.add_covariance(parameter, prior, block, owned[parameter])
        return positive and complete and len(block) < 3 and owned.keys() <= self.correlations.keys()

    def wishart(self, block: Block, places: Indices, owned: list[int]) -> Prior | None:
        """Return the inverse Wishart prior that was asked for this block, if any."""
        members = [i for i in places.ravel().tolist() if i >= 0 and i not in self.sites]
        written = {self.written[i] for i in members if i in self.written}
        prior = next((x for x in written if x.family == "invwishart"), None)
        if prior is None and block.latent and (prior := self.classes.get("latent_covariance")):
            if prior.family != "invwishart":
                raise SemError(f"The prior of latent_covariance must be invwishart, not {prior}.")
            if not (owned or (members and len(block) == len(prior.matrix))):
                return None
            self.used.add("latent_covariance")
        if prior and written - {prior}:
            reason = f"it covers all of {block.description}, where another prior() is written."
            raise self.refusal(members[0], prior, reason)
        return prior

    def add_wishart(self, block: Block, places: Indices, prior: Prior) -> bool:
        entries = places[np.tril_indices(len(block))]
        taken = (self.has_bounds | self.in_equality)[entries].any() or self.sites.keys() & {
            *entries
        }
        if len(prior.matrix) != len(block):
            reason = f"its matrix must have a row for each of {block.description}."
            raise self.refusal(entries.max(), prior, reason)
        if taken or entries.min() < 0 or len(set(entries)) < len(entries):
            reason = f"every variance and covariance of {block.description} must be wholly free."
            raise self.refusal(entries.max(), prior, reason)
        for i, j in zip(*np.tril_indices(len(block)), strict=True):
            chi_square = Prior("gamma", ((prior.arguments[0] - i) / 2, 0.5))
            own = chi_square if i == j else Prior("normal", (0.0, 1.0))
            self.add(Site(int(places[i, j]), own, *own.support, power=0.5 if i == j else 1), prior)
        self.steps.append(Bartlett(places, np.array(prior.matrix)))
        return True

    def add_vine(self, places: Indices, prior: Prior) -> None:
        for i, j in zip(*np.tril_indices(len(places), -1), strict=True):
            shape = prior.arguments[0] + (len(places) - 2 - j) / 2
            partial = Prior("beta", (shape, shape))
            self.add(Site(int(places[i, j]), partial, 0, 1, slope=2, shift=-1), prior)
        self.steps.append(Vine(places))

    def add_covariance(
        self, parameter: int, prior: Prior, block: Block, variances: Indices
    ) -> None:
        """Add a covariance that has a prior of its own, on itself or on its correlation."""
        is_written, tied = parameter in self.written, self.in_equality[parameter]
        if tied and not is_written and prior in _FLAT:
            unit = self.scales.units[self.leaders[parameter]]
            prior = Prior("normal", (0.0, unit), "cov")
        elif is_written and not prior.scale and prior.family in ("normal", "student_t"):
            prior = replace(prior, scale="cov")
        if prior.scale == "cov":
            self.add(self.direct(parameter, prior, 1.0), prior)
            return
        if prior.family == "lkj":
            if len(block) > 2 and prior not in _FLAT:
                reason = f"all correlations of {block.description} must be free and share it."
                raise self.refusal(parameter, prior, f"{reason} Use beta() for single ones.")
            prior = Prior("beta", prior.arguments * 2)
        if prior.joint or prior.scale in _POWERS or max(map(abs, prior.support)) > 1 or tied:
            reason = "a correlation takes lkj, beta, or uniform within -1 and 1"
            reason = "an equality is about the covariance" if tied else reason
            advice = "For a prior on the covariance itself, add [cov]."
            raise self.refusal(parameter, prior, f"{reason}. {advice}")
        slope, shift = (2.0, -1.0) if prior.family == "beta" else (1.0, 0.0)
        # Only a bound of zero means the same for a covariance as for its correlation.
        least, greatest = self.lower[parameter], self.upper[parameter]
        lower = max(prior.support[0], -shift / slope if least >= 0 else -math.inf)
        upper = min(prior.support[1], -shift / slope if greatest <= 0 else math.inf)
        if {least, greatest} - {0, -math.inf, math.inf}:
            self.bounded.append(parameter)
        site = Site(parameter, prior, lower, upper, slope=slope, shift=shift)
        self.add(site, replace(prior, scale="cor"))
        self.correlations[parameter] = variances
