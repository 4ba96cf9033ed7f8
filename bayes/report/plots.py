"""Plots of a posterior, alone and beside the MLE. Each returns its figure or axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlsem.engine import Array, style


def _panels(titles: Sequence[str]) -> tuple[Any, list[Any]]:
    columns = min(len(titles), math.ceil(math.sqrt(len(titles))), 6)
    rows = math.ceil(len(titles) / columns)
    figure, axes = style.new_figure(max(2.6 * columns, 4.5), 1.8 * rows + 0.5, rows, columns)
    for ax in axes.flat[len(titles) :]:
        ax.remove()
    for ax, title in zip(axes.flat, titles, strict=False):
        ax.set_title(style.plain(title), fontsize=9)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    return figure, list(axes.flat[: len(titles)])


def _legend(figure: Any, ax: Any) -> None:
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )


def densities(names: Sequence[str], rows: pd.DataFrame, posterior: Array, prior: Array) -> Any:
    """Draw the prior, the posterior and the MLE's normal approximation, a panel a parameter."""
    figure, axes = _panels(names)
    for ax, row, after, before in zip(axes, rows.itertuples(), posterior.T, prior.T, strict=True):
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
        ax.stairs(
            heights[0],
            edges,
            color=style.GREEN,
            linewidth=1.5,
            label="prior",
            baseline=None,
            zorder=3,
        )
        ax.stairs(heights[1], edges, color=style.BLUE, fill=True, alpha=0.5, label="posterior")
        ax.axvline(row.mle, color=style.VERMILION, linewidth=1, label="MLE")
        if row.se > 0:
            z = np.linspace(-3.5, 3.5, 99)
            curve = np.exp(-z * z / 2) / (row.se * math.sqrt(2 * math.pi))
            ax.plot(row.mle + row.se * z, curve, color=style.VERMILION, linewidth=1)
    _legend(figure, axes[0])
    return figure


def predictive_checks(names: Sequence[str], observed: Array, replicated: Array) -> Any:
    """Draw each item's cumulative distribution over those of its replicates."""
    figure, axes = _panels(names)
    shares = np.linspace(0, 1, 201)[1:-1]
    for ax, seen, copies in zip(axes, observed.T, np.moveaxis(replicated, -1, 0), strict=True):
        present = ~np.isnan(seen)
        curves = np.quantile(copies[:, present], shares, axis=1)
        ax.plot(curves, shares, color=style.SKY, alpha=0.3, linewidth=0.7)[0].set_label(
            "replicates"
        )
        ax.ecdf(seen[present], color=style.palette().ink, linewidth=1.2, label="data")
        ax.set_yticks([0, 0.5, 1])
    figure.supylabel("cumulative share", fontsize=10)
    _legend(figure, axes[0])
    return figure


def score_intervals(scores: pd.DataFrame, factor: str, ax: Any) -> Any:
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
    return ax
