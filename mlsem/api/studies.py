"""Studies that fit several versions of a model."""

from dataclasses import replace

from mlsem.api.fitting import fit_model
from mlsem.arguments import several, takes
from mlsem.errors import SemError, warn
from mlsem.estimation.model import Model
from mlsem.linalg import quiet_numerics
from mlsem.request import Request, prepare
from mlsem.result.invariance import Invariance
from mlsem.spec.table import build_table
from mlsem.studies.invariance import ladder


@takes(Request)
def invariance(request: Request) -> Invariance:
    """Test measurement invariance across `group`, from configural to strict.

    The steps hold equal the loadings (metric), then also the intercepts (scalar) and the residual
    variances (strict). Ordinal items get the theta parameterization, and a step of equal
    thresholds first if any has four or more categories; binary items allow no metric step.
    `group_partial` exempts parameters from every step.

    Examples
    --------
    >>> from mlsem import datasets
    >>> steps = invariance("f =~ x4 + x5 + x6", datasets.holzinger(), group="school")
    >>> steps.table["df"].to_dict()
    {'configural': 0, 'metric': 2, 'scalar': 4, 'strict': 7}
    """
    if several(request.group_equal):
        raise SemError("invariance sets group_equal itself, step by step. Leave it out.")
    if request.se is not None and str(request.se).lower().startswith("boot"):
        raise SemError("invariance does not bootstrap. Call .bootstrap() on one of its fits.")
    if request.ranks or request.meanstructure is False:
        raise SemError(
            "invariance tests intercepts, so it needs means: no ranks, no meanstructure=False."
        )
    with quiet_numerics():
        model, notes = prepare(replace(request, group_partial=(), meanstructure=True))
        spec, labels, fits = model.table.spec, model.sample.labels, {}
        if len(labels) < 2 or not spec.latent:
            raise SemError("invariance needs a factor, and at least two groups: set group.")
        ordinal, partial = bool(model.settings.ordered), several(request.group_partial)
        for step, equal in ladder(model.settings.n_thresholds.values()).items():
            settings = replace(
                model.settings, group_equal=equal, group_partial=partial, theta=ordinal
            )
            settings = replace(settings, binary_scales_differ="intercepts" in equal)
            stepped = Model.of(build_table(spec, settings, labels), model.sample, settings)
            fits[step] = fit_model(stepped.sharing(model), notes)
        warnings = [
            f"{step}: {x}" for step, fit in fits.items() for x in fit.warnings[len(notes) :]
        ]
        result = Invariance(fits, notes + warnings)
    for note in result.warnings:
        warn(note)
    return result
