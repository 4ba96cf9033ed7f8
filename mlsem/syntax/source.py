"""Model text, cleaned of what word processors add, and errors that point into it."""

import re
import unicodedata
from dataclasses import dataclass

from mlsem import limits
from mlsem.errors import SemError

_LOOKALIKES = {
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    "~": "\u223c\u02dc\u2053\u301c",
    "*": "\u2217\u204e",
    "^": "\u02c6",
    "'": "\u2018\u2019\u201a",
    '"': "\u201c\u201d\u201e",
    "<=": "\u2264",
    ">=": "\u2265",
    ":=": "\u2254",
    "\n": "\u2028\u2029\x85",
    " ": "\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000",
    "": "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060\u00ad",
}
_PLAIN = {ord(odd): plain for plain, odds in _LOOKALIKES.items() for odd in odds}
_PLAIN |= {  # ligatures and full-width forms
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (*range(0xFB00, 0xFB05), *range(0xFF01, 0xFF5F))
}
_BACKTICKED = re.compile(r"(`[^`\n]*`)")
SURROGATE = re.compile(r"[\ud800-\udfff]")  # what is left of a byte that could not be decoded
_CONTEXT = 70  # characters shown on each side of the caret


@dataclass(frozen=True)
class Source:
    """Model text. Positions elsewhere are offsets into `text`."""

    text: str

    @classmethod
    def cleaned(cls, text: str) -> "Source":
        """Replace typographic characters by plain ones, except inside backticked names."""
        limits.check_limit(len(text), limits.MODEL_CHARACTERS, "characters in the model")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii():
            parts = _BACKTICKED.split(text)
            parts[::2] = [part.translate(_PLAIN) for part in parts[::2]]
            text = "".join(parts)
            if undecoded := SURROGATE.search(text):
                raise cls(SURROGATE.sub("?", text)).error(
                    undecoded.start(), "This is no character. Read the model's file as UTF-8."
                )
        return cls(text)

    def line_number(self, position: int) -> int:
        """Count lines from 1."""
        return self.text.count("\n", 0, position) + 1

    def error(self, position: int, message: str) -> SemError:
        """Build an error that shows the line, with a caret under the place."""
        before = self.text[:position].rpartition("\n")[2].lstrip()[-_CONTEXT:].replace("\t", " ")
        after = self.text[position : position + _CONTEXT].partition("\n")[0]
        width = sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in before)
        return SemError(
            f"{message}\nOn line {self.line_number(position)}:\n"
            f"    {before}{after}\n    {' ' * width}^"
        )
