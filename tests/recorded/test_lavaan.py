import json

import pytest

from benchmarks.lavaan import disagreements
from tests.recorded.cases import FILE, cases

CASES, ANSWERS = cases(), json.loads(FILE.read_text())


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_lavaan(name):
    job, reports, skip = CASES[name]
    answer, fit = ANSWERS[name], job.fit()
    assert fit.converged
    assert all(answer[report] for report in reports)
    assert [line for line in disagreements(job, fit, answer) if not line.startswith(skip)] == []
