"""The scree plot and the plot of loadings."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mlsem.report.style import BLUE, DIVERGING, VERMILION, axes_or_new, figure_of, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def scree_plot(table: pd.DataFrame, kept: int, threshold: str, ax: "Axes | None") -> "Figure":
    """Draw the observed eigenvalues over the threshold, with those that pass it filled."""
    ax, observed = axes_or_new(ax, 6, 3.8), table["observed"]
    ax.plot(observed, "o-", color=BLUE, markerfacecolor=ax.get_facecolor(), label="Observed")
    ax.plot(observed.iloc[:kept], "o", color=BLUE, label=f"Retained: {kept}")
    ax.plot(table["threshold"], "--", color=VERMILION, label=threshold)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Number", ylabel="Eigenvalue", xlim=(0.5, len(table) + 0.5))
    ax.legend(frameon=False)
    return figure_of(ax)


def loadings_plot(loadings: pd.DataFrame, cutoff: float, ax: "Axes | None") -> "Figure":
    """Draw loadings as coloured cells, and write those of at least `cutoff` in size."""
    (p, k), values = loadings.shape, loadings.to_numpy()
    labels = max(len(name) for name in loadings.index)
    ax = axes_or_new(ax, 1.8 + 0.75 * k + 0.08 * labels, 1 + 0.26 * p)
    limit = max(1.0, np.abs(values).max())
    image = ax.imshow(values, cmap=DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
    for i, j in np.argwhere(np.abs(values) >= cutoff):
        colour = "white" if abs(values[i, j]) > 0.6 * limit else "black"
        text = f"{values[i, j]:z.2f}".replace("-", "−")
        ax.text(j, i, text, ha="center", va="center", color=colour, fontsize="small")
    ax.set_xticks(range(k), [plain(name) for name in loadings.columns])
    ax.set_yticks(range(p), [plain(name) for name in loadings.index])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="Loading", aspect=max(12, 1.5 * p))
    return figure_of(ax)
