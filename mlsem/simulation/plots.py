"""Power curves."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from mlsem.report import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES = ("-", "--", ":", "-.")


def power_plot(table: pd.DataFrame, goal: float, ax: "Axes | None") -> "Figure":
    """Draw a line for each model and target, with bars of two Monte Carlo errors."""
    curves = table.groupby(["model", "target"], sort=False)
    ax = style.axes_or_new(ax, 7.5, max(4, 0.6 + 0.23 * len(curves)))
    several_models, handles, labels = table["model"].nunique() > 1, [], []
    for k, ((model, target), curve) in enumerate(curves):
        cycle, place = divmod(k, len(style.COLOURS))
        looks: dict[str, Any] = {"color": style.COLOURS[place], "ls": _DASHES[cycle % len(_DASHES)]}
        looks |= {"marker": style.MARKERS[place], "markersize": 5, "clip_on": False}
        handles += ax.plot(curve["n"], curve["power"], **looks)
        low, high = ((curve["power"] + side * curve["power_mcse"]).clip(0, 1) for side in (-2, 2))
        ax.vlines(curve["n"], low, high, looks["color"], linewidth=1)
        named = several_models and not target.startswith(f"{model} vs ")
        labels.append(style.plain(f"{model}: {target}" if named else target))
    ax.axhline(goal, color=style.GREY, linewidth=0.8, zorder=0)
    ax.set(xlabel="Sample size", ylabel="Power", ylim=(0, 1))
    style.legend(ax, handles, labels, loc="center left", bbox_to_anchor=(1.02, 0.5))
    return style.figure_of(ax)
