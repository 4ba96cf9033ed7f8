"""Factors whose fixed loadings are nearly collinear, as when time is counted in calendar years.

With slope loadings 2001 to 2004, the intercept and the slope correlate -0.9999999, and the
information on their covariances is singular to rounding error. The same model has other factors
`η* = T⁻¹ η`, whose loadings `Λ T` are orthogonal: those of centred time. The starting values and
the derivatives are worked out for those, and the estimates are still those of the user's model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlsem.errors import SemError, listing
from mlsem.linalg import Array
from mlsem.spec.parameter import Parameter

# The inflation of a factor's squared loadings over the part that the other factors leave.
_HARMLESS, _INCOMPUTABLE, _DEPENDENT = 100.0, 1e10, 1e29


class OrthogonalBasis(NamedTuple):
    """`T`, of shape `(m, m)` over all variables, and the largest variance inflation factor."""

    matrix: Array
    inflation: float


def orthogonal_basis(rows: Sequence[Parameter], position: dict[str, int]) -> OrthogonalBasis | None:
    """Find `T` by Gram-Schmidt among factors that covary freely; None if there is no need.

    A factor's inflation is `‖λ‖² / ‖λ*‖²`, for its fixed loadings before and after.
    """
    fixed = [row for row in rows if row.op == "=~" and row.value]
    if len({row.rhs for row in fixed}) == len(fixed):
        return None
    size = len(position) + 1
    values, is_free = np.zeros((size, size)), np.zeros((size, size), bool)
    for row in rows:
        if row.op == "=~":
            cell = position[row.rhs], position[row.lhs]
            values[cell], is_free[cell] = (0, True) if row.free else (row.value, False)
    covarying = {frozenset((row.lhs, row.rhs)) for row in rows if row.op == "~~" and row.free}
    factors = list(dict.fromkeys(row.lhs for row in fixed))
    basis, worst = np.eye(size), 1.0
    for k, name in enumerate(factors):
        partners = [x for x in factors[:k] if frozenset((x, name)) in covarying]
        own, others = position[name], [position[x] for x in partners]
        known = values[~is_free[:, [own, *others]].any(1)]
        column = basis[:, own].copy()
        for other in 2 * others:  # the second pass removes the first one's rounding error
            if (along := known @ basis[:, other]).any():
                column -= basis[:, other] * (along @ known @ column / (along @ along))
        left = known @ column
        inflation = float(known[:, own] @ known[:, own] / (left @ left))
        if _INCOMPUTABLE < inflation < _DEPENDENT:
            raise SemError(
                f"The fixed loadings of '{name}' are so nearly a combination of those of "
                f"{listing(partners)} that its variance cannot be computed. If they are times, "
                "count them from the first or the middle wave, which gives the same fit."
            )
        if inflation < _DEPENDENT:
            basis[:, own], worst = column, max(worst, inflation)
    return OrthogonalBasis(basis, worst) if worst > _HARMLESS else None
