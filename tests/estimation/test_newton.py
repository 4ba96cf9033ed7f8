"""The optimiser on small problems whose answers are known."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

from mlsem.estimation.newton import minimize
from tests.structure.structures import numbers, seeded


@dataclass
class Function:
    """`f(x / units - shift)`, where each member of the batch may have a shift of its own."""

    value: Callable
    gradient: Callable
    hessian: Callable
    information: Callable
    units: np.ndarray | float = 1.0
    shifts: np.ndarray | None = None
    n = 1.0

    def at(self, position, members):
        points = position / self.units
        if self.shifts is not None:
            points = points - (self.shifts if members is None else self.shifts[members])
        squares = np.outer(self.units, self.units)

        def each(function):
            return np.array([function(x) for x in points], float)

        return SimpleNamespace(
            value=each(self.value),
            gradient=lambda: each(self.gradient) / self.units,
            hessian=lambda: each(self.hessian) / squares,
            information=lambda: each(self.information) / squares,
        )

    def displacement(self, step):
        return step


def quadratic(matrix):
    return Function(
        lambda x: x @ matrix @ x / 2, lambda x: matrix @ x, lambda x: matrix, lambda x: matrix
    )


def rosenbrock(**options):
    def gauss_newton(x):
        jacobian = np.array([[-20 * x[0], 10], [-1, 0]])
        return 2 * jacobian.T @ jacobian

    return Function(rosen, rosen_der, rosen_hess, gauss_newton, **options)


def double_well():
    """A saddle at the origin, between minima at `(0, ±1)`."""
    return Function(
        lambda x: x[0] ** 2 / 2 + (x[1] ** 2 - 1) ** 2 / 4,
        lambda x: [x[0], x[1] ** 3 - x[1]],
        lambda x: np.diag([1, 3 * x[1] ** 2 - 1]),
        lambda x: np.eye(2),
    )


def search(function, starts, most_iterations=200, near=False):
    return minimize(function, np.array(starts, float, ndmin=2), most_iterations, near)


@seeded
@given(numbers(-2, 2, (3, 3)), numbers(-50, 50, (2, 3)), st.booleans())
def test_a_quadratic_is_solved_by_the_first_step(root, points, near):
    function = quadratic(root @ root.T + np.eye(3))
    function.shifts, start = points[:1], points[1]
    assert_allclose(search(function, start, 1, near).position, function.shifts, atol=1e-9)
    descent = search(function, start, near=near)
    assert descent.converged[0] and descent.iterations[0] <= 3


@seeded
@given(numbers(-3, 3, 2), st.booleans())
def test_rosenbrocks_valley_is_followed_to_its_end(start, near):
    descent = search(rosenbrock(), start, near=near)
    assert descent.converged[0]
    assert_allclose(descent.position, 1, atol=1e-6)


def test_no_step_goes_uphill_and_an_unfinished_search_says_so():
    ends = [search(rosenbrock(), [-1.2, 1], count) for count in range(1, 10)]
    assert (np.diff([rosen([-1.2, 1])] + [rosen(end.position[0]) for end in ends]) < 0).all()
    assert [end.iterations[0] for end in ends] == list(range(1, 10))
    assert not any(end.converged[0] for end in ends)


@pytest.mark.parametrize("near", [False, True])
def test_a_saddle_is_left_if_possible_and_is_never_called_a_minimum(near):
    descent = search(double_well(), [[1, 0.01], [1, -0.01], [1, 0], [0, 0]], near=near)
    assert descent.converged.tolist() == [True, True, False, False]
    assert_allclose(descent.position[:2], [[0, 1], [0, -1]], atol=1e-6)


def test_a_flat_direction_does_not_stop_convergence():
    descent = search(quadratic(np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 0]])), [3, 1, 7])
    assert descent.converged[0]
    assert_allclose(descent.position[0], [1, -1, 7], atol=1e-6)


def test_steps_are_shortened_to_stay_where_the_objective_is_defined():
    variance = Function(  # of one case at 1; from 1.9 the full Newton step ends below zero
        lambda x: np.log(x[0]) + 1 / x[0] if x[0] > 0 else np.nan,
        lambda x: 1 / x - x**-2,
        lambda x: [2 * x**-3 - x**-2],
        lambda x: [x**-2],
    )
    descent = search(variance, [[1.9], [50], [1e-3]], near=True)
    assert descent.converged.all()
    assert_allclose(descent.position, 1, atol=1e-6)


def test_a_slope_without_end_does_not_converge():
    slope = Function(lambda x: x[0], lambda x: [1], lambda x: [[0]], lambda x: [[1]])
    assert not search(slope, [0], 50).converged[0]


@seeded
@given(numbers(-3, 3, 2), st.lists(st.integers(-30, 30), min_size=2, max_size=2), st.booleans())
def test_the_path_does_not_depend_on_units(start, powers, near):
    units = 2.0 ** np.array(powers)  # which rescale without rounding
    for count in (3, 200):
        plain = search(rosenbrock(), start, count, near)
        rescaled = search(rosenbrock(units=units), start * units, count, near)
        assert_allclose(rescaled.position / units, plain.position, atol=1e-8)
        assert_array_equal(rescaled.iterations, plain.iterations)


@seeded
@given(numbers(-5, 5, (4, 2)), numbers(-3, 3, (2, 2)))
def test_members_leave_a_batch_at_different_times_each_with_its_own_answer(shifts, others):
    starts = shifts + np.array([others[0], [1, 1], [-1.2, 1], others[1]])
    descent = search(rosenbrock(shifts=shifts), starts, near=True)
    assert descent.converged.all()
    assert_allclose(descent.position, shifts + 1, atol=1e-6)
    assert descent.iterations[1] == 1 and descent.iterations[2] > 10


def test_strong_negative_curvature_does_not_stall_the_search():
    descent = search(rosenbrock(), [0, 0.74], most_iterations=50, near=True)
    assert descent.converged.all()
    assert_allclose(descent.position, 1, atol=1e-6)


def test_a_member_with_no_value_fails_alone():
    descent = search(rosenbrock(), [[np.nan, 0], [-1.2, 1]])
    assert descent.converged.tolist() == [False, True]
    assert_allclose(descent.position[1], 1, atol=1e-6)
