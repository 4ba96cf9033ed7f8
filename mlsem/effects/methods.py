"""Effects, predictions and contrasts, as a fit and a posterior both offer them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypedDict, Unpack

import pandas as pd

from mlsem.arguments import several, whole_number
from mlsem.effects import plots, predictions
from mlsem.effects.decomposition import effects
from mlsem.effects.paths import Question
from mlsem.errors import SemError, listing, suggestion
from mlsem.estimation.model import Model
from mlsem.linalg import Array, quiet_numerics
from mlsem.report.frames import check_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Names = str | Sequence[str] | None
Settings: TypeAlias = pd.DataFrame | Mapping[str, Any] | None


class Answering(TypedDict, total=False):
    """How to answer.

    Parameters
    ----------
    level : float
        The interval's coverage; 0.95 by default.
    summary : bool
        If False, return the draws, one a row, in place of the table.
    interval : {"delta", "montecarlo", "bootstrap"}
        For a fit. By default the bootstrap if it has se="bootstrap", and else the delta method.
    draws, seed : int
        For a fit's Monte Carlo or bootstrap intervals; 10,000 or 1,000 draws by default.
    """

    level: float
    summary: bool
    interval: str
    draws: int
    seed: int


class Asking(ABC):
    """The questions. A subclass says where the uncertainty comes from."""

    _answering: ClassVar[tuple[str, ...]] = ("level", "summary")

    @abstractmethod
    def _typical(self) -> tuple[Model, Array]:
        """Return the model, and a central value for each row of its table."""

    @abstractmethod
    def _answer(self, pose: Callable[[Model], Question], means: bool, **how: Any) -> pd.DataFrame:
        """Pose a question, which may need the `means`, and tabulate the answers or their draws."""

    @quiet_numerics()
    def _ask(
        self, pose: Callable[[Model], Question], means: bool, how: Mapping[str, Any]
    ) -> pd.DataFrame:
        for name in how.keys() - {*self._answering}:
            hint = suggestion(name, self._answering) or f" There are: {listing(self._answering)}."
            raise SemError(f"There is no option '{name}' here.{hint}")
        level = check_level(how.get("level", 0.95))
        return self._answer(pose, means, **{"summary": True, **how, "level": level})

    def effects(
        self,
        cause: Names = None,
        outcome: Names = None,
        *,
        paths: bool = False,
        through: Names = None,
        standardized: bool | str = False,
        at: Mapping[str, Any] | None = None,
        **how: Unpack[Answering],
    ) -> pd.DataFrame:
        """Return direct, indirect and total effects: `cause outcome effect via est ...`.

        Parameters
        ----------
        cause, outcome : str or sequence of str, optional
            By default, all variables that paths join, except those that are only indicators.
        paths : bool
            Add a row for each specific indirect path.
        through : str or sequence of str, optional
            Give instead the sum of all paths through any of these mediators.
        standardized : bool or {"all", "lv", "nox"}
            Measure the cause and the outcome in standard deviations.
        at : dict, optional
            A value for each moderator, where the model has products.
        **how
            `level` and `summary`; for a fit also `interval`, `draws` and `seed`.
        """
        arguments = cause, outcome, through, paths, standardized, at
        return self._ask(lambda model: effects(model, *arguments), False, how)

    def predict(self, outcome: str, at: Settings = None, **how: Unpack[Answering]) -> pd.DataFrame:
        """Return the expected outcome when variables are set, one row for each row of `at`.

        The paths into those variables are cut. All else follows the model, averaged over the
        sample's other covariates.

        Parameters
        ----------
        outcome : str
            An observed or latent variable.
        at : DataFrame or dict, optional
            One column for each variable that is set. With groups, the group column chooses each
            row's group; without it, every row is answered for every group.
        **how
            `level` and `summary`; for a fit also `interval`, `draws` and `seed`.
        """
        table = self._ask(lambda model: predictions.predictions(model, outcome, at), True, how)
        return (
            table.drop(columns=["z", "pvalue"], errors="ignore")
            if how.get("summary", True)
            else table
        )

    def contrast(
        self, outcome: str, a: Any, b: Any, *, through: Names = None, **how: Unpack[Answering]
    ) -> pd.DataFrame:
        """Return the expected outcome under the settings `a` less that under `b`.

        Parameters
        ----------
        outcome : str
            An observed or latent variable.
        a, b : DataFrame, dict or a group's value
            Settings as for `predict`, paired row by row; a single row is paired with every row.
        through : str or sequence of str, optional
            Give only the indirect effect through these mediators: the change, under `a`, as they
            move from what they would be under `b`.
        **how
            `level` and `summary`; for a fit also `interval`, `draws` and `seed`.
        """
        return self._ask(lambda m: predictions.contrasts(m, outcome, a, b, through), True, how)

    @quiet_numerics()
    def grid(
        self, x: str, by: Names = None, *, points: int = 50, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Return settings that run over the range of `x`, at typical values of `by`.

        Those are a categorical's levels, or else the mean and one SD to either side. `at` gives
        values of your own, for these variables or for others.
        """
        model, values = self._typical()
        if not isinstance(at, Mapping | None):
            raise SemError("at must be a dict of values by variable here, such as {'w': [0, 1]}.")
        own, counts = at or {}, {x: whole_number("points", points, 2)}
        axes = {
            name: own[name]
            if name in own
            else predictions.typical_values(model, values, name, counts.get(name))
            for name in (*several(by), x)
        }
        return predictions.grid({**own, **axes} | axes)

    def plot_predictions(
        self,
        outcome: str,
        x: str,
        by: Names = None,
        *,
        at: Mapping[str, Any] | None = None,
        ax: "Axes | None" = None,
        **how: Any,
    ) -> "Figure":
        """Plot `predict` with bands over `grid(x, by, at=at)`, with a line for each group too."""
        key, lines = predictions.group_key(self._typical()[0]), several(by)
        if key and key not in (x, *lines):
            lines += (key,)
        settings = self.grid(x, lines, at=at, points=100)
        lines = tuple(y for y in settings if y != x and (y in lines or settings[y].nunique() > 1))
        table = self.predict(outcome, settings, **{**how, "summary": True})
        return plots.predictions(settings, table, outcome, x, lines, ax)

    def plot_effects(
        self, cause: Names = None, outcome: Names = None, *, ax: "Axes | None" = None, **how: Any
    ) -> "Figure":
        """Plot `effects`, whose arguments it takes, with their intervals."""
        table = self.effects(cause, outcome, **{**how, "summary": True})
        return plots.effects(table, bool(how.get("standardized")), ax)

    def plot_contrast(
        self,
        outcome: str,
        a: Any,
        b: Any,
        *,
        label: str | None = None,
        ax: "Axes | None" = None,
        **how: Any,
    ) -> "Figure":
        """Plot the distribution of a `contrast`, whose arguments it takes, under this `label`."""
        draws = self.contrast(outcome, a, b, **{**how, "summary": False})
        return plots.contrast(draws, outcome, how.get("level", 0.95), label, ax)
