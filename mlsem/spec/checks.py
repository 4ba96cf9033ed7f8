"""Models that are valid, but probably not the ones that were meant."""

from collections.abc import Iterator
from typing import Any

from mlsem.errors import listing
from mlsem.spec.table import ParameterTable


def likely_slips(table: ParameterTable, columns: set[Any]) -> Iterator[str]:
    """Yield a warning for each likely slip, given the names of the data's columns."""
    spec, defaults = table.spec, table.defaults
    if shadowed := [name for name in spec.latent if name in columns]:
        yield (
            f"The factor {listing(shadowed)} has the name of a column, which is not used. Rename "
            "the factor, or write '~' for a regression on the column."
        )
    for label, position in table.labels.items():
        row = table.rows[position]
        if row.op == "~" and (label in columns or label in spec.latent):
            yield (
                f"In '{row.lhs} ~ {label}*{row.rhs}', '{label}' is read as a label, though it is "
                f"also a variable. A product is written '{label}:{row.rhs}'; otherwise, choose "
                "another label."
            )
    for relation in spec.relations if len(table.groups) > 1 else ():
        if len(labels := relation.modifiers.get("label", ())) == 1 and not defaults.group_equal:
            yield (
                f"The single label '{labels[0]}' holds its parameter equal in all groups. Write "
                f"c({', '.join([labels[0]] * len(table.groups))})* to say so, or a label for each."
            )
    if defaults.growth:
        measured = {row.rhs for row in table.rows if row.op == "=~"}
        zeroed = [
            row.lhs
            for row in table.rows
            if row.op == "~1"
            and row.value == 0
            and row.position is None
            and row.lhs not in measured
        ]
        if zeroed := list(dict.fromkeys(zeroed)):
            yield (
                f"growth() fixes the intercept of {listing(zeroed)} to zero, as lavaan does. To "
                f"estimate it, add '{zeroed[0]} ~ 1'."
            )
