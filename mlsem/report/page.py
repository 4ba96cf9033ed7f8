"""The report: one HTML page that needs no other file and runs no script."""

import base64
import platform
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from mlsem.errors import SemError, SemWarning, require
from mlsem.report.output import PathLike, picture, write_whole
from mlsem.report.tables.table import CSS, Cell, Table

SUFFIXES = (".html", ".htm")


class Code(NamedTuple):
    """Text whose layout matters."""

    code: str


class Warnings(NamedTuple):
    """Messages that must catch the eye."""

    messages: Sequence[str]


class Image(NamedTuple):
    """A picture, held in its own address."""

    description: str
    address: str
    width: int


Element: TypeAlias = str | Code | Warnings | Image | Table


def warning_blocks(messages: Sequence[str]) -> list[Element]:
    """List warnings, or say that there are none."""
    return [Warnings(list(dict.fromkeys(messages))) if messages else "None."]


def attempted(make: Callable[[], Sequence[Element]]) -> list[Element]:
    """Make blocks. A refusal or a warning on the way becomes a line of the page."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SemWarning)
        try:
            blocks = list(make())
        except SemError as error:
            blocks = [f"Not shown. {error}"]
    return blocks + [str(each.message) for each in caught if each.category is SemWarning]


def plotted(description: str, plot: Callable[[], Any], kind: str = "svg") -> list[Element]:
    """Embed what a function plots, as "svg", or as "png" if it has very many points."""
    pyplot = require("matplotlib.pyplot", "report", "The report")

    def image() -> list[Element]:
        # The browser sets the text, since its fonts have the letters of every script.
        # The page is white, whatever the user's style.
        with pyplot.style.context(["default", {"svg.fonttype": "none"}]), pyplot.ioff():
            figure = plot()
            try:
                content = base64.b64encode(picture(figure, kind, dpi=130)).decode()
            finally:
                pyplot.close(figure)
        address = f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{content}"
        return [Image(description, address, round(96 * figure.get_figwidth()))]

    return attempted(image)


def provenance(seed: object, packages: Sequence[str] = ()) -> list[Element]:
    """Say what is needed to repeat the analysis."""
    facts = {
        name: metadata.version(name) for name in ("mlsem", "numpy", "scipy", "pandas", *packages)
    }
    facts |= {"Python": platform.python_version(), "Seed": "none" if seed is None else str(seed)}
    rows = [[Cell(name), Cell(value)] for name, value in facts.items()]
    return [Table("", [("", "Component"), ("", "Value")], rows)]


def write_page(path: PathLike, title: str, sections: Mapping[str, Sequence[Element]]) -> Path:
    """Write the page. Every text is escaped."""
    jinja = require("jinja2", "report", "The report")
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja.Template(source, autoescape=True, trim_blocks=True)
    return write_whole(path, template.render(title=title, sections=sections, css=CSS), SUFFIXES)
