import json
from pathlib import Path

import pytest

from benchmarks.lavaan import NOT_OFFERED, disagreements
from tests.recorded.cases import FILE, cases

CASES, ANSWERS = cases(), json.loads(FILE.read_text())


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_lavaan(name):
    job, reports, skip = CASES[name]
    answer, fit = ANSWERS[name], job.fit()
    assert fit.converged
    assert all(answer[report] for report in reports)
    assert [line for line in disagreements(job, fit, answer) if not line.startswith(skip)] == []


@pytest.mark.parametrize(
    ("name", "measure"), [("cfa", "cfi"), ("cfa", "rmr"), ("cfa", "pgfi"), ("gls", "crmr")]
)
def test_a_measure_that_goes_missing_is_a_disagreement(name, measure, monkeypatch):
    job, _, skip = CASES[name]
    fit = job.fit()
    fewer = fit.fit_measures().drop(measure)
    monkeypatch.setattr(type(fit), "fit_measures", lambda self: fewer)
    [line] = (x for x in disagreements(job, fit, ANSWERS[name]) if not x.startswith(skip))
    assert line.startswith(f"no measure {measure},")


def test_the_manual_accounts_for_every_measure_that_is_not_offered():
    manual = (Path(__file__).parents[2] / "docs" / "differences.md").read_text("utf-8")
    section = manual.split("## Fit measures that mlsem lacks")[1].split("\n## ")[0]
    assert [x for x in NOT_OFFERED if f"`{x}`" not in section.replace(".", "_")] == []
