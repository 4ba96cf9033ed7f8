import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import mlsem
from mlsem import SemError, SemWarning

N = 300
SERIAL = """m ~ a*x; k ~ d*x + e*m; y ~ c*x + b*m + f*k
    direct := c; indirect := a*b + d*f + a*e*f; total := c + indirect
    p1 := a*b; p2 := a*e*f; p3 := d*f; through := p1 + p2"""
MODERATED = """m ~ a0*1 + a1*x + a2*w + a3*x:w; y ~ b0*1 + c*x + b1*m + b2*w + b3*m:w
    indirect := (a1 + 2*a3)*(b1 + 2*b3); total := c + indirect"""


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    d = pd.DataFrame(rng.normal(1, 1, (N, 3)), columns=["x", "w", "z"])
    d["g"] = np.tile(["u", "v"], N // 2)
    d["m"] = 0.5 * d.x + 0.3 * d.w * d.x + rng.normal(size=N)
    d["k"] = 0.4 * d.x + 0.4 * d.m + 0.6 * d.z + rng.normal(size=N)
    d["y"] = 0.3 * d.m * d.w + 0.5 * d.k + (d.g == "v") + rng.normal(size=N)
    return d


def same(got, table, *labels, rtol=1e-5):
    want = table.query("op == ':='").set_index("label").loc[list(labels)]
    assert_allclose(got[["est", "se"]], want[["est", "se"]], rtol=rtol)


@pytest.mark.parametrize("options", [{}, {"estimator": "MLR"}, {"ranks": True}])
@pytest.mark.parametrize("kind", [False, "all", "nox"])
def test_effects_equal_definitions(data, options, kind):
    fit = mlsem.sem(SERIAL, data, **options)
    table = fit.standardized(kind) if kind else fit.estimates()
    got = fit.effects("x", "y", paths=True, standardized=kind)
    assert list(got.via) == ["", "", "", "m", "m -> k", "k"]
    same(got, table, "direct", "indirect", "total", "p1", "p2", "p3")
    same(fit.effects("x", "y", through="m", standardized=kind), table, "through")


def test_contrasts_equal_definitions_in_any_units(data):
    for d in (data, data.assign(x=data.x + 1e6, y=data.y * 1e-4)):
        fit, high, low = mlsem.sem(SERIAL, d), {"x": d.x[0] + 1}, {"x": d.x[0]}
        same(fit.contrast("y", high, low), fit.estimates(), "total")
        same(fit.contrast("y", high, low, through="m"), fit.estimates(), "through", rtol=1e-4)
        held = {"m": 0, "k": 1}
        same(fit.contrast("y", high | held, low | held), fit.estimates(), "direct")


def test_simulated_intervals(data):
    fit = mlsem.sem(SERIAL, data, se="bootstrap", bootstrap=100, seed=3)
    columns = ["est", "se", "ci_lower", "ci_upper"]
    want = fit.bootstrap(100, seed=3).estimates().set_index("label").loc["total", columns]
    plain = mlsem.sem(SERIAL, data)
    for got in (
        fit.effects("x", "y"),
        fit.contrast("y", {"x": 1}, {"x": 0}),
        plain.effects("x", "y", interval="bootstrap", draws=100, seed=3),
    ):
        assert_allclose(got[columns].iloc[-1], want.astype(float), rtol=1e-4)
    rows = plain.estimates().set_index("label").loc[["a", "b"]]
    product = np.random.default_rng(0).normal(rows.est, rows.se, (200_000, 2)).prod(1)
    got = plain.effects("x", "y", paths=True, interval="montecarlo", draws=50_000, seed=1).iloc[3]
    limits = np.quantile(product, [0.025, 0.975])
    assert_allclose([got.ci_lower, got.ci_upper], limits, atol=0.05 * got.se)
    assert plain.effects("x", "y", summary=False, draws=7).shape == (7, 3)


def test_feedback_loops(data):
    fit = mlsem.sem("m ~ a*x + p*k; k ~ z + q*m; t := a*q/(1 - p*q); cut := q", data)
    same(fit.effects("x", "k").tail(1), fit.estimates(), "t")
    same(fit.contrast("k", {"m": 1}, {"m": 0}), fit.estimates(), "cut")
    with pytest.warns(SemWarning, match="unstable"):
        unstable = mlsem.sem("m ~ x + 2*k; k ~ z + 2*m", data)
    with pytest.raises(SemError, match="loop among m, k is unstable"):
        unstable.effects("x", "k")


def test_a_large_model_lists_only_the_paths_asked_for():
    names = [f"v{i}" for i in range(100)]
    model = ";".join(f"{names[i]} ~ {names[i - 1]} + {names[i - 2]}" for i in range(2, 100))
    rows = np.random.default_rng(0).normal(size=(400, 100))
    fit = mlsem.sem(model, pd.DataFrame(rows, columns=names))
    assert list(fit.effects("v0", "v99").effect) == ["direct", "indirect", "total"]
    assert (fit.effects("v1", "v6", paths=True).effect == "path").sum() == 8
    with pytest.raises(SemError, match="more than 10,000 paths"):
        fit.effects("v0", "v99", paths=True)


def test_conditional_indirect_effects(data):
    fit = mlsem.sem(MODERATED, data)
    high, low, table = {"x": 1, "w": 2}, {"x": 0, "w": 2}, fit.estimates()
    same(fit.contrast("y", high, low), table, "total")
    same(fit.contrast("y", high, low, through="m"), table, "indirect")
    same(fit.effects("x", "y", at={"w": 2}).tail(2), table, "indirect", "total")
    with pytest.raises(SemError, match="depends on w"):
        fit.effects("x", "y")
    p, w = table.set_index("label").est, data.w
    m = p.a0 + 3 * p.a1 + (p.a2 + 3 * p.a3) * w
    want = p.b0 + 3 * p.c + p.b2 * w + (p.b1 + p.b3 * w) * m
    assert_allclose(fit.predict("y", {"x": 3}).est, want.mean())


def test_effects_at_a_level_and_of_a_level(data):
    fit, ols = mlsem.sem("y ~ g + x:g", data), smf.ols("y ~ g * x", data).fit().params
    assert_allclose(fit.effects("x", "y", at={"g": "v"}).est[2], ols["x"] + ols["g[T.v]:x"])
    assert_allclose(fit.effects("g", "y", at={"x": 2}).est[2], ols["g[T.v]"] + 2 * ols["g[T.v]:x"])
    with pytest.warns(SemWarning, match=r"left out.*x on y"):
        assert set(fit.effects(at={"x": 2}).cause) == {"g[v]"}


def test_curves_in_a_mediator_are_averaged_over_its_disturbance(data):
    first = smf.ols("m ~ x", data).fit()
    normal = stats.norm(first.params @ [1, 2], np.sqrt(first.ssr / N))
    square = smf.ols("y ~ m + I(m**2)", data).fit().params @ [1, normal.mean(), normal.moment(2)]
    assert_allclose(mlsem.sem("m ~ x; y ~ m + m:m", data).predict("y", {"x": 2}).est, square)
    m = np.linspace(*normal.interval(1 - 1e-9), 2001)
    curve = (
        smf.ols("y ~ bs(m, df=4)", data)
        .fit()
        .predict(pd.DataFrame({"m": m.clip(data.m.min(), data.m.max())}))
    )
    got = mlsem.sem("m ~ x; y ~ bs(m, df=4)", data).predict("y", {"x": 2})
    assert_allclose(got.est, integrate.simpson(curve * normal.pdf(m), x=m), atol=0.01 * got.se[0])


def test_a_spline_of_a_mediator_is_averaged_over_the_covariates(data):
    d = data[(data.g == "u") | (data.x > 1)]
    fit = mlsem.sem("m ~ x + g; y ~ bs(m, df=4) + g", d)
    each = fit.predict("y", {"x": 2, "g": ["u", "v"]}).est
    shares = d.g.value_counts(normalize=True).sort_index()
    assert_allclose(fit.predict("y", {"x": 2}).est, each @ shares.to_numpy())
    high, low = {"x": 2}, {"x": 0}
    assert_allclose(fit.contrast("y", high, low, through="m"), fit.contrast("y", high, low))
    with pytest.raises(SemError, match="fewer settings"):
        fit.predict("y", {"g": ["u"] * 1000})


def test_other_covariates_are_averaged_with_their_weights(data):
    d = data.assign(weight=np.exp(data.z / 2))
    fit = mlsem.sem("y ~ x + x:w:z + bs(k, df=4)", d, sampling_weights="weight")
    ols = smf.wls("y ~ x + x:w:z + bs(k, df=4)", d, weights=d.weight).fit()
    want = np.average(ols.predict(d.assign(x=2)), weights=d.weight)
    assert_allclose(fit.predict("y", {"x": 2}).est, want)


def test_missing_covariates_have_their_fiml_means(data):
    d = data.assign(w=data.w.mask(data.y > 2.5))
    fit = mlsem.sem("y ~ x + w", d, missing="ml.x")
    p = fit.estimates().set_index(["lhs", "op", "rhs"]).est
    want = p["y", "~1", ""] + p["y", "~", "x"] + p["y", "~", "w"] * p["w", "~1", ""]
    assert_allclose(fit.predict("y", {"x": 1}).est, want)


def test_groups(data):
    model = "y ~ c(a, b)*1 + c(s, t)*x; d := b + 2*t - a - 2*s"
    fit = mlsem.sem(model, data, group="g")
    same(fit.contrast("y", {"g": "v", "x": 2}, {"g": "u", "x": 2}), fit.estimates(), "d")
    means = data.groupby("g").y.mean()
    assert_allclose(fit.contrast("y", "v", "u").est, means["v"] - means["u"])
    table = fit.predict("y", {"x": [0, 1]})
    assert list(table.group) == ["u", "u", "v", "v"]
    assert_allclose(fit.predict("y", {"x": [1, 0], "g": ["v", "u"]}).est, table.est.iloc[[3, 0]])
    assert_allclose(fit.effects().query("effect == 'total'").est, np.diff(table.est)[::2])
    assert fit.contrast("y", {"x": 1}, {"x": 0}, summary=False, draws=5).shape == (5, 2)


def test_latent_means_need_an_anchor():
    data, model = mlsem.datasets.holzinger(), "f =~ x4 + x5 + x6"
    with pytest.warns(SemWarning, match="own origin"):
        mlsem.cfa(model, data, group="school").contrast("f", "Grant-White", "Pasteur")
    options = {"group": "school", "group_equal": ["loadings", "intercepts"]}
    fit = mlsem.cfa(f"{model}; f ~ c(0, NA)*1 + c(m0, m)*1; d := m", data, **options)
    same(fit.contrast("f", "Grant-White", "Pasteur"), fit.estimates(), "d")


def test_ordinal_items_and_summary_statistics(data):
    d = data.assign(y=(data.y > 1.5) * 1)
    fit = mlsem.sem("m ~ a*x + g; y ~ b*m + x + g; ab := a*b; d := a", d, ordered=["y"])
    same(fit.effects("x", "y", standardized=True)[1:2], fit.standardized(), "ab")
    same(fit.contrast("m", {"x": 1}, {"x": 0}), fit.estimates(), "d")
    with pytest.raises(SemError, match="'y' is ordinal"):
        fit.predict("y", {"x": 1})
    given = {"sample_cov": data.drop(columns="g").cov(), "sample_nobs": N}
    fit = mlsem.sem(SERIAL, **given)
    same(fit.contrast("y", {"x": 1}, {"x": 0}), fit.estimates(), "total")
    with pytest.raises(SemError, match="give sample_mean"):
        fit.predict("y", {"x": 1})
    fit = mlsem.sem(SERIAL, **given, sample_mean=data.mean(numeric_only=True))
    assert_allclose(fit.predict("y", {"m": 1}), mlsem.sem(SERIAL, data).predict("y", {"m": 1}))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict("y", {"xx": 1}), "Did you mean 'x'"),
        (lambda fit: fit.predict("y", {"x:w": 1}), "can be set"),
        (lambda fit: fit.predict("y", {"y": 1}), "is the outcome"),
        (lambda fit: fit.predict("y", {"x": [1, np.nan]}), "no finite value in row 1"),
        (lambda fit: fit.predict("y", levle=0.9), "Did you mean 'level'"),
        (lambda fit: fit.predict("y", seed=1), "no draws"),
        (lambda fit: fit.contrast("y", {"x": [1, 2]}, {"x": [1, 2, 3]}), "2 rows and b 3"),
        (lambda fit: fit.contrast("y", {"x": 1}, {"x": 0}, through="w"), "mediator"),
        (lambda fit: fit.effects("m", "y", at={"m2": 1}), "moderator"),
    ],
)
def test_refusals(data, ask, message):
    with pytest.raises(SemError, match=message):
        ask(mlsem.sem(MODERATED, data))


def test_plots_show_the_tables(data):
    matplotlib.use("Agg")
    from matplotlib import pyplot

    fit = mlsem.sem("m ~ x; y ~ m + x + g + x:g", data)
    grid = fit.grid("x", "g", points=100)
    assert (grid.x.min(), grid.x.max(), len(grid)) == (data.x.min(), data.x.max(), 200)
    ax = fit.plot_predictions("y", "x", "g").axes[0]
    assert_allclose(np.concatenate([x.get_ydata() for x in ax.lines]), fit.predict("y", grid).est)
    ax = fit.plot_effects("x", "y", at={"g": "v"}).axes[0]
    assert_allclose(ax.lines[0].get_xdata(), fit.effects("x", "y", at={"g": "v"}).est)
    x, density = fit.plot_contrast("y", {"g": "v"}, {"g": "u"}, seed=1).axes[0].lines[0].get_data()
    want = fit.contrast("y", {"g": "v"}, {"g": "u"}).iloc[0]
    assert_allclose(np.trapezoid(x * density, x), want.est, atol=0.05 * want.se)
    pyplot.close("all")
