"""Each switch of `Defaults` changes the rows that lavaan's switch of that name does."""

from dataclasses import replace

import pytest

from mlsem import Spec
from mlsem.spec.defaults import Defaults
from mlsem.spec.table import build_table

SPEC = Spec("f =~ a + b; g =~ c; y ~ f + x; z ~ f")
# What lavaan() does with meanstructure = TRUE and no other switch.
NOTHING = Defaults(
    auto_fix_first=False,
    auto_fix_single=False,
    auto_var=False,
    auto_cov_lv_x=False,
    auto_cov_y=False,
    int_ov_free=False,
    meanstructure=True,
)


def values(defaults):
    return {row.name: row.value for row in build_table(SPEC, defaults).rows if not row.given}


def test_with_no_switch_only_what_is_stated_is_free():
    stated = ["f =~ a", "f =~ b", "g =~ c", "y ~ f", "y ~ x", "z ~ f"]
    zeros = [name for x in "abcyzfg" for name in (f"{x} ~~ {x}", f"{x} ~1")]
    assert values(NOTHING) == dict.fromkeys(stated) | dict.fromkeys(zeros, 0)


@pytest.mark.parametrize(
    ("switches", "changes"),
    [
        (["auto_fix_first"], {"f =~ a": 1, "g =~ c": 1}),
        (["auto_var"], {f"{x} ~~ {x}": None for x in "abcyzfg"}),
        (["auto_var", "auto_fix_single"], {f"{x} ~~ {x}": None for x in "abyzfg"}),
        (["auto_cov_lv_x"], {"f ~~ g": None}),
        (["auto_cov_y"], {"y ~~ z": None}),
        (["int_ov_free"], {f"{x} ~1": None for x in "abcyz"}),
        (["int_lv_free"], {"f ~1": None, "g ~1": None}),
        (["std_lv"], {"f ~~ f": 1, "g ~~ g": 1}),
    ],
)
def test_a_switch_changes_only_its_own_rows(switches, changes):
    assert values(replace(NOTHING, **dict.fromkeys(switches, True))) == values(NOTHING) | changes


def test_the_table_keeps_its_defaults():
    assert {build_table(SPEC, NOTHING).defaults} == {replace(NOTHING)}
