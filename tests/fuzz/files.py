"""Random files: sound ones with a few bytes spoiled."""

import io

from tests.examples import ITEMS, holzinger

DATA = holzinger()[["school", "sex", "x1", "x2", "x3"]].head(14)
MATRIX = holzinger()[ITEMS[:4]].cov().round(2)
PIECES = [
    *(bytes([byte]) for byte in b",;\t |\"'\n\r\x00\xff.-e#0\x1a\x0c\\"),
    *(text.encode() for text in ["\ufeff", "\r\n", "NA", "1e999", "inf", "True", "Total", "1,234"]),
    *(text.encode() for text in ["−", "²", "٣", "\u2028", "9" * 400, "x1", '""', "\n\n", ",,,,,,"]),
]
OPTIONS = [
    *({"sep": sep} for sep in (",", ";", "tab", "space", "1", ".")),
    *({"decimal": mark} for mark in ".,"),
    *({"encoding": name} for name in ("latin-1", "utf-16", "nonesuch")),
    *({"header_line": line} for line in (1, 2, 99)),
    {"drop_lines": [1, 2]},
    {"names": ["a", "b", "c", "d"]},
    {"names": ["a", "a", "", "d", "e"]},
]
DATA_OPTIONS = [
    {"columns": ["x1", "sex"]},
    {"columns": []},
    {"na": [1, "Pasteur"]},
    {"na": {"x1": -99}},
    {"value_labels": True},
]


def spoiled(rng, content):
    content = bytearray(content)
    for _ in range(rng.randrange(5)):
        at = rng.randrange(len(content) + 1)
        length = rng.choice([0, 0, 1, 1, 5, 40, len(content)])
        content[at : at + length] = b"".join(rng.sample(PIECES, rng.randrange(3)))
    return bytes(content)


def text_file(rng, table):
    table = table.iloc[: rng.choice([99, 99, 99, 2, 1]), : rng.choice([99, 99, 99, 2, 1])]
    layout = {"sep": rng.choice(",;\t |"), "decimal": rng.choice("..,")}
    layout |= {"index": rng.random() > 0.6, "header": rng.random() < 0.9}
    return spoiled(rng, table.to_csv(**layout, quoting=rng.choice([0, 0, 1, 2])).encode())


def binary_file(rng):
    """Return a suffix, and a file of that format which may be damaged."""
    suffix, buffer = rng.choice([".xlsx", ".parquet", ".dta"]), io.BytesIO()
    {".xlsx": DATA.to_excel, ".parquet": DATA.to_parquet, ".dta": DATA.to_stata}[suffix](buffer)
    return suffix, spoiled(rng, buffer.getvalue())
