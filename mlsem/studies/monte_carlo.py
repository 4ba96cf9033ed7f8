"""Draw samples from a population, and fit each of several models to every one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from mlsem import limits
from mlsem.analysis.measures import fit_measures
from mlsem.analysis.standardize import raw_errors, with_defined
from mlsem.data.checks import check_size
from mlsem.data.frame import _needed as needed_variables
from mlsem.data.reduction import Reduction
from mlsem.data.sample import Cases, Group, Sample
from mlsem.errors import SemError
from mlsem.estimation.solution import Solution
from mlsem.inference.fitted import Fitted
from mlsem.inference.lrt import compare
from mlsem.linalg import Array, Indices, Mask
from mlsem.studies.generation import Source
from mlsem.studies.population import Population
from mlsem.studies.refitting import Groups, Refitter
from mlsem.studies.runner import Runner

Pair = tuple[str, str]  # a model, and one in which it is nested

_BATCH_CELLS = 2_000_000  # of the samples that a worker holds at once


@dataclass(frozen=True, eq=False)
class Analysis:
    """A model to fit to simulated rows. Each of its variables is a product of `columns` of them."""

    refitter: Refitter
    reduction: Reduction
    columns: tuple[tuple[int, ...], ...]
    levels: Mapping[int, Array]  # for each ordinal column, the number that stands for each code
    needed: Mask
    measures: tuple[str, ...]
    df: int

    @classmethod
    def of(cls, fitted: Fitted, population: Population) -> "Analysis":
        """Repeat a fit to data from this population, starting from its estimates."""
        model, at = fitted.model, population.layout.position
        sample, covariates = model.sample, model.table.spec.roles.covariates
        terms = {} if sample.design is None else sample.design.columns
        columns = [
            [name] if name in at else [piece.variable for piece in terms[name]]
            for name in sample.names
        ]
        levels = {
            at[name] - 1: _levels(categories, sample.categories.get(name))
            for name, categories in population.categories.items()
        }
        moments = tuple(Group(g.label, g.n, g.mean, g.cov) for g in sample.groups)
        light = replace(model, sample=Sample(sample.names, moments))
        return cls(
            replace(Refitter.of(fitted.solution), model=light),
            Reduction(sample.names, sample.categories, covariates, model.settings.ranks),
            tuple(tuple(at[name] - 1 for name in names) for names in columns),
            levels,
            needed_variables(sample.names, model.settings, covariates)[0],
            tuple(fit_measures(fitted)),
            fitted.df,
        )

    def places(self, population: Population) -> Indices:
        """Find each of the model's variables in the population; -1 if it is not there."""
        layout, theirs = self.refitter.model.layout, population.layout
        found: dict[tuple[int, ...], int] = {(j,): j + 1 for j in range(theirs.n_observed)}
        for name, factors in population.products.items():
            found[tuple(sorted(theirs.positions(factors) - 1))] = theirs.position[name]
        observed = [found.get(tuple(sorted(columns)), -1) for columns in self.columns]
        latent = {name: theirs.position[name] for name in theirs.names[theirs.latent]}
        return np.array([0, *observed, *(latent.get(x, -1) for x in layout.names[layout.latent])])

    def reduced(self, rows: Sequence[Array]) -> Groups | None:
        """Reduce each group's rows as a fit would; None if a fit would refuse them."""
        labels = self.refitter.model.sample.labels
        try:
            return tuple(map(self._group, labels, rows))
        except SemError:  # such as a category that this sample lacks
            return None

    def _group(self, label: object, rows: Array) -> Group:
        if self.levels:
            rows = rows.copy()
            for j, numbers in self.levels.items():
                rows[:, j] = numbers[np.nan_to_num(rows[:, j], nan=-1).astype(np.intp)]
        values = rows[:, [columns[0] for columns in self.columns]]
        for j, columns in enumerate(self.columns):
            if len(columns) > 1:
                values[:, j] = rows[:, columns].prod(1)
        if np.isnan(values.sum()):
            absent = np.isnan(values)
            values = values[~(absent & self.needed).any(1) & ~absent.all(1)]
        return self.reduction.group(label, Cases(values, np.arange(len(values))))[0]


def _levels(categories: Sequence[object], fitted: Sequence[object] | None) -> Array:
    """Turn codes into what a fit reads, with NaN last, for a missing value."""
    if fitted is not None:  # a category too rare for the first fit joins its neighbour
        numbers = (np.cumsum([category in fitted for category in categories]) - 1).clip(0)
    else:
        numbers = np.array(categories)
        if numbers.dtype.kind not in "fiu" or (np.diff(numbers) <= 0).any():
            numbers = np.arange(len(categories)) + 1
    return np.append(numbers, np.nan)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One model's results, one row a replication; NaN where it has none.

    `estimates` and `errors` cover the rows of the table and then the defined parameters.
    """

    estimates: Array
    errors: Array
    measures: Array
    converged: Mask
    proper: Mask

    @classmethod
    def empty(cls, analysis: Analysis, count: int) -> "Outcomes":
        """Make room for this many replications."""
        table = analysis.refitter.model.table
        width = len(table.rows) + len(table.defined)
        estimates, errors = np.full((2, count, width), np.nan)
        measures = np.full((count, len(analysis.measures)), np.nan)
        return cls(estimates, errors, measures, np.zeros(count, bool), np.zeros(count, bool))


@dataclass(frozen=True, eq=False)
class Results:
    """All models' outcomes at one sample size, and each pair's statistics and p-values."""

    models: dict[str, Outcomes]
    tests: dict[Pair, Array]

    def arrays(self) -> Iterator[Array | Mask]:
        """Yield every array, in a fixed order."""
        for outcomes in self.models.values():
            yield from vars(outcomes).values()
        yield from self.tests.values()


@dataclass(frozen=True, eq=False)
class Experiment:
    """The replications at one sample size."""

    source: Source
    analyses: Mapping[str, Analysis]
    pairs: Mapping[Pair, int]
    sizes: tuple[int, ...]
    seed: int

    def __post_init__(self) -> None:
        for analysis in self.analyses.values():
            for size, label in zip(self.sizes, self.source.population.labels, strict=True):
                check_size(size, len(analysis.columns), label)

    def rows(self, number: int) -> list[Array]:
        """Draw one replication's sample, which depends on nothing but the seed and the sizes."""
        rng = np.random.default_rng([self.seed, number, *self.sizes])
        return self.source.rows(self.sizes, rng, exact=False)

    def _empty(self, count: int) -> Results:
        models = {name: Outcomes.empty(x, count) for name, x in self.analyses.items()}
        return Results(models, {pair: np.full((count, 2), np.nan) for pair in self.pairs})

    def run(self, count: int, runner: Runner) -> Results:
        """Run this many replications."""
        stored = sum(array.size for array in self._empty(1).arrays())
        limits.check_limit(count * stored, limits.SIMULATED, "results to keep for one sample size")
        cells = sum(self.sizes) * len(self.source.population.names)
        batch = min(_BATCH_CELLS // cells + 1, *(x.refitter.batch for x in self.analyses.values()))
        results, start = self._empty(count), 0
        for part in runner.run(self._replicate, count, batch, f"n = {sum(self.sizes)}"):
            for whole, piece in zip(results.arrays(), part.arrays(), strict=True):
                whole[start : start + batch] = piece
            start += batch
        return results

    def _replicate(self, numbers: range) -> Results:
        results, samples = self._empty(len(numbers)), [self.rows(number) for number in numbers]
        fits: dict[str, list[Fitted | None]] = {}
        for name, analysis in self.analyses.items():
            solutions = analysis.refitter.solutions([analysis.reduced(rows) for rows in samples])
            fits[name] = [
                _record(solution, analysis, results.models[name], i) if solution else None
                for i, solution in enumerate(solutions)
            ]
        for pair, tests in results.tests.items():
            for i, both in enumerate(zip(*(fits[name] for name in pair), strict=True)):
                tests[i] = _difference(dict(zip(pair, both, strict=True)))
        return results


def _record(solution: Solution, analysis: Analysis, outcomes: Outcomes, i: int) -> Fitted:
    fitted = Fitted(solution)
    measures = fit_measures(fitted)
    outcomes.estimates[i] = with_defined(fitted.table, fitted.values)
    outcomes.errors[i] = raw_errors(fitted, fitted.uncertainty)
    outcomes.measures[i] = [measures.get(name, np.nan) for name in analysis.measures]
    outcomes.converged[i], outcomes.proper[i] = True, solution.proper
    return fitted


def _difference(fits: Mapping[str, Fitted | None]) -> tuple[float, float]:
    present = {name: fit for name, fit in fits.items() if fit}
    try:
        tests = compare(present, check_nesting=False).differences
    except SemError:  # such as a larger model that fits worse, at a local optimum
        tests = []
    return (tests[0].scaled, tests[0].pvalue) if tests else (np.nan, np.nan)


def nested_pairs(fits: Mapping[str, Fitted]) -> dict[Pair, int]:
    """Find the pairs that a likelihood-ratio test can compare, with its degrees of freedom."""
    pairs = {}
    for (name, restricted), (other, general) in permutations(fits.items(), 2):
        if restricted.df > general.df:
            try:
                compare({name: restricted, other: general}, check_nesting=True)
            except SemError:
                continue
            pairs[name, other] = restricted.df - general.df
    return pairs
