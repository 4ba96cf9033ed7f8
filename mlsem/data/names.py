"""Match the names that a user asks for to the columns, whatever their letter case."""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from mlsem.errors import SemError

Frame = TypeVar("Frame", bound=Any)  # a pandas or Dask DataFrame


def spelling(name: Any, columns: Collection[Any]) -> Any:
    """Return the name, unless it is absent and one column differs from it only in letter case."""
    if not isinstance(name, str):
        return name
    alike = {x for x in columns if isinstance(x, str) and x.casefold() == name.casefold()}
    if name in alike or not alike:
        return name
    if len(alike) > 1:
        first, second, *_ = sorted(alike)
        raise SemError(
            f"'{name}' could be the column '{first}' or '{second}'. Write it in the same letter "
            "case as the one that you mean."
        )
    return alike.pop()


def respellings(
    columns: Iterable[Any], names: Iterable[Any], factors: Collection[str] = ()
) -> dict[str, str]:
    """Map each column that is asked for only in another letter case to that name.

    A column that is named like one of the `factors` stands for nothing else: `y ~ F` beside a
    factor `f` is a slip.
    """
    present = {x for x in columns if isinstance(x, str)}
    wanted = [name for name in names if isinstance(name, str)]
    if present.issuperset(wanted):
        return {}
    free = present.difference(wanted, factors)
    found = {spelling(name, free): name for name in reversed(wanted) if name not in present}
    return {column: name for column, name in found.items() if column != name}


def respelled(data: Frame, names: Iterable[Any]) -> Frame:
    """Return the data with its columns spelled as `names` has them."""
    changes = respellings(data.columns.tolist(), names)
    return data.rename(columns=changes) if changes else data
