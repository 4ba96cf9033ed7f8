"""Write a file whole or not at all, and never over an input."""

import io
import os
import re
import secrets
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from mlsem.errors import SemError, listing
from mlsem.io.inputs import is_input

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike: TypeAlias = str | os.PathLike[str]
PICTURES = (".png", ".pdf", ".svg", ".eps", ".tif", ".tiff", ".jpg")
_FORMULA = re.compile(r"(?!(=~|==|-\d+(\.\d+)?)\Z)\s*[-+=@]")


def check_output(path: PathLike, suffixes: Collection[str]) -> Path:
    """Refuse a file that cannot or must not be written, before any work is spent on it."""
    path = Path(os.path.expanduser(path))
    if is_input(path):
        raise SemError(f"'{path}' is an input, and is never written over. Choose another name.")
    if path.suffix.lower() not in suffixes:
        raise SemError(f"Cannot write '{path}': its name must end in {listing(suffixes)}.")
    if not path.parent.is_dir():
        raise SemError(f"Cannot write '{path}': there is no folder '{path.parent}'.")
    # A rename would replace a read-only file. Its mode counts too, since root may write anything.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise SemError(f"Cannot write '{path}': it is read-only. Choose another name.")
    if path.exists() and not path.is_file():
        raise SemError(f"Cannot write '{path}': it is not an ordinary file. Choose another name.")
    return path


def write_whole(
    path: PathLike, content: str | bytes | Callable[[Path], object], suffixes: Collection[str]
) -> Path:
    """Write beside the target and then rename, so that a failure leaves any old file as it was.

    `content` may be a function that writes to the path that it is given.
    """
    path = check_output(path, suffixes)
    target = path.resolve()  # through a link, not over it
    draft = target.with_name(f".mlsem-{secrets.token_hex(6)}")
    try:
        if callable(content):
            content(draft)
        else:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
        with draft.open("r+b") as file:  # some disks say only now that they are full
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except (OSError, RuntimeError) as error:  # HDF5 reports a full disk as the latter
        reason = getattr(error, "strerror", None) or error
        raise SemError(f"Cannot write '{path}': {reason}.") from None
    finally:
        draft.unlink(missing_ok=True)
    return path


def as_csv(table: pd.DataFrame) -> str:
    """Write a table, with an apostrophe before text that a spreadsheet would run as a formula.

    Operators such as `=~` name no function, and stay as they are for programs to compare.
    """

    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    table = table.apply(lambda column: column.map(guarded) if column.dtype.kind == "O" else column)
    return table.rename(columns=guarded).to_csv(index=False, lineterminator="\n")


def picture(figure: "Figure", kind: str, dpi: int = 300) -> bytes:
    """Render a figure as "png", "svg" or the like."""
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=dpi)
    return buffer.getvalue()


def save_figure(figure: "Figure", path: PathLike) -> Path:
    """Save a figure in the format that its extension names."""
    kind = check_output(path, PICTURES).suffix[1:].lower()
    return write_whole(path, picture(figure, kind), PICTURES)
