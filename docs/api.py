"""Write docs/api.md from the docstrings: `python docs/api.py`."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import bayes
import mlsem

_SECTION = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S[^\n]*?)(?: : ([^\n]*))?\n((?: {4}[^\n]*\n?)+)", re.MULTILINE)
_MOST_ARGUMENTS = 14


def _signature(function: Any) -> str:
    shown = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    plain = [x.replace(annotation=x.empty) for x in shown]
    if len(plain) > _MOST_ARGUMENTS:
        plain = [x for x in plain if x.kind != x.KEYWORD_ONLY]
        plain.append(inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD))
    return str(inspect.Signature(plain)).replace("'", '"')


def _described(item: Any, title: str, seen: dict[str, str]) -> Iterator[str]:
    """Turn a NumPy-style docstring into Markdown. An entry that is `seen` is only referred to."""
    opening, *rest = _SECTION.split(inspect.getdoc(item) or "")
    yield opening.strip()
    for section, body in zip(rest[::2], rest[1::2], strict=True):
        if section == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        lines, repeated = [], dict[str, list[str]]()
        for names, kind, text in _ENTRY.findall(body):
            label = f"Returns a {names}" if section == "Returns" else f"`{names}`"
            line = f"- {label}{f' ({kind})' if kind else ''}: {' '.join(text.split())}"
            if seen.setdefault(line, title) == title:
                lines.append(line)
            else:
                repeated.setdefault(seen[line], []).append(label)
        lines += [f"- {', '.join(labels)}: as for `{first}`." for first, labels in repeated.items()]
        yield "\n".join(lines)


def _members(cls: type, title: str, seen: dict[str, str]) -> Iterator[str]:
    own = [base for base in cls.__mro__ if base.__module__.startswith(("mlsem", "bayes"))]
    for name, member in inspect.getmembers_static(cls):
        if not any(name in vars(base) for base in own):  # such as a DataFrame's
            continue
        is_value = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_value or inspect.isfunction(member)):
            yield f"#### `{cls.__name__}.{name}{'' if is_value else _signature(member)}`"
            yield from _described(member, f"{title}.{name}", seen)


def reference() -> str:
    """Return the page."""
    blocks = ["# API reference", "`python docs/api.py` writes this page from the docstrings."]
    seen: dict[str, str] = {}
    for module in (mlsem, bayes):
        blocks.append(f"## {module.__name__}")
        items = {name: getattr(module, name) for name in module.__all__}
        order = sorted(items, key=lambda name: (inspect.isclass(items[name]), name != "cfa", name))
        for name in order:
            item, title = items[name], f"{module.__name__}.{name}"
            call = _signature(item) if inspect.isfunction(item) else ""
            blocks += [f"### `{title}{call}`", *_described(item, title, seen)]
            if inspect.isclass(item):
                blocks += _members(item, title, seen)
            elif inspect.ismodule(item):
                for own, function in inspect.getmembers(item, inspect.isfunction):
                    if function.__module__ == item.__name__ and not own.startswith("_"):
                        blocks += [f"#### `{name}.{own}()`", *_described(function, own, seen)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference(), "utf-8")
