"""A Spec is a value: what it holds decides what it equals, and nothing in it can be edited."""

import copy
import pickle

import pytest

import mlsem
from mlsem import SemError, Spec
from mlsem.spec.spec import spec_of
from mlsem.syntax.statements import Relation
from tests.examples import CHISQ, M, chisq, holzinger

TERMS = "x1 ~ a*x2 + x3; x4 ~ x1 + x1:x3; d := 2*a; a > 0"


def derived():
    expanded = mlsem.sem(TERMS, holzinger()).spec
    models = [Spec(M), Spec(TERMS), expanded, Spec(M).independence(), expanded.independence()]
    return [*models, expanded.independence(with_slopes=True), spec_of(Spec(M).relations)]


def test_specs_are_equal_only_if_they_hold_the_same():
    assert derived() == derived()
    assert len({*derived(), *derived()}) == len(derived())


def test_a_spec_survives_pickling_and_copying():
    for spec in derived():
        for other in (pickle.loads(pickle.dumps(spec)), copy.deepcopy(spec)):
            assert other == spec
            assert hash(other) == hash(spec)


def test_nothing_in_a_spec_can_be_edited():
    for spec in derived():
        with pytest.raises(AttributeError):
            spec.roles = None
        with pytest.raises(AttributeError):
            spec.roles.observed = ()
        modifiers = [relation.modifiers for relation in spec.relations]
        for mapping in (spec.roles.indicators, spec.roles.nuisance, spec.terms, *modifiers):
            with pytest.raises(TypeError):
                mapping["f"] = ()
            with pytest.raises(TypeError):
                mapping.clear()


def test_a_fit_keeps_the_model_from_before_its_terms_were_expanded():
    spec = Spec(TERMS)
    assert spec.original is spec
    assert mlsem.sem(spec, holzinger()).spec.original == spec


def test_statements_make_the_model_that_their_text_does():
    loadings = [Relation(lhs, "=~", rhs, {}, 0) for lhs, _, rhs, *_ in Spec(M).relations]
    assert chisq(mlsem.cfa(spec_of(loadings), holzinger())) == pytest.approx(CHISQ)


def test_statements_are_checked_as_text_is():
    with pytest.raises(SemError, match="cannot depend on itself"):
        spec_of([Relation("y", "~", "y", {}, 0)])
