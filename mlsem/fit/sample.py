"""Tables of a fit's data: its groups and its missing values."""

import numpy as np
import pandas as pd

from mlsem.data.patterns import pattern_codes
from mlsem.data.sample import Sample
from mlsem.inference.fitted import Fitted
from mlsem.inference.influence import cases_of
from mlsem.linalg import Mask
from mlsem.report import frames


def group_table(fitted: Fitted) -> pd.DataFrame:
    """Tabulate each group's number of rows and its share of χ²."""
    sample = fitted.model.sample
    columns = {"nobs": [group.n for group in sample.groups], **fitted.group_tests()}
    return pd.DataFrame(columns, index=pd.Index(sample.labels, name="group"))


def _present(sample: Sample) -> list[Mask]:
    return [~np.isnan(cases_of(x, "Describing missing values").values) for x in sample.groups]


def pattern_table(sample: Sample) -> pd.DataFrame:
    """Tabulate the patterns of observed values, commonest first."""
    parts = []
    for group, present in zip(sample.groups, _present(sample), strict=True):
        shown, _, counts = pattern_codes(~present)
        order = np.argsort(-counts, kind="stable")
        index = pd.Index(counts[order], name="rows")
        parts.append(pd.DataFrame(present[shown[order]], index, list(sample.names_in(group))))
    return frames.by_group(sample.labels, parts)


def coverage_table(sample: Sample) -> pd.DataFrame:
    """Tabulate the share of rows in which each pair of variables is observed."""
    parts = [
        frames.square(x.T.astype(float) @ x / len(x), sample.names_in(group))
        for group, x in zip(sample.groups, _present(sample), strict=True)
    ]
    return frames.by_group(sample.labels, parts)
