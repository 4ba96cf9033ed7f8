"""What all plots share: the import of Matplotlib, colours and axes."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mlsem.errors import SemError, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, SKY = "#0072B2", "#D55E00", "#009E73", "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, "#E69F00", "#CC79A7", SKY)
GREY, INK, TINT = "#7F7F7F", "#222222", "#E3F0F9"
DIVERGING = "RdBu_r"
MARKERS = "osD^vP"


class Palette(NamedTuple):
    """Colours that stand out on the background of Matplotlib's current style."""

    paper: str
    ink: str
    tint: str
    blue: str


def palette() -> Palette:
    """Return light colours under a dark style, which is one whose text is light."""
    matplotlib = require("matplotlib", "plot", "Plotting")
    is_dark = sum(matplotlib.colors.to_rgb(matplotlib.rcParams["text.color"])) > 2
    paper = matplotlib.colors.to_hex(matplotlib.rcParams["figure.facecolor"], keep_alpha=True)
    return Palette(paper, "#EEEEEE", "#173A52", SKY) if is_dark else Palette(paper, INK, TINT, BLUE)


def new_figure(
    width: float, height: float, rows: int = 1, columns: int = 1
) -> tuple["Figure", Any]:
    """Make a figure of this size in inches, with a 2-D array of axes. It is never shown."""
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    figure, axes = pyplot.subplots(
        rows, columns, figsize=(width, height), layout="constrained", squeeze=False
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def axes_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    """Return the user's axes, or those of a new figure."""
    return new_figure(width, height)[1][0, 0] if ax is None else ax


def panels(
    ax: "Axes | None", count: int, width: float, height: float
) -> tuple["Figure", list["Axes"]]:
    """Return a figure with a panel of this size for each group, or the user's axes for one."""
    if ax is not None:
        if count > 1:
            raise SemError("One ax holds one group. Choose it with group, or leave ax out.")
        return figure_of(ax), [ax]
    columns = min(count, 2 if count == 4 else 3)
    rows = -(-count // columns)
    figure, axes = new_figure(width * columns, height * rows, rows, columns)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def small_panels(ax: "Axes | None", count: int, width: float, height: float) -> list["Axes"]:
    """Return a nearly square grid of panels, in a new figure or in the place of the user's axes."""
    columns = min(math.ceil(math.sqrt(count)), 6)
    rows = math.ceil(count / columns)
    if ax is None:
        axes = new_figure(max(width * columns, 4.5), height * rows + 0.5, rows, columns)[1]
    elif count == 1:
        return [ax]
    elif (place := ax.get_subplotspec()) is None:
        raise SemError("This plot has panels, so ax must be a subplot, as from pyplot.subplots.")
    else:
        ax.set_axis_off()
        axes = ax.figure.add_subfigure(place).subplots(rows, columns, squeeze=False)
    for spare in axes.flat[count:]:
        spare.remove()
    return list(axes.flat[:count])


def figure_of(ax: Any) -> "Figure":
    """Return the whole figure that holds some axes, even in a subfigure. Every plot returns it."""
    return ax.figure.figure


def legend(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], **layout: Any) -> None:
    """Add a legend. Its texts are set last: Matplotlib may skip a label that starts with "_"."""
    texts = ax.legend(handles, ["-"] * len(labels), frameon=False, **layout).get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set_text(label)


def plain(text: object) -> str:
    """Keep Matplotlib from reading a name such as `$x$` as mathematics."""
    return str(text).replace("$", r"\$")
