"""Random calls of the public functions, by kind, and all that is then asked of a result."""

import contextlib
import inspect
import warnings
from functools import partial

import dask.dataframe as dd

import mlsem
from tests.examples import ITEMS
from tests.fuzz import files, inputs, texts

QUESTIONS = {
    mlsem.Fit: "summary estimates fit_measures standardized residuals modindices scores",
    mlsem.Efa: "summary estimates fit_measures residuals to_syntax scores",
    mlsem.Identification: "summary",
    mlsem.MonteCarlo: "summary sample_size cutoffs estimates fit_measures",
}
SLOW_OPTIONS = {"n_jobs", "replications"}  # any whole number asks for that much work


def outcome(call):
    """Return the result, once it has answered every question, or the refusal."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", mlsem.SemWarning)
        try:
            result = call()
        except mlsem.SemError as refusal:
            return refusal
        repr(result)
        for question in QUESTIONS.get(type(result), "").split():
            with contextlib.suppress(mlsem.SemError):
                getattr(result, question)()
        return result


def _fit(rng, *arguments, **options):
    return partial(rng.choice([mlsem.cfa, mlsem.sem] * 3 + [mlsem.growth]), *arguments, **options)


def spec(rng):
    return partial(mlsem.Spec, texts.mutated(rng))


def model(rng):
    data, options = inputs.data_and_options(rng)
    return _fit(rng, rng.choice([texts.generated] * 2 + [texts.mutated])(rng), data, **options)


def frame(rng):
    data, options = inputs.data_and_options(rng)
    return _fit(rng, rng.choice(texts.MODELS), inputs.odd_frame(rng, data), **options)


def statistics(rng):
    options = rng.choice([{}] * 9 + inputs.COMPLETIONS + inputs.ESTIMATIONS[3:7])
    return _fit(rng, rng.choice(texts.MODELS), **inputs.statistics(rng), **options)


def identify(rng):
    text = rng.choice([texts.generated] * 2 + [texts.mutated])(rng)
    groups = {"n_groups": 2, "group_equal": ["loadings", "intercepts"]}
    options = rng.choice([{}, {}, {"growth": True}, groups, *inputs.COMPLETIONS])
    return partial(mlsem.identify, text, **options)


def _items(rng):
    data, options = inputs.data_and_options(rng)
    given = {name: options[name] for name in ("ordered", "missing") if name in options}
    return {"data": inputs.odd_frame(rng, data[ITEMS]), **given}


def efa(rng):
    given = _items(rng) if rng.random() < 0.75 else inputs.statistics(rng)
    if rng.random() > 0.7:
        given.pop("sample_mean", None)
        table = partial(mlsem.efa_table, max_factors=2)
        parallel = partial(mlsem.parallel_analysis, draws=3)
        return partial(rng.choice([mlsem.kmo, mlsem.bartlett_test, table, parallel]), **given)
    rotation = rng.choice(["geomin", "oblimin", "promax", "varimax", "quartimax"])
    method = rng.choice([None, None, "ml", "paf", "minres"])
    given |= {"rotation": rotation, "method": method, "starts": 1, "max_iter": 200}
    return partial(mlsem.efa, n_factors=rng.choice([1, 2, 3, 3, 5]), **given)


def correlations(rng):
    return partial(mlsem.correlations, **_items(rng))


def file(rng):
    """Write a file to the working folder, and return the call that reads it."""
    read, table = rng.choice([(mlsem.read_data, files.DATA), (mlsem.read_cov, files.MATRIX)])
    suffix, content = ".csv", files.text_file(rng, table)
    if rng.random() > 0.93:
        suffix, content = files.binary_file(rng)
    with open(f"data{suffix}", "wb") as written:
        written.write(content)
    choices = files.OPTIONS + (files.DATA_OPTIONS if read is mlsem.read_data else [])
    return partial(read, f"data{suffix}", **rng.choice([{}] * 20 + choices))


def partitioned(rng):
    data, options = inputs.data_and_options(rng)
    data = inputs.odd_frame(rng, data) if rng.random() < 0.7 else data
    try:
        rows = dd.from_pandas(data, npartitions=rng.choice([1, 3, 20]), sort=False)
        rows.compute()
    except Exception:  # Dask itself cannot hold every frame
        rows = data
    return _fit(rng, rng.choice(texts.MODELS), rows, **rng.choice([{}, {"group": "sex"}, options]))


def study(rng):
    population, model = texts.population(rng)
    if rng.random() < 0.25:
        population = rng.choice([texts.generated, texts.mutated])(rng)
    n, scenario = rng.choice([12, 80, 300, {"a": 60, "b": 90}]), rng.choice(inputs.SCENARIOS)
    options = rng.choice([{}] * 5 + inputs.COMPLETIONS + inputs.ESTIMATIONS)
    models = rng.choice([model] * 3 + [[model, texts.population(rng)[1]], texts.generated(rng)])
    return rng.choice([
        partial(mlsem.simulate, population, n, 1, **scenario),
        partial(mlsem.monte_carlo, population, models, n, 2, **scenario, **options | {"seed": 1}),
        partial(mlsem.monte_carlo, population, model, n, 2, seed=1, **scenario),
        partial(mlsem.power_satorra_saris, population, texts.population(rng)[1], **options),
    ])  # fmt: skip


def option(rng):
    """Give one argument of a call an odd value."""
    data, options = inputs.data_and_options(rng)
    sound = _fit(rng, texts.MODELS[1], data, **options)
    items = partial(mlsem.efa, data[ITEMS[:6]], 2, starts=1)
    rotated = partial(items, rotation=rng.choice(["target", "promax", "oblimin"]))
    others = [statistics, identify, efa, correlations, file, file, study, study]
    call = rng.choice([sound] * 4 + [items, rotated, partial(mlsem.power_rmsea, 9), *others])
    call = call if isinstance(call, partial) else call(rng)
    signature = inspect.signature(call.func)
    arguments = dict(zip(signature.parameters, call.args, strict=False)) | call.keywords
    name = rng.choice([name for name in signature.parameters if name not in SLOW_OPTIONS])
    return partial(call.func, **arguments | {name: rng.choice(inputs.ODD_VALUES)})
