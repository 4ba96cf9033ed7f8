"""The eigenvalues behind the scaled test of nested models (Satorra 2000)."""

import numpy as np

from mlsem.estimation.identification import invert
from mlsem.inference.fitted import Fitted
from mlsem.inference.nested_models import alignment
from mlsem.linalg import Array
from mlsem.spec.elimination import Elimination


def lost_eigenvalues(restricted: Fitted, general: Fitted, on_moments: bool) -> tuple[float, float]:
    """Return the sum of the eigenvalues of `(V - H (H' I H)⁻¹ H') M`, and that of their squares.

    `I`, `V` and `M` are the general model's information, bread and meat. The columns of `H` are the
    changes of its θ that the restricted model allows.
    """
    solution = general.solution
    within = np.linalg.lstsq(
        _jacobian(general, general), _jacobian(restricted, general), rcond=1e-10
    )[0]
    within = solution.tangent.expand_step(within.T * _units(general)).T
    information = solution.point.information()
    narrow = invert(within.T @ information @ within, Elimination.none(within.shape[1])).matrix
    meat = general.sandwich.meat(on_moments)
    lost = (solution.inverse.matrix - within @ narrow @ within.T) @ meat
    return float(lost.trace()), float((lost * lost.T).sum())


def _units(fit: Fitted) -> Array:
    return fit.solution.inverse.sd[fit.solution.tangent.independent]


def _jacobian(fit: Fitted, like: Fitted) -> Array:
    """Differentiate all groups' moments, ordered as in `like`, in the independent parameters."""
    solution, parts = fit.solution, []
    for g, variables in alignment(like.model.sample, fit.model.sample):
        places = solution.objective.places[g]
        cells = solution.point.losses[g].moment_jacobian(
            variables, _moderate_units(fit.model.covs[g])
        )
        part = np.zeros((len(cells), solution.objective.size))
        part[:, places.parameters] = places.merge(cells)
        parts.append(solution.tangent.reduce_gradient(part))
    return np.concatenate(parts) * _units(fit)


def _moderate_units(cov: Array) -> Array:
    """Return units in which no variable swamps the others, and which are 1 for ordinary data.

    One model's Jacobian is regressed on the other's with no weights, as in lavaan, so the test
    depends a little on the units. Without a limit, a huge variance would ruin it.
    """
    sd = np.sqrt(cov.diagonal())
    typical = np.median(sd)
    return sd / (np.clip(sd / typical, 0.1, 10) * np.clip(typical, 0.01, 100))
