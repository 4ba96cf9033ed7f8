"""One variable's regression on the covariates: ordered probit, or linear if it is continuous.

Each gives its estimates and each case's influence on them, from the outer product of the scores
(Muthén 1984). The covariates `x` must be centred.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mlsem.linalg import Array, Indices, Mask, inverse_and_logdet, solve_definite

FAR = 40.0  # stands for an infinite threshold
_ITERATIONS = 100


def density(z: Array) -> Array:
    """Return the standard normal density."""
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def between(low: Array, high: Array) -> Array:
    """Return the normal probability of an interval, accurately in both tails."""
    flip = np.where(low > 0, -1.0, 1.0)
    return np.maximum(flip * (special.ndtr(flip * high) - special.ndtr(flip * low)), 1e-300)


def _influence(scores: Array) -> Array:
    """Return `n S (S' S)^-1`, for the cases' scores `S`, of shape `(n, estimates)`."""
    return len(scores) * scores @ inverse_and_logdet(scores.T @ scores)[0]


@dataclass(frozen=True, eq=False)
class Ordinal:
    """Thresholds and then slopes. A case's latent response lies between its two `edges`."""

    estimates: Array
    influence: Array
    present: Mask
    codes: Indices
    thresholds: Array
    edges: Array
    edge_slopes: Array  # of each edge in the estimates


def fit_ordinal(column: Array, n_categories: int, x: Array) -> Ordinal:
    """Fit `P(y <= c) = Φ(τ_c - x' β)` to codes from 0, `(n,)`, by Newton's method.

    `x` has the shape `(n, covariates)`. The estimates are NaN if there is no maximum.
    """
    present = ~np.isnan(column)
    codes = np.where(present, column, 0).astype(np.intp)
    k = n_categories - 1
    shares = np.bincount(codes[present], minlength=n_categories).cumsum()[:-1] / present.sum()
    estimates = np.append(special.ndtri(shares), np.zeros(x.shape[1]))
    sides = codes[:, None] + np.arange(2)
    slopes = np.empty((len(codes), 2, len(estimates)))
    slopes[..., :k] = np.eye(k + 2)[:, 1:-1][sides]
    slopes[..., k:] = -x[:, None]

    def evaluate(estimates: Array) -> tuple[Array, Array, float]:
        edges = np.concatenate([[-FAR], estimates[:k], [FAR]])[sides] - (x @ estimates[k:])[:, None]
        probability = between(*edges.T)
        by_edge = density(edges) * (present / probability)[:, None] * (-1, 1)
        return edges, by_edge, float(np.log(probability) @ present)

    edges, by_edge, loglik = evaluate(estimates)
    for _ in range(_ITERATIONS):
        scores = np.einsum("ne,nep->np", by_edge, slopes)
        if not x.size:  # the start is then the maximum
            break
        flat = slopes.reshape(-1, len(estimates))
        hessian = scores.T @ scores + flat.T @ (flat * (by_edge * edges).reshape(-1, 1))
        step = solve_definite(hessian, scores.sum(0))
        if not np.abs(flat @ step).max() > 1e-9:
            estimates = estimates + step
            break
        while not (trial := evaluate(estimates + step))[2] >= loglik - 1e-9 and step.any():
            step = step / 2
        estimates, (edges, by_edge, loglik) = estimates + step, trial
    else:
        estimates = estimates * np.nan
    return Ordinal(estimates, _influence(scores), present, codes, estimates[:k], edges, slopes)


@dataclass(frozen=True, eq=False)
class Continuous:
    """The intercept, the slopes and the residual variance. `z` is the standardized residual."""

    estimates: Array
    influence: Array
    present: Mask
    z: Array
    design: Array  # the constant and the covariates, over the residual SD

    def chain(self, by_z: Array, by_density: Array) -> Array:
        """Sum over cases a pair's score times its likelihood's derivatives in the estimates.

        `by_z` is the score times the derivative of the whole log-density in `z`, and
        `by_density` is the score alone, which meets the `-log(sd)` in that density.
        """
        variance = -(by_z @ self.z + by_density.sum(-1)) / (2 * self.estimates[-1])
        return np.column_stack([-by_z @ self.design, variance])


def fit_continuous(column: Array, x: Array) -> Continuous:
    """Fit a linear regression to the values that are present."""
    present = ~np.isnan(column)
    origin = column[present].mean()
    design = np.column_stack([np.ones(len(x)), x]) * present[:, None]
    y = np.where(present, column - origin, 0)
    coefficients = solve_definite(design.T @ design, y @ design)
    residuals = y - design @ coefficients
    variance = residuals @ residuals / present.sum()
    z, design = residuals / np.sqrt(variance), design / np.sqrt(variance)
    scores = np.column_stack([design * z[:, None], (z * z - present) / (2 * variance)])
    coefficients[0] += origin
    return Continuous(np.append(coefficients, variance), _influence(scores), present, z, design)
