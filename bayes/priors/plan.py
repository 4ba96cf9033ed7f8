"""Give every free parameter its prior: from `prior()`, else from its class, else the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayes.priors.blocks import CovarianceBlock, find_blocks
from bayes.priors.defaults import WIDTHS, PriorScales, class_of
from bayes.priors.families import Prior, parse_prior
from bayes.priors.form import StandardForm
from bayes.priors.layout import common_layout
from bayes.priors.regressions import joint_regressions
from bayes.priors.sites import Site, Sites
from bayes.priors.transform import (
    Bartlett,
    Covariances,
    Equalities,
    Explained,
    Regressions,
    Step,
    Transform,
    Vine,
)
from mlsem import SemError
from mlsem.engine import Array, Elimination, Indices, Mask, ParameterTable, eliminate

_POWERS = {"sd": 2.0, "var": 1.0, "prec": -1.0}
_FLAT = (Prior("lkj", (1.0,)), Prior("beta", (1.0, 1.0)), Prior("beta", (1.0, 1.0), "cor"))


@dataclass(frozen=True, eq=False)
class Plan:
    """The priors of a model in standard form.

    `texts` describe them, one for each parameter. The sites alone do not keep the `guarded`
    blocks positive definite, nor the `bounded` parameters within their bounds. `explicit` are the
    priors of `prior()`, and `classes` those that some parameter took its prior from.
    `from_data` tells whether any prior has its scale from the data.
    """

    sites: Sites
    transform: Transform
    texts: list[str]
    guarded: list[CovarianceBlock]
    bounded: list[int]
    explicit: dict[int, Prior]
    classes: set[str]
    from_data: bool

    @property
    def explains(self) -> bool:
        """Whether some sites are the standardized slopes of a factor."""
        return any(isinstance(step, Explained) for step in self.transform.steps)


def explicit_priors(table: ParameterTable) -> dict[int, Prior]:
    """Read each `prior()` of the model's text, by parameter."""
    explicit: dict[int, Prior] = {}
    for position, (row, parameter) in enumerate(zip(table.rows, table.index, strict=True)):
        if row.prior is None:
            continue
        prior = parse_prior(row.prior, row.name)
        if table.index[table.copies(position)].max() < 0:
            raise SemError(
                f"'{row.name}' is fixed, so it cannot have a prior. Free it with NA*, or drop "
                "prior()."
            )
        if parameter >= 0 and explicit.setdefault(int(parameter), prior) != prior:
            raise SemError(
                f"The statements conflict: '{table.row_name(position)}' has the prior {prior}, but "
                f"is held equal to a parameter with the prior {explicit[parameter]}."
            )
    return explicit


def pinned_rows(table: ParameterTable, classes: Mapping[str, Prior]) -> Mask:
    """Mark the rows to which the user gives a prior that depends on a unit, an origin or a sign."""
    explicit, latent, pinned = explicit_priors(table), table.spec.latent, []
    for row, parameter in zip(table.rows, table.index, strict=True):
        kind = class_of(row, latent)
        prior = explicit.get(parameter, classes.get(kind))
        if kind in ("latent_variance", "latent_correlation"):
            prior = classes.get("latent_covariance", prior)
        pinned.append(prior is not None and not (kind.endswith("correlation") and _is_even(prior)))
    return np.array(pinned)


def _is_even(prior: Prior) -> bool:
    """Tell whether a covariance's prior is on its correlation, and prefers neither sign."""
    first, last = prior.arguments[0], prior.arguments[-1]
    even = {"lkj": True, "beta": first == last, "uniform": first == -last}
    return prior.scale != "cov" and even.get(prior.family, False)


def make_plan(
    form: StandardForm, classes: Mapping[str, Prior], scales: PriorScales, guess: Array
) -> Plan:
    """Choose the sites and the steps that lead from them to θ. No prior depends on the `guess`."""
    return _Planner(form, classes, scales).plan(guess)


class _Planner:
    def __init__(
        self, form: StandardForm, classes: Mapping[str, Prior], scales: PriorScales
    ) -> None:
        self.form, model = form, form.model
        self.model, self.table, self.classes, self.scales = model, model.table, classes, scales
        table, constraints = self.table, self.table.constraints
        self.explicit, self.names = explicit_priors(table), table.free_names()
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

    def plan(self, guess: Array) -> Plan:
        elimination, blocks = self.elimination(), find_blocks(self.model)
        dependent = set(range(self.table.n_free)) - set(elimination.independent.tolist())
        if determined := dependent & self.explicit.keys():
            parameter = min(determined)
            reason = "equalities determine it from other parameters that have priors. Drop one."
            raise self.refusal(parameter, self.explicit[parameter], reason)
        self.bounded += [i for i in dependent if self.has_bounds[i]]
        guarded = [block for block in blocks if not self.add_block(block, dependent)]
        predictors = self.predictors()
        regressions = self.add_regressions({i for own in predictors for i in own})
        self.add_explained(predictors, regressions, guess)
        for parameter in elimination.independent.tolist():
            if parameter not in self.sites:
                self.add_scalar(parameter)
        if not self.sites:
            raise SemError("The model has no free parameter, so it has no posterior.")
        if dependent:
            self.steps.append(Equalities(elimination))
        self.steps += regressions
        if self.correlations:
            rows = np.array(list(self.correlations.values())).T
            fixed = np.nan_to_num(self.model.fixed[rows], nan=1).prod(0)
            places = np.array(list(self.correlations))
            self.steps.append(Covariances(places, self.table.index[rows], fixed))
        sites = Sites(list(self.sites.values()))
        if len(empty := np.flatnonzero(~(sites.masses > 1e-10))):
            site = sites.each[empty[0]]
            raise self.refusal(site.parameter, site.prior, "it has no mass within the bounds.")
        transform = Transform(sites, self.steps, self.table.n_free)
        from_data = any(self.is_default(site) for site in sites.each)
        known = self.bounded, self.explicit, self.used, from_data
        return Plan(sites, transform, self.texts, guarded, *known)

    def is_default(self, site: Site) -> bool:
        """Tell whether a site's prior is a default one that has a scale."""
        i, kind = site.parameter, self.kind(self.leaders[site.parameter])
        if i in self.explicit or self.texts[i].startswith("invwishart"):
            return False
        if kind.endswith("correlation"):  # only an equality puts a flat one on the covariance
            return bool(self.in_equality[i]) and self.chosen(i) in _FLAT
        return kind not in self.classes

    def elimination(self) -> Elimination:
        """Solve the equalities for the parameters that can best do without a prior."""
        constraints = self.table.constraints
        if not self.in_equality.any():
            return constraints.elimination
        # A prior() is the last to be given up, and then that of a bounded or a covariance row.
        priority = np.zeros(self.table.n_free)
        priority[[self.table.rows[i].op == "~~" for i in self.leaders]] += 1
        priority[self.has_bounds] += 1
        priority[list(self.explicit)] += 3
        return eliminate(constraints.coefficients, constraints.constants, 1e-4**priority)[0]

    def chosen(self, parameter: int) -> Prior:
        if parameter in self.explicit:
            return self.explicit[parameter]
        self.used.add(kind := self.kind(self.leaders[parameter]))
        return self.classes.get(kind) or self.scales.default(self.leaders[parameter])

    def add(self, site: Site, shown: Prior) -> None:
        self.sites[site.parameter], self.texts[site.parameter] = site, str(shown)
        if self.has_bounds[i := site.parameter]:
            self.texts[i] += f" in [{self.lower[i]:g}, {self.upper[i]:g}]"

    def takes_default(self, marked: Mask) -> Mask:
        """Mark the parameters that have only such cells, no constraint and no prior chosen."""
        table = self.table
        elsewhere = table.index[~marked]
        chosen = [self.kind(row) in self.classes for row in self.leaders]
        result = ~(self.has_bounds | self.in_equality | np.array(chosen, bool))
        result[[*self.explicit, *elsewhere[elsewhere >= 0]]] = False
        return result

    def predictors(self) -> list[list[int]]:
        """List for each standard unit the slopes that lead into its first factor."""
        table, cells = self.table, self.model.cells
        usable, found = self.takes_default(cells.is_slope), []
        for unit in self.form.units:
            span = table.block_of(table.rows[unit.leader].group).rows
            rows = span.start + np.flatnonzero(cells.row[span] == cells.row[unit.leader])
            parameters = np.unique(table.index[rows[unit.change.powers[rows] == 1]])
            found.append([i for i in parameters.tolist() if i >= 0 and usable[i]])
        # In a loop, each factor's variance would wait for the other's.
        links = [
            [unit.change.powers[table.first_rows[own]].any() for own in found]
            for unit in self.form.units
        ]
        if found and connected_components(np.array(links), connection="strong")[0] < len(found):
            return [[] for _ in found]
        return found

    def add_regressions(self, explaining: set[int]) -> list[Regressions]:
        """Add the intercepts and slopes that take the joint default prior; return its step."""
        layout, cells = common_layout(self.model), self.model.cells
        usable = self.takes_default(cells.is_path & (cells.column < layout.latent.start))
        members = sorted(
            np.flatnonzero(usable).tolist(),
            key=lambda i: (self.table.rows[self.leaders[i]].op == "~", i in explaining),
        )
        if not members:
            return []
        whole = joint_regressions(self.model, self.scales, members)
        step, alone = whole.split()
        spreads = np.linalg.norm(whole.root, axis=1)
        for k, parameter in enumerate(whole.places.tolist()):
            prior = Prior("normal", (whole.centre[k] + 0.0, spreads[k]))  # never -0
            if alone[k]:
                self.add(self.direct(parameter, prior, 1.0), prior)
            else:
                unit = 1 / WIDTHS[self.kind(self.leaders[parameter])]
                self.add(Site(parameter, Prior("normal", (0, 1)), -math.inf, math.inf, unit), prior)
                self.texts[parameter] += "[joint]"
        return [step] if len(step.places) else []

    def add_explained(
        self, predictors: list[list[int]], regressions: list[Regressions], guess: Array
    ) -> None:
        """Make each factor's standardized slopes and disturbance SD uniform on the unit sphere."""
        guess, units = guess.copy(), np.ones(self.table.n_free)
        for step in regressions:
            step.undo(guess)
        places, powers = [], []
        for unit, own in zip(self.form.units, predictors, strict=True):
            for i in own:
                known = self.sites.get(i)
                units[i] = known.unit if known else self.scales.units[self.leaders[i]]
            # With the largest last, only that site nears its end when the disturbance vanishes.
            order = sorted(own, key=lambda i: abs(guess[i]) / units[i])
            for j, parameter in enumerate(order):
                shape = (len(order) - j) / 2
                prior = Prior("beta", (shape, shape))
                self.add(Site(parameter, prior, 0, 1, slope=2, shift=-1, volume=shape - 1), prior)
                self.texts[parameter] = "spherical[std]"
                powers.append(unit.change.powers[self.table.first_rows])
                powers[-1][[*order[j + 1 :], *self.correlations]] = 0
            places += order
        if places:
            self.steps.append(Explained(np.array(places), np.array(powers), units))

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

    def add_block(self, block: CovarianceBlock, dependent: set[int]) -> bool:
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
        joint = [self.explicit[i] for i in owned if i in self.explicit and self.explicit[i].joint]
        priors = {i: self.explicit.get(i) or (joint[0] if joint else self.chosen(i)) for i in owned}
        distinct = {_FLAT[0] if prior in _FLAT else prior for prior in priors.values()}
        whole = len(block) > 2 and complete and not self.has_bounds[list(owned)].any()
        if whole and len(distinct) == 1 and (prior := distinct.pop()).family == "lkj":
            self.add_vine(places, prior)
            self.correlations |= owned
            return positive
        for parameter, prior in priors.items():
            self.add_covariance(parameter, prior, block, owned[parameter])
        return positive and complete and len(block) < 3 and owned.keys() <= self.correlations.keys()

    def wishart(self, block: CovarianceBlock, places: Indices, owned: list[int]) -> Prior | None:
        """Return the inverse Wishart prior that was asked for this block, if any."""
        members = [i for i in places.ravel().tolist() if i >= 0 and i not in self.sites]
        explicit = {self.explicit[i] for i in members if i in self.explicit}
        prior = next((x for x in explicit if x.family == "invwishart"), None)
        if prior is None and block.latent and (prior := self.classes.get("latent_covariance")):
            if prior.family != "invwishart":
                raise SemError(f"The prior of latent_covariance must be invwishart, not {prior}.")
            if not (owned or (members and len(block) == len(prior.matrix))):
                return None
            self.used.add("latent_covariance")
        if prior and explicit - {prior}:
            reason = f"it covers all of {block.description}, where another prior() is written."
            raise self.refusal(members[0], prior, reason)
        return prior

    def add_wishart(self, block: CovarianceBlock, places: Indices, prior: Prior) -> bool:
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
            volume = shape - prior.arguments[0]
            self.add(
                Site(int(places[i, j]), partial, 0, 1, slope=2, shift=-1, volume=volume), prior
            )
        self.steps.append(Vine(places))

    def add_covariance(
        self, parameter: int, prior: Prior, block: CovarianceBlock, variances: Indices
    ) -> None:
        """Add a covariance that has a prior of its own, on itself or on its correlation."""
        is_explicit, tied = parameter in self.explicit, self.in_equality[parameter]
        if tied and not is_explicit and prior in _FLAT:
            unit = self.scales.units[self.leaders[parameter]]
            prior = Prior("normal", (0.0, unit), "cov")
        elif is_explicit and not prior.scale and prior.family in ("normal", "student_t"):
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
