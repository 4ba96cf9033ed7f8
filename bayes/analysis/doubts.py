"""The reasons not to take a posterior at face value."""

from collections.abc import Iterator

import numpy as np

from bayes.draws import Draws
from mlsem.engine import Objective, invert, listing


def doubts(draws: Draws) -> Iterator[str]:
    """Yield a warning for each."""
    problem, names = draws.problem, draws.names
    yield from draws.diagnostics.warnings(names, len(draws))
    if undefined := [names[i] for i in np.flatnonzero(~np.isfinite(draws.values).all(0))]:
        yield f"{listing(undefined)} is not defined in every draw, so it has no summary."
    if problem.prior_only:
        return
    information = Objective(draws.model, problem.means).at(draws.free[-1]).information()
    flat = np.flatnonzero(invert(information, problem.table.constraints.elimination).involved())
    if len(flat) and not problem.plan.written.keys() & set(flat.tolist()):
        free_names = problem.table.free_names()
        yield (
            f"The data do not identify {listing(free_names[i] for i in flat)}: these trade off, "
            "so their posterior rests on the priors. Fix or equate some, or give them a prior()."
        )
