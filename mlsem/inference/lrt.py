"""Likelihood-ratio tests of nested models, and their scaled versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mlsem.errors import SemError
from mlsem.estimation.identification import invert
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.fitted import Fitted
from mlsem.inference.nesting import alignment, check_same_data, is_nested
from mlsem.linalg import Array
from mlsem.spec.elimination import Elimination

_ROUNDING = 1e-7  # of χ², per case


@dataclass(frozen=True)
class Comparison:
    """Fits by rising degrees of freedom, the test of each against the one before, and remarks."""

    fits: dict[str, Fitted]
    differences: list[ChiSquare]
    method: str
    notes: list[str]


def compare(fits: Mapping[str, Fitted], check_nesting: bool) -> Comparison:
    """Test each model against the next larger one, after checking that this means something."""
    for name, fit in fits.items():
        if not fit.solution.converged:
            raise SemError(f"'{name}' did not converge, so it cannot be tested. See its warnings.")
        if not fit.testable:
            raise SemError(f"'{name}' has no χ², so it cannot be tested. See its warnings.")
    ordered = dict(sorted(fits.items(), key=lambda item: item[1].df))
    differences, methods, notes = [], [], []
    for (general_name, general), (name, restricted) in pairwise(ordered.items()):
        pair = f"'{general_name}' and '{name}'"
        _check_comparable(general, restricted, pair)
        has_likelihood = not general.model.settings.estimator.least_squares
        measures = "AIC or BIC" if has_likelihood else "RMSEA, CFI and SRMR"
        if check_nesting and not is_nested(restricted, general):
            raise SemError(
                f"{pair} are not nested: the first cannot reproduce the moments that the second "
                f"implies. Compare them by {measures} instead, in mlsem.fit_table."
            )
        statistic = restricted.test.statistic - general.test.statistic
        test = ChiSquare(max(statistic, 0.0), restricted.df - general.df)
        # Only the statistic that was minimised must rise with each restriction.
        minimised = general.model.settings.estimator.test != "browne.residual.nt"
        if test.df and minimised and statistic < -_ROUNDING * general.scale:
            raise SemError(
                f"'{name}' has fewer parameters than '{general_name}' and yet fits better. Either "
                f"they are not nested (compare {measures}), or the larger is at a local optimum."
            )
        if not test.df:
            same = abs(statistic) < _ROUNDING * general.scale
            state = "are equivalent: no data can tell them apart" if same else "have equal df"
            notes.append(f"{pair} {state}, so there is no test.")
        elif general.test.scaling is not None:
            test, method = _scaled(test, restricted, general)
            methods.append(method)
        if has_likelihood and _explained(general) != _explained(restricted):
            notes.append(
                f"{pair} differ in their fixed covariates or mean structure. The test holds, but "
                "their AIC and BIC cannot be compared."
            )
        differences.append(test)
    notes += [
        f"'{name}' is not identified, so its degrees of freedom and the p-value are wrong."
        for name, fit in ordered.items()
        if len(fit.solution.inverse.flat)
    ]
    return Comparison(ordered, differences, " and ".join(dict.fromkeys(methods)), notes)


def _explained(fit: Fitted) -> tuple[set[str], bool]:
    """Say what a fit's log-likelihood is conditional on, and whether it counts the means."""
    return {fit.model.layout.names[i] for i in fit.model.given}, fit.model.settings.meanstructure


def _check_comparable(first: Fitted, second: Fitted, pair: str) -> None:
    descriptions = []
    for settings in (first.model.settings, second.model.settings):
        estimator = settings.estimator
        extras = {"wishart": settings.wishart, f"cluster={settings.cluster}": settings.cluster}
        extras["weighted"] = settings.sampling_weights
        descriptions.append(" ".join([estimator.name, *(k for k, on in extras.items() if on)]))
    if descriptions[0] != descriptions[1]:
        raise SemError(
            f"{pair} were fitted by different estimators ({' and '.join(descriptions)}). Fit both "
            "with the same options."
        )
    if first.model.settings.ordered or second.model.settings.ordered:
        treated = [(set(fit.model.settings.ordered), _explained(fit)) for fit in (first, second)]
        if treated[0] != treated[1]:
            raise SemError(
                f"{pair} differ in their ordinal items or covariates. Use the same in both."
            )
    if first.model.settings.estimator.test == "unscaled":
        raise SemError(f"{pair} have no valid χ². Fit them with estimator='WLSMV' or 'ULSMV'.")
    check_same_data(first.model.sample, second.model.sample, pair)


def _scaled(test: ChiSquare, restricted: Fitted, general: Fitted) -> tuple[ChiSquare, str]:
    """Scale a difference as Satorra and Bentler (2001) do, or else as Satorra (2000) does.

    The first needs only the two scaling factors, but can turn out negative; the second cannot.
    """
    rule = general.model.settings.estimator.test
    if rule != "scaled.shifted":
        traces = [fit.df and fit.df * (fit.test.scaling or np.nan) for fit in (restricted, general)]
        if traces[0] > traces[1]:
            return test.mean_adjusted(traces[0] - traces[1]), "Satorra and Bentler (2001)"
    solution = general.solution
    within = np.linalg.lstsq(
        _jacobian(general, general), _jacobian(restricted, general), rcond=1e-10
    )[0]
    within = solution.tangent.push(within.T * _units(general)).T
    information = solution.point.information()
    narrow = invert(within.T @ information @ within, Elimination.none(within.shape[1])).matrix
    meat = general.sandwich.meat(on_moments=rule != "yuan.bentler.mplus")
    lost = (solution.inverse.matrix - within @ narrow @ within.T) @ meat
    if rule == "scaled.shifted":
        return test.shifted(lost.trace(), (lost * lost.T).sum()), "Satorra (2000)"
    return test.mean_adjusted(lost.trace()), "Satorra (2000)"


def _units(fit: Fitted) -> Array:
    return fit.solution.inverse.sd[fit.solution.tangent.independent]


def _jacobian(fit: Fitted, like: Fitted) -> Array:
    """Differentiate all groups' moments, ordered as in `like`, in the independent parameters."""
    variables, groups = alignment(like.model.sample, fit.model.sample)
    solution, parts = fit.solution, []
    for g in groups:
        block = solution.objective.blocks[g]
        cells = solution.point.terms[g].jacobian(variables, _moderate_units(fit.model.covs[g]))
        part = np.zeros((len(cells), solution.objective.size))
        part[:, block.parameters] = block.merge(cells)
        parts.append(solution.tangent.pull(part))
    return np.concatenate(parts) * _units(fit)


def _moderate_units(cov: Array) -> Array:
    """Return units in which no variable swamps the others, and which are 1 for ordinary data.

    One model's Jacobian is regressed on the other's with no weights, as in lavaan, so the test
    depends a little on the units. Without a limit, a huge variance would ruin it.
    """
    sd = np.sqrt(cov.diagonal())
    typical = np.median(sd)
    return sd / (np.clip(sd / typical, 0.1, 10) * np.clip(typical, 0.01, 100))
