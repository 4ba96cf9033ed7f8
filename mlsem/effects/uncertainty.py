"""Carry the uncertainty of a fit's estimates over to a question's answers."""

import numpy as np

from mlsem.effects.paths import Question
from mlsem.inference.fitted import Fitted
from mlsem.linalg import Array, covariance_root

_STEP = 1e-3  # in standard errors


def delta_errors(fitted: Fitted, question: Question) -> Array:
    """Return the delta method's standard errors; NaN for what is not identified.

    The derivatives are central differences in working coordinates. They are exact for products
    of distinct paths, and do not depend on the variables' units or origins.
    """
    uncertainty, index = fitted.uncertainty, fitted.table.index[list(question.rows)]
    # The coordinates that move these rows; unequal weights keep their shares from cancelling.
    marks = np.zeros(fitted.table.n_free)
    marks[index[index >= 0]] = np.log(index[index >= 0] + np.pi)
    which = np.flatnonzero(uncertainty.working(marks))
    cov = uncertainty.cov[np.ix_(which, which)]
    sd = np.sqrt(cov.diagonal())
    sizes = _STEP * np.where(
        sd > 1e-6 * uncertainty.inverse.sd[which], sd, uncertainty.inverse.sd[which]
    )
    steps: Array = np.zeros((len(which), fitted.table.n_free))
    steps[np.arange(len(which)), which] = sizes
    steps, free = uncertainty.natural(steps), fitted.solution.free
    up, down = np.split(
        question.at(_values(fitted, np.concatenate([free + steps, free - steps]))), 2
    )
    changes = up - down
    jacobian = np.zeros((changes.shape[1], len(free)))
    jacobian[:, which] = slopes = changes.T / (2 * sizes)
    errors = np.sqrt(((slopes @ cov) * slopes).sum(1).clip(0))
    return np.where(uncertainty.inverse.unidentified(jacobian), np.nan, errors)


def normal_draws(fitted: Fitted, count: int, rng: np.random.Generator) -> Array:
    """Draw every row's value from the estimates' normal sampling distribution."""
    uncertainty = fitted.uncertainty
    steps = rng.standard_normal((count, len(uncertainty.cov))) @ covariance_root(uncertainty.cov).T
    return _values(fitted, fitted.solution.free + uncertainty.natural(steps))


def _values(fitted: Fitted, free: Array) -> Array:
    return np.broadcast_to(fitted.model.values(free), (len(free), len(fitted.table.rows)))
