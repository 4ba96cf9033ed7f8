"""Write a file whole or not at all, and never over an input."""

import io
import os
import secrets
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mlsem.data.files import is_input
from mlsem.errors import SemError, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike: TypeAlias = str | os.PathLike[str]
PICTURES = (".png", ".pdf", ".svg", ".eps", ".tif", ".tiff", ".jpg")


def check_output(path: PathLike, suffixes: Collection[str]) -> Path:
    """Refuse a file that cannot or must not be written, before any work is spent on it."""
    path = Path(os.path.expanduser(path))
    if is_input(path):
        raise SemError(f"'{path}' is an input, and is never written over. Choose another name.")
    if path.suffix.lower() not in suffixes:
        raise SemError(f"Cannot write '{path}': its name must end in {listing(suffixes)}.")
    if not path.parent.is_dir():
        raise SemError(f"Cannot write '{path}': there is no folder '{path.parent}'.")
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
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise SemError(f"Cannot write '{path}': {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
    return path


def picture(figure: "Figure", kind: str, dpi: int = 300) -> bytes:
    """Render a figure as "png", "svg" or the like."""
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=dpi)
    return buffer.getvalue()


def save_figure(figure: "Figure", path: PathLike) -> Path:
    """Save a figure in the format that its extension names."""
    kind = check_output(path, PICTURES).suffix[1:].lower()
    return write_whole(path, picture(figure, kind), PICTURES)
