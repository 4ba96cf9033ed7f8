"""Invert an information matrix under constraints, and find the directions that it cannot see."""

from dataclasses import dataclass

import numpy as np

from mlsem.linalg import Array, Mask, diagonal, inverse_and_logdet, outer
from mlsem.spec.elimination import Elimination

_SINGULAR = 1e-11  # an eigenvalue, once the diagonal is scaled to 1
_INVOLVED = 1e-4  # a share of a flat direction


@dataclass(frozen=True, eq=False)
class Inverse:
    """A generalised inverse over all of θ, in working coordinates.

    Each row of `flat` is a direction in which the objective does not change. Divided by `sd`,
    the spread that each parameter would have if it alone were free, it has about unit length.
    """

    matrix: Array
    flat: Array
    sd: Array

    def involved(self) -> Mask:
        """Mark the parameters that trade off against each other."""
        return np.abs(self.flat / self.sd).max(0, initial=0) > _INVOLVED

    def unidentified(self, gradients: Array) -> Mask:
        """Mark the functions, given by their gradients, that change along a flat direction."""
        size = np.linalg.norm(gradients * self.sd, axis=-1)
        return np.abs(gradients @ self.flat.T).max(-1, initial=0) > _INVOLVED * size


def invert(information: Array, tangent: Elimination, known: Inverse | None = None) -> Inverse:
    """Return `K (K' I K)⁺ K'`, for the information `I`, `(k, k)`, and the `tangent`'s basis `K`.

    A model is locally identified where `K' I K` is regular (Rothenberg 1971). A Hessian is singular
    only to within the gradient's error, so it takes the flat directions that are `known` from the
    expected information.
    """
    reduced = tangent.reduce_hessian(information)
    least_flat = 0 if known is None else len(known.flat)
    matrix, flat = inverse_and_logdet(reduced)[0], np.zeros((0, len(reduced)))
    inflation = (diagonal(matrix) * diagonal(reduced)).max(initial=0)
    if least_flat or not inflation < 0.01 / _SINGULAR:
        sd = _conditional_sd(reduced)
        values, vectors = np.linalg.eigh(np.nan_to_num(reduced * outer(sd)))
        vectors, seen = vectors * sd[:, None], np.abs(values) > _SINGULAR
        seen[np.abs(values).argsort()[:least_flat]] = False
        matrix = (vectors[:, seen] / values[seen]) @ vectors[:, seen].T
        flat = vectors[:, ~seen].T
    return Inverse(
        tangent.expand_cov(matrix), tangent.expand_step(flat), _conditional_sd(information)
    )


def _conditional_sd(information: Array) -> Array:
    scales = diagonal(information)
    return np.where(scales > 0, scales, 1) ** -0.5
