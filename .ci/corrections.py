"""Copy the reference cases, putting right the two recorded figures that are not optima.

Usage: python .ci/corrections.py SOURCE TARGET. docs/differences.md lists both.
"""

import json
import sys
from pathlib import Path

CORRECTED = {
    # lavaan's baseline holds some covariates' variances at values that are not the sample's.
    # This is its own figure with fixed.x = FALSE, which is the same baseline model.
    "dag100": {"baseline_chisq": 264806.139},
    # lavaan's x1 ~~ x7 is 0.0270256 where the likelihood peaks at 0.0270144, and x2 ~~ x7 is as
    # far off. This is its own figure when it is given the statistics at their maxima.
    "hs_binary_ordinal_continuous": {"chisq": 35.86172},
}

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    for path in source.glob("*.json"):
        case = json.loads(path.read_text())
        for name, value in CORRECTED.get(path.stem, {}).items():
            case["expected"]["fit_measures"][name] = value
        (target / path.name).write_text(json.dumps(case))
