"""The search under constraints, against SciPy's on a likelihood that is written out here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from mlsem.estimation.constrained import descend
from mlsem.estimation.objective import Objective
from mlsem.estimation.starts import starting_values
from mlsem.spec.elimination import eliminate
from tests.examples import with_moments
from tests.structure.structures import allows_nan, numbers, prepared, seeded

pytestmark = allows_nan

COV = np.array([[1.0, 0.5, 0.4], [0.5, 1.5, 0.7], [0.4, 0.7, 2.0]])
MEDIATION = "x2 ~ a*x1; x3 ~ b*x2 + c*x1; x2 ~~ u*x2; x3 ~~ v*x3"
# Each constraint's kind in SciPy, and its function of a, b, c, u and v.
CONSTRAINTS = {
    "a + 2*b == 1": ("eq", lambda a, b, c, u, v: a + 2 * b - 1),
    "a*b == 0.3": ("eq", lambda a, b, c, u, v: a * b - 0.3),
    "u == exp(c)": ("eq", lambda a, b, c, u, v: u - np.exp(c)),
    "a^2 + c^2 < 0.2": ("ineq", lambda a, b, c, u, v: 0.2 - a**2 - c**2),
    "v > 2*u": ("ineq", lambda a, b, c, u, v: v - 2 * u),
    "c > 0.3": ("ineq", lambda a, b, c, u, v: c - 0.3),
    "c > -1": ("ineq", lambda a, b, c, u, v: c + 1),
    "v < 1.2": ("ineq", lambda a, b, c, u, v: 1.2 - v),
}


def deviance(theta):
    a, b, c, u, v = theta
    first, second = np.array([-a, 1, 0]), np.array([-c, -b, 1])
    return np.log(u * v) + first @ COV @ first / u + second @ COV @ second / v


def search(constraints, sd=1.0, stretches=(1.0,)):
    """Descend from multiples of the usual start; return a, b, c, u and v, and the rest."""
    model = prepared("\n".join([MEDIATION, *constraints]), with_moments(COV) * sd)
    start, table = starting_values(model), model.table
    starts = np.outer(stretches, start.free)
    descent, binding = descend(Objective(model, start.means), starts, start.units, 100)
    return descent.position[:, table.index[[table.labels[x] for x in "abcuv"]]], descent, binding


@pytest.mark.parametrize(
    "constraints",
    [
        *([text] for text in CONSTRAINTS),
        ["a + 2*b == 1", "u == exp(c)", "v < 1.2"],
        ["a*b == 0.3", "a^2 + c^2 < 0.2", "c > -1"],
        ["c > 0.3", "v > 2*u", "v < 1.2"],
    ],
    ids=", ".join,
)
def test_every_start_of_a_batch_reaches_scipys_minimum(constraints):
    expected = optimize.minimize(
        deviance,
        [0.5, 0.4, 0.2, 1, 1],
        method="SLSQP",
        bounds=[(None, None)] * 3 + [(0.01, None)] * 2,
        constraints=[
            {"type": kind, "fun": lambda x, function=function: function(*x)}
            for kind, function in map(CONSTRAINTS.get, constraints)
        ],
        tol=1e-13,
    )
    found, descent, _ = search(constraints, stretches=[1, 0.5, 1.5])
    assert expected.success and descent.converged.all()
    assert_allclose(found, np.tile(expected.x, (3, 1)), atol=1e-5)


def test_only_a_bound_that_holds_the_estimate_binds_and_it_is_met_exactly():
    found, _, binding = search(["c > -1", "v < 1.2"])
    assert binding.tolist() == [[False, True]] and found[0, 4] == 1.2


def test_constraints_that_cannot_hold_do_not_converge():
    assert not search(["a^2 + b^2 == 0.1", "a > 1"])[1].converged[0]


@settings(seeded, max_examples=10)
@given(st.lists(st.integers(-4, 4), min_size=3, max_size=3))
def test_the_constrained_minimum_does_not_depend_on_units(powers):
    x1, x2, x3 = sd = 10.0 ** np.array(powers)
    found, descent, _ = search([f"a*b == {0.3 * x3 / x1}", f"v < {1.2 * x3**2}"], sd)
    units = np.array([x2 / x1, x3 / x2, x3 / x1, x2**2, x3**2])
    assert descent.converged[0]
    assert_allclose(found / units, search(["a*b == 0.3", "v < 1.2"])[0], rtol=1e-6)


@seeded
@given(numbers(-0.03, 0.03, (4, 5)), numbers(-2, 2, 5))
def test_elimination_spans_all_solutions_of_linear_equalities(coefficients, solution):
    constants = -coefficients @ solution
    elimination, contradictions = eliminate(coefficients, constants)
    size = len(elimination.independent)
    assert not contradictions and size == 5 - np.linalg.matrix_rank(coefficients)
    assert_allclose(elimination.expand(solution[elimination.independent]), solution, atol=1e-9)
    basis, form = elimination.expand_step(np.eye(size)).T, np.outer(solution, solution)
    assert_allclose(coefficients @ basis, 0, atol=1e-12)
    assert_allclose(elimination.reduce_gradient(solution), solution @ basis, atol=1e-9)
    assert_allclose(elimination.reduce_hessian(form), basis.T @ form @ basis, atol=1e-9)
    assert_allclose(elimination.expand_cov(np.eye(size)), basis @ basis.T, atol=1e-9)
