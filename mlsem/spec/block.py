"""One RAM model among those of a parameter table."""

from dataclasses import dataclass
from typing import NamedTuple

from mlsem.spec.roles import Roles
from mlsem.spec.spec import Spec


@dataclass(frozen=True)
class Block:
    """The variables of one RAM model, and its `rows` in the parameter table.

    `group` is a position among the groups. A group that has several blocks tells them apart by
    `part`, such as "within" and "between"; otherwise that is empty.
    """

    group: int
    part: str
    roles: Roles
    rows: slice


class BlockSpec(NamedTuple):
    """What a model states of one block."""

    group: int
    part: str
    spec: Spec
