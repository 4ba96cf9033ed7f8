"""Check the options of a rotation, and refuse those that it would ignore."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlsem import limits
from mlsem.arguments import choice, real_number, several, whole_number
from mlsem.data.columns import require_columns
from mlsem.errors import SemError, listing
from mlsem.exploratory.equivalent import factor_names
from mlsem.exploratory.rotation import Rotation
from mlsem.linalg import Array

_SEARCH = ("normalize", "starts", "max_iter")
# For each rotation: whether its search is orthogonal, and the options that it reads.
_ROTATIONS = {
    "none": (True, ()),
    "varimax": (True, _SEARCH),
    "quartimax": (True, _SEARCH),
    "promax": (True, (*_SEARCH, "power")),
    "oblimin": (False, (*_SEARCH, "orthogonal", "gamma")),
    "quartimin": (False, (*_SEARCH, "orthogonal")),
    "geomin": (False, (*_SEARCH, "orthogonal", "epsilon")),
    "target": (False, (*_SEARCH, "orthogonal", "target")),
}
ROTATIONS = tuple(_ROTATIONS)


@dataclass(frozen=True, kw_only=True)
class RotationOptions:
    """The details of a rotation.

    Parameters
    ----------
    orthogonal : bool, optional
        Keep the factors uncorrelated under geomin, oblimin or target rotation.
    gamma : float, optional
        Oblimin's weight; 0 by default, which is quartimin.
    power : float, optional
        Promax's power; 4 by default.
    target : DataFrame, array or dict, optional
        For target rotation, the loadings to come close to, with NaN for those left open. In a
        pattern of 0 and 1 (or -1), the ones are left open too. A dict gives each factor's items,
        and sets its other loadings' targets to zero.
    starts : int, optional
        The number of random starts beside the unrotated solution; 30 by default.
    max_iter : int, optional
        The most iterations of a start; 10,000 by default.
    seed : int
        The seed of the random starts.
    """

    orthogonal: bool | None = None
    gamma: float | None = None
    power: float | None = None
    target: Any = None
    starts: int | None = None
    max_iter: int | None = None
    seed: int | None = 0


def checked_rotation(
    name: str | None, given: Mapping[str, Any], items: Sequence[str], n_factors: int
) -> tuple[Rotation, list[str]]:
    """Settle the defaults of the options that are None, and name the factors."""
    name = choice("rotation", "none" if name is None else name, _ROTATIONS)
    orthogonal, reads = _ROTATIONS[name]
    holds = {"normalize": False, "orthogonal": name != "promax"}  # so these may be given too
    for option, value in given.items():
        if value is not None and option in holds and not isinstance(value, bool | np.bool_):
            raise SemError(f"{option} must be True or False, not {value!r}.")
        holds_anyway = option in holds and value == holds[option]
        if value is not None and option not in (*reads, "seed") and not holds_anyway:
            users = [other for other, (_, options) in _ROTATIONS.items() if option in options]
            raise SemError(
                f"{option} does not go with rotation='{name}'. It is for {listing(users)}."
            )

    def setting(option: str, default: Any) -> Any:
        return default if given[option] is None else given[option]

    orthogonal = bool(orthogonal or given["orthogonal"])
    factors = factor_names(n_factors, items)
    details: dict[str, Any] = {}
    if name == "geomin":
        details["epsilon"] = real_number("epsilon", setting("epsilon", 0.001), above=0)
    elif name in ("oblimin", "quartimin"):
        details["gamma"] = real_number("gamma", setting("gamma", 0.0))
    elif name == "promax":
        details["power"] = real_number("power", setting("power", 4.0), above=1, below=20)
    elif name == "target":
        details["target"], factors = _target(given["target"], items, factors, orthogonal)
    starts = whole_number("starts", setting("starts", 30), 0)
    limits.check_limit(starts, limits.ROTATION_STARTS, "starts")
    rotation = Rotation(
        name,
        orthogonal,
        bool(setting("normalize", name in ("varimax", "promax"))),
        starts,
        whole_number("seed", setting("seed", 0), 0),
        whole_number("max_iter", setting("max_iter", 10_000), 1),
        **details,
    )
    return rotation, factors


def _target(
    target: Any, items: Sequence[str], factors: list[str], orthogonal: bool
) -> tuple[Array, list[str]]:
    if target is None:
        raise SemError("rotation='target' needs target, such as {'speed': ['x7', 'x8'], ...}.")
    if isinstance(target, Mapping):
        members = {factor: [str(x) for x in several(names)] for factor, names in target.items()}
        require_columns(items, [x for names in members.values() for x in names], "the items")
        cells = {f: [np.nan if x in names else 0.0 for x in items] for f, names in members.items()}
        target = pd.DataFrame(cells, index=list(items))
    if isinstance(target, pd.DataFrame):
        if not isinstance(target.columns, pd.RangeIndex) and target.shape[1] == len(factors):
            factors = [str(name) for name in target.columns]
        if not isinstance(target.index, pd.RangeIndex):
            target = target.rename(index=str)
            require_columns(target.index.tolist(), items, "the target's index")
            target = target.loc[list(items)]
    try:
        if np.iscomplexobj(target):
            raise TypeError
        values = np.array(target, float)
    except (TypeError, ValueError, OverflowError):
        raise SemError("target must hold numbers, with NaN for a loading left open.") from None
    k = len(factors)
    if values.shape != (len(items), k) or np.isinf(values).any():
        raise SemError(
            f"target needs a finite number or NaN for each of {len(items)} items and {k} factors, "
            f"but has the shape {values.shape}."
        )
    if len({*factors, *items}) < k + len(items):
        raise SemError(f"The target's factors ({listing(factors)}) need names of their own.")
    if np.isin(values[~np.isnan(values)], (-1, 0, 1)).all():  # a pattern, not loadings
        values[values != 0] = np.nan
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    if (np.sort(counts) < (np.arange(k) if orthogonal else k - 1)).any():
        raise SemError(
            f"target leaves too many loadings open to determine a rotation. Give at least {k - 1} "
            "values, such as zeros, for each factor."
        )
    return values, factors
