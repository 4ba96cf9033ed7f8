"""A model as a directed graph: its paths, and the terms that are computed from its variables."""

from collections.abc import Iterable, Iterator, Mapping

from mlsem.data.codings import Design
from mlsem.estimation.model import Model


def design_of(model: Model) -> Design:
    """Return the model's terms; an empty design if it has none."""
    return model.sample.design or Design()


def path_rows(model: Model) -> Iterator[tuple[str, str, int]]:
    """Yield the target, origin and row of each path and intercept that can be other than zero.

    A term's column is computed, so no path leads into it.
    """
    table, computed = model.table, design_of(model).columns
    for i, row in enumerate(table.rows[table.span(0)]):
        if row.op in ("=~", "~", "~1") and row.lhs not in computed:
            copies = table.rows[i :: table.rows_per_group]
            if any(copy.value != 0 for copy in copies):
                yield (row.rhs, row.lhs, i) if row.op == "=~" else (row.lhs, row.rhs, i)


def reverse(steps: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Turn each variable's origins into each variable's targets."""
    targets: dict[str, list[str]] = {}
    for target, origins in steps.items():
        for origin in origins:
            targets.setdefault(origin, []).append(target)
    return targets
