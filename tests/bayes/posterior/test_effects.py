"""The examples of docs/effects.md, on simulated data, and what only a posterior answers."""

import os
import re
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose

import bayes
import mlsem

matplotlib.use("Agg")
ROOT = Path(__file__).parents[3]
BLOCKS = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/effects.md").read_text("utf-8"), re.DOTALL
)
REAL = Path(os.environ.get("MLSEM_DATA", ROOT.parent / "shared" / "data"))


def life(rng, n=283):
    parents, friends = rng.normal(size=(2, n))
    academic = 0.4 * parents + rng.normal(size=n)
    social = 0.4 * parents + 0.3 * friends + rng.normal(size=n)
    satisfied = 0.4 * parents + 0.5 * social - 0.1 * parents * social + rng.normal(size=n)
    factors = [parents, friends, academic, social, satisfied]
    names = ["sup_parents", "sup_friends", "se_acad", "se_social", "ls"]
    items = {
        f"{name}_p{k}": 5 + factor + rng.normal(0, 0.6, n)
        for name, factor in zip(names, factors, strict=True)
        for k in (1, 2, 3)
    }
    return pd.DataFrame(items).assign(region=rng.choice(["east", "west"], n))


def howell(rng, n=544):
    age, male = rng.uniform(0, 1, n) ** 1.5 * 85, rng.integers(2, size=n)
    height = 60 + (90 + 10 * male) * np.tanh(age / 9) + rng.normal(0, 5, n)
    weight = 0.6 * height - 48 + rng.normal(0, 4, n)
    return pd.DataFrame({"height": height, "weight": weight, "age": age, "male": male})


def run(blocks, folder):
    names = {}
    with chdir(folder):
        exec("\n".join(blocks), names)
    pyplot.close("all")
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(4)
    life(rng).to_csv(folder / "life_satisfaction.csv", index=False)
    howell(rng).to_csv(folder / "Howell1.csv", sep=";", index=False)
    return run(BLOCKS, folder)


def near(table, est, se):
    """Under weak priors a posterior is OLS's answer, to within its Monte Carlo error."""
    assert_allclose((table["est"] - np.asarray(est)) / np.asarray(se), 0, atol=0.15)
    assert_allclose(table["sd"], se, rtol=0.1)


def test_simple_slopes_are_those_of_ols(page):
    ols = smf.ols(page.moderation.spec.text, page.life).fit()
    want = ols.t_test([f"sup_parents + {w}*se_social:sup_parents" for w in (4, 5, 6)])
    assert_allclose(page.slopes.est, want.effect, rtol=1e-6)
    assert_allclose(page.slopes.se, want.sd * np.sqrt(ols.df_resid / ols.nobs), rtol=1e-6)


@pytest.mark.skipif(not (REAL / "life_satisfaction.csv").exists(), reason="needs the real data")
def test_forde_s_figures():
    fit = run(BLOCKS[:1], REAL).forde
    assert (
        round(fit.estimates().query("op == '~'").set_index("rhs").est["se_social:sup_parents"], 3)
        == -0.292
    )
    assert round(fit.rsquare()["ls_sum"], 3) == 0.503


def test_latent_mediation_equals_definitions(page):
    labels = """SE_Academic ~ a*SUP_Parents; SE_Social ~ s*SUP_Parents
        LS ~ b*SE_Academic + t*SE_Social + c*SUP_Parents
        direct := c; indirect := a*b + s*t; total := c + indirect; one := a*b; two := s*t"""
    fit = mlsem.sem(page.mediation.spec.text + labels, page.life)
    want, columns = fit.estimates().tail(5), ["est", "se"]
    assert_allclose(page.support.est, want.est, rtol=1e-6)
    assert_allclose(page.support.se, want.se, rtol=0.1)
    got = page.mediation.effects("SUP_Parents", "LS", paths=True, standardized=True)
    assert_allclose(got[columns], fit.standardized().tail(5)[columns], rtol=1e-5)
    got = page.mediation.contrast("LS", {"SUP_Parents": 1}, {"SUP_Parents": 0})
    assert_allclose(got[columns], want[columns][2:3], rtol=1e-5)


def test_total_and_direct_effects_of_sex(page):
    for table, formula in ((page.total, "weight ~ sex"), (page.direct, "weight ~ sex + height")):
        ols = smf.ols(formula, page.adults).fit()
        near(table, ols.params["sex[T.male]"], ols.bse["sex[T.male]"])
    draws = page.joint.draws()
    want = draws["weight ~ sex[male]"] + draws["height ~ sex[male]"] * draws["weight ~ height"]
    got = page.joint.contrast("weight", page.male, page.female, summary=False)
    assert got.index.equals(want.index)
    assert_allclose(got[0], want)
    assert_allclose(page.joint.effects("sex", "weight", summary=False).iloc[:, 2], want)
    assert_allclose(page.total.ci_upper, want.quantile(0.975))


def test_a_line_for_each_sex(page):
    at = mlsem.grid(sex=["female", "male"], height=[148, 162])
    want = smf.ols("weight ~ height * sex", page.adults).fit().get_prediction(at)
    near(page.lines.predict("weight", at), want.predicted_mean, want.se_mean)


def test_the_spline_by_ml_and_by_posterior(page):
    want = smf.ols("height ~ bs(age, df=8)", page.howell).fit().get_prediction(page.ages)
    assert_allclose(page.by_ml.est, want.predicted_mean)
    near(page.by_posterior, want.predicted_mean, want.se_mean)
    near(page.curves.predict_individuals("height", page.ages), want.predicted_mean, want.se_obs)


def test_individuals_vary_by_all_that_is_not_set(page):
    weight = page.adults.weight
    near(page.joint.predict_individuals("weight"), weight.mean(), weight.std())
    first, again = (page.joint.predict_individuals("weight", page.male) for _ in range(2))
    pd.testing.assert_frame_equal(first, again)


def test_groups_and_definitions_draw_by_draw(page):
    model = "weight ~ c(a, b)*1 + c(s, t)*height; d := b + 155*t - a - 155*s"
    posterior = bayes.sem(model, page.adults, group="sex", group_label=["female", "male"], seed=2)
    got = posterior.contrast(
        "weight", page.male | page.held, page.female | page.held, summary=False
    )
    assert_allclose(got[0], posterior.draws()["d"], atol=1e-9)
    with pytest.raises(mlsem.SemError, match="no option 'interval'"):
        posterior.effects(interval="delta")
