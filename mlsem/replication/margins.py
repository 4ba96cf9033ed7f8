"""Non-normal margins with given correlations.

Each variable is a cubic `-c + b z + c z² + d z³` of a standard normal (Fleishman 1978), and the
normals get the correlations that leave the cubics with those that are wanted (Vale and Maurelli
1983).
"""

import numpy as np

from mlsem.errors import SemError
from mlsem.linalg import Array, outer

_SOLVED = 1e-9
_NEWTON_STEPS = 50


def cubic(skewness: float, kurtosis: float, name: str) -> Array:
    """Return `(b, c, d)` for mean 0, variance 1, this skewness and this excess kurtosis."""
    if not (skewness or kurtosis):
        return np.array([1.0, 0.0, 0.0])
    from scipy.optimize import root

    def gaps(coefficients: Array) -> list[float]:
        b, c, d = coefficients
        fourth = b * d + c**2 * (1 + b**2 + 28 * b * d)
        fourth += d**2 * (12 + 48 * b * d + 141 * c**2 + 225 * d**2)
        return [
            b**2 + 6 * b * d + 2 * c**2 + 15 * d**2 - 1,
            2 * c * (b**2 + 24 * b * d + 105 * d**2 + 2) - skewness,
            24 * fourth - kurtosis,
        ]

    found = root(gaps, [1.0, 0.0, 0.0], method="lm", tol=1e-14)
    if not np.abs(found.fun).max() < _SOLVED:
        raise SemError(
            f"'{name}' cannot be given a skewness of {skewness:g} with an excess kurtosis of "
            f"{kurtosis:g}. The method needs a kurtosis from about 1.65 × skewness² - 1.1 up to "
            "100; that of the normal distribution is 0."
        )
    return found.x


def fleishman(normals: Array, cubics: Array) -> Array:
    """Return `-c + b z + c z² + d z³`, for `(n, p)` normals and `(p, 3)` coefficients."""
    b, c, d = cubics.T
    return ((d * normals + c) * normals + b) * normals - c


def intermediate_correlations(wanted: Array, cubics: Array) -> Array:
    """Return the normals' correlations; NaN for a pair that cannot reach the one wanted.

    For each pair, Newton's method solves `r = ρ (b₁ + 3d₁)(b₂ + 3d₂) + 2ρ² c₁c₂ + 6ρ³ d₁d₂` for the
    normals' `ρ`, where `r` is the entry of the `(p, p)` matrix `wanted`.
    """
    b, c, d = cubics.T
    first, second, third = outer(b + 3 * d), 2 * outer(c), 6 * outer(d)
    found = wanted.copy()
    for _ in range(_NEWTON_STEPS):
        gap = ((third * found + second) * found + first) * found - wanted
        if np.abs(gap).max() < 1e-3 * _SOLVED:
            break
        found -= gap / ((3 * third * found + 2 * second) * found + first)
    return np.where((np.abs(gap) < _SOLVED) & (np.abs(found) < 1 + _SOLVED), found, np.nan)
