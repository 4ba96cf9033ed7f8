"""Plots of a posterior, alone and beside the MLE."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mlsem.engine import Array, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _panels(titles: Sequence[str], ax: "Axes | None") -> list["Axes"]:
    axes = style.small_panels(ax, len(titles), 2.6, 1.8)
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(style.plain(title), fontsize=9)
        panel.set_yticks([])
        panel.spines[["left", "top", "right"]].set_visible(False)
    return axes


def _label(axes: Sequence["Axes"], ylabel: str = "") -> "Figure":
    """Give the panels one legend and one label of their y axes."""
    first = axes[0]
    if len(axes) == 1:  # it may be the user's own, in a figure that holds other plots
        first.legend(frameon=False)
        first.set_ylabel(ylabel)
    else:
        entries = first.get_legend_handles_labels()
        first.figure.legend(*entries, loc="outside upper center", ncols=3, frameon=False)
        if ylabel:
            first.figure.supylabel(ylabel, fontsize=10)
    return style.figure_of(first)


def densities(
    names: Sequence[str], rows: pd.DataFrame, posterior: Array, prior: Array, ax: "Axes | None"
) -> "Figure":
    """Draw the prior, the posterior and the MLE's normal approximation, a panel a parameter."""
    axes = _panels(names, ax)
    for panel, row, after, before in zip(
        axes, rows.itertuples(), posterior.T, prior.T, strict=True
    ):
        ends = [
            *np.quantile(after, [0.001, 0.999]),
            row.mle,
            row.mle - 3.5 * row.se,
            row.mle + 3.5 * row.se,
        ]
        edges = np.linspace(np.nanmin(ends), np.nanmax(ends), 41)
        heights = [
            np.histogram(x, edges)[0] / len(x) / (edges[1] - edges[0]) for x in (before, after)
        ]
        panel.stairs(
            heights[0],
            edges,
            color=style.GREEN,
            linewidth=1.5,
            label="prior",
            baseline=None,
            zorder=3,
        )
        panel.stairs(heights[1], edges, color=style.BLUE, fill=True, alpha=0.5, label="posterior")
        panel.axvline(row.mle, color=style.VERMILION, linewidth=1, label="MLE")
        if row.se > 0:
            z = np.linspace(-3.5, 3.5, 99)
            curve = np.exp(-z * z / 2) / (row.se * math.sqrt(2 * math.pi))
            panel.plot(row.mle + row.se * z, curve, color=style.VERMILION, linewidth=1)
    return _label(axes)


def predictive_checks(
    names: Sequence[str], observed: Array, replicated: Array, ax: "Axes | None"
) -> "Figure":
    """Draw each item's cumulative distribution over those of its replicates."""
    axes = _panels(names, ax)
    shares = np.linspace(0, 1, 201)[1:-1]
    for panel, seen, copies in zip(axes, observed.T, np.moveaxis(replicated, -1, 0), strict=True):
        present = ~np.isnan(seen)
        curves = np.quantile(copies[:, present], shares, axis=1)
        panel.plot(curves, shares, color=style.SKY, alpha=0.3, linewidth=0.7)[0].set_label(
            "replicates"
        )
        panel.ecdf(seen[present], color=style.palette().ink, linewidth=1.2, label="data")
        panel.set_yticks([0, 0.5, 1])
    return _label(axes, "cumulative share")


def score_intervals(scores: pd.DataFrame, factor: str, ax: "Axes | None") -> "Figure":
    """Draw each person's score and interval, from the lowest to the highest."""
    ax, scores = style.axes_or_new(ax, 7, 3.5), scores.dropna().sort_values(factor)
    at = np.arange(1, len(scores) + 1)
    ax.vlines(
        at, scores[f"{factor}_lower"], scores[f"{factor}_upper"], color=style.SKY, linewidth=0.7
    )
    ax.plot(at, scores[factor], ".", color=style.BLUE, markersize=3)
    if len(scores) <= 40:
        ax.set_xticks(at, list(map(style.plain, scores.index)), rotation=90)
    ax.set(xlabel="person, by rising score", ylabel=style.plain(factor))
    return style.figure_of(ax)
