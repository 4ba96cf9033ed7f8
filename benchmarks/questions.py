"""Time predictions over a grid of 1,000 settings, beside statsmodels."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mlsem
from benchmarks.timing import report, seconds

_MODELS = {
    "spline": "y ~ bs(x, df=8) + g",
    "products": "y ~ x + w + x:w + g + x:g",
    "moderated mediation": "m ~ x + w + x:w + g; y ~ x + m + w + m:w + g",
}


def _data(n: int = 500) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x, w, first, second = rng.normal(size=(4, n))
    m = 0.5 * x + 0.3 * x * w + first
    columns = {"x": x, "w": w, "m": m, "y": np.sin(x) + 0.3 * m * w + second}
    return pd.DataFrame(columns).assign(g=rng.choice(["a", "b"], n))


def _by_ols(ols: Any, at: pd.DataFrame) -> pd.DataFrame:
    return ols.get_prediction(at).summary_frame()


def questions() -> None:
    """Print a row for each model, by ML and over 4,000 posterior draws."""
    import statsmodels.formula.api as smf

    import bayes

    data = _data()
    for name, model in _MODELS.items():
        fit = mlsem.sem(model, data)
        posterior = bayes.sem(model, data, draws=1000, seed=1)
        at = fit.grid("x", "g", points=500, at={"w": 1} if "w" in fit.spec.variables else None)
        for kind, result, target in (("ML", fit, 0.05), ("4,000 draws", posterior, 2.0)):
            ours = seconds(partial(result.predict, "y", at))
            work = f"1,000 predictions, {name}, {kind}"
            if result is fit and ";" not in model:
                theirs = partial(_by_ols, smf.ols(model, data).fit(), at)
                agree = np.allclose(fit.predict("y", at)["est"], theirs()["mean"], atol=1e-6)
                report(work, ours, "statsmodels", seconds(theirs), "agree" if agree else "DIFFER")
            else:
                report(work, ours, "target", target)
