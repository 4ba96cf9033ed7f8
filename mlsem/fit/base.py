"""What every part of `Fit` starts from."""

from collections.abc import Sequence

from mlsem.inference.fitted import Fitted
from mlsem.resampling.bootstrap import Resamples
from mlsem.spec.spec import Spec


class FitBase:
    """A fitted model's state. `fitted` and `resamples` are the engine's, and are not public."""

    def __init__(
        self, fitted: Fitted, warnings: Sequence[str], resamples: Resamples | None = None
    ) -> None:
        self.fitted, self.warnings, self.resamples = fitted, tuple(warnings), resamples

    @property
    def spec(self) -> Spec:
        """The model."""
        return self.fitted.table.spec

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self.fitted.solution.converged

    @property
    def admissible(self) -> bool:
        """Whether the optimum is proper: no negative variance, and no correlation beyond 1."""
        return self.converged and self.fitted.solution.proper

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.fitted.model.sample.n
