"""The words that head a table: its title, its statistics, and the numbers of its variables."""

import re
from collections.abc import Sequence

from mlsem.io.matrices.cells import Line

TITLE = re.compile(
    r"^\W*(tab(le|elle|leau|la|ela)?|appendix)\W*([A-Z]?\d|[IVX]*\b\W*$)"
    r"|([ck]orr[eé]la[tc]ion(e?s|en)?|[ck]ovarian(ces?|zen)|descriptives?|matri(x$|x of))\b",
    re.I,
)
CORNER = re.compile(r"(var(iab\w+)?|measure|scale|construct|name)s?\b", re.I)
_STATISTICS = {
    "means": r"m|means?|mw|mittelwerte?|m[eé]dias?|moyennes?|average|x̄",
    "sds": r"s\.? ?d|sds|st(an)?d?(ard)?\.? ?dev(iations?|s)?|std|σ|standardabweichung(en)?|dt",
    "variances": r"variances?",
    "other": r"(cronbach.?s? |coefficient )?(α|alphas?)|ω|omega|reliabilit(y|ies)|cr|ave|msv|icc"
    r"|n|obs|min(imum)?|max(imum)?|range|median|mdn|skew(ness)?|kurt(osis)?|vif"
    r"|((no\.?|number|#) (of )?)?items",
}
_SEVERAL_WORDS = re.compile(
    r"(std?\.?|standard) dev\S*|s\. d\.|(cronbach\S*|coefficient) \S+|(no\.?|number|#) (of )?items",
    re.I,
)
_COUNTER = re.compile(r"[(\[]?(\d{1,3})[.):\]]?")


def statistic(word: str) -> str | None:
    """Name the kind of statistic that a heading stands for, if it is a usual one."""
    word = re.sub(r"(?<=\w) \([^()]*\)$", "", word).strip("().:*_ ")
    return next((kind for kind, x in _STATISTICS.items() if re.fullmatch(x, word, re.I)), None)


def counter(word: str) -> int | None:
    """Read the number of a row or a column, such as "3", "3." or "(3)"."""
    return int(found[1]) if (found := _COUNTER.fullmatch(word)) else None


def headings_of(line: Line, spaced: bool) -> list[str]:
    """Split a line as a header, with one heading for each cell below it."""
    if spaced:
        text = "\t".join(line.words)
        for found in _SEVERAL_WORDS.finditer(text.replace("\t", " ")):
            text = text[: found.start()] + found[0] + text[found.end() :]
        return text.split("\t")
    headings = []
    for word in line.words:
        both = [statistic(part) for part in word.split()] == ["means", "sds"]
        headings += word.split() if both else [word]
    return headings


def counts_columns(headings: Sequence[str]) -> bool:
    """Tell whether a line numbers the columns, from 1 or from where a block of them starts."""
    numbers = [n for word in headings if (n := counter(word)) is not None]
    if not numbers or any(re.search(r"[.,]\d", word) for word in headings):
        return False
    enough = len(numbers) > 1 or {"means", "sds"} <= set(map(statistic, headings))
    return enough and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def is_header(headings: Sequence[str], names: set[str], named: bool) -> bool:
    """Tell whether a line of no figures numbers or names the columns, or heads statistics."""
    words = [word for word in headings if word]
    is_title = TITLE.search(" ".join(words))
    if counts_columns(headings) and not TITLE.match(" ".join(words)):
        return True
    if not named:
        return not is_title or len(words) > 1
    if not is_title and {"means", "sds"} <= set(map(statistic, words)):
        return True
    known = {part for name in names for part in name.split()} if len(words) > 2 else set()
    known = {name.casefold() for name in names | known}
    shared = sum(word.casefold() in known for word in words)
    return counter(words[0]) is None and 2 * shared >= len(words) and (shared > 1 or len(words) < 2)
