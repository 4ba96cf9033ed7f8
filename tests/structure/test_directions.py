"""The shortcuts for derivatives of rank two, against traces of the explicit matrices."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mlsem.structure.directions import Directions, free_moments
from tests.structure.structures import numbers, seeded


@st.composite
def cases(draw, batches=((), (2,))):
    """Draw directions, their matrices `dΣ_k`, and two symmetric matrices."""
    batch = draw(st.sampled_from(batches))
    size, width, count = (draw(st.integers(1, 4)) for _ in range(3))
    basis = draw(numbers(-2, 2, (*batch, size, width)))
    columns = st.lists(st.integers(0, width - 1), min_size=count, max_size=count).map(np.array)
    u, v, scale = draw(columns), draw(columns), draw(numbers(0.5, 2, count))
    half = np.einsum("...ik,...jk,k->...kij", basis[..., u], basis[..., v], scale)
    x, y = draw(numbers(-2, 2, (2, *batch, size, size)))
    return Directions(basis, u, v, scale), half + half.mT, x + x.mT, y + y.mT


@seeded
@given(cases())
def test_traces_and_products(case):
    directions, matrices, x, y = case
    px, py = directions.project(x), directions.project(y)

    def products(x, y):
        return np.einsum("...ab,...kbc,...cd,...lda->...kl", x, matrices, y, matrices)

    assert_allclose(directions.traces(px), np.einsum("...ab,...kba->...k", x, matrices), atol=1e-8)
    assert_allclose(directions.products(px, py), products(x, y), atol=1e-8)
    assert_allclose(directions.products(px, px), products(x, x), atol=1e-8)
    assert_allclose(directions.squares(px), products(x, x).diagonal(0, -2, -1), atol=1e-8)
    apart = directions[:1].products(px, py, directions[1:])
    assert_allclose(apart, products(x, y)[..., :1, 1:], atol=1e-8)


@seeded
@given(cases(batches=[()]))
def test_quadratic_forms_and_transformations(case):
    directions, matrices, x, y = case
    expected = np.einsum("na,kab,nb->nk", x, matrices, x)
    assert_allclose(directions.quadratic_forms(x), expected, atol=1e-8)
    matrix, (rows, columns) = x @ y, np.triu_indices(len(x))
    expected = (matrix @ matrices @ matrix.T)[:, rows, columns].T
    assert_allclose(directions.transformed(matrix).entries(rows, columns), expected, atol=1e-6)


def test_free_moments_have_the_identity_as_their_jacobian():
    rows, columns = np.triu_indices(4)
    assert_allclose(free_moments(np.eye(4), rows, columns).entries(rows, columns), np.eye(10))
