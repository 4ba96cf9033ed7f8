"""Read what stands before `*` in a term: values, labels, `start()`, `c()` and the like."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlsem import limits
from mlsem.errors import suggestion
from mlsem.syntax.evaluation import evaluate
from mlsem.syntax.expressions import Call, Expression, names_in, parse_expression, parse_factor
from mlsem.syntax.functions import FUNCTIONS
from mlsem.syntax.terms import at_coding
from mlsem.syntax.tokens import NAMES, Tokens

Modifiers = dict[str, tuple[Any, ...]]

_NUMERIC = ("start", "lower", "upper")
_TEXTUAL = ("label", "equal", "prior")
_UNSUPPORTED = ("efa", "rv", "iv")


def at_modifier(tokens: Tokens) -> bool:
    """Tell whether a modifier comes next, rather than the term's variable."""
    token, following = tokens.next, tokens.peek(1)
    if token.kind in ("-", "(", "string") or following.kind in ("*", "?", "/", "^"):
        return True
    is_call = token.kind == "name" and following.kind == "(" and not following.starts_line
    return is_call and not at_coding(tokens)


def parse_modifier(tokens: Tokens) -> Modifiers:
    """Read one modifier, with the `*` or `?` that ends it."""
    token = tokens.next
    is_call = token.kind == "name" and tokens.peek(1).kind == "("
    if not is_call or token.text in FUNCTIONS:
        modifiers = _values_and_labels([_value_or_label(tokens, _ratio)])
    elif token.text == "c":
        modifiers = _values_and_labels(_arguments(tokens, _argument))
    elif token.text == "rep":
        item, *counts = _arguments(tokens, _argument)
        if len(counts) != 1 or counts[0] not in range(1, limits.GROUPS + 1):
            raise tokens.source.error(
                token.position, "rep() takes a value and the number of groups."
            )
        modifiers = _values_and_labels([item] * int(counts[0]))
    elif token.text in _NUMERIC:
        modifiers = {token.text: tuple(_arguments(tokens, _optional_number))}
    elif token.text in _TEXTUAL:
        modifiers = {token.text: tuple(_arguments(tokens, _text))}
    elif token.text in _UNSUPPORTED:
        raise tokens.source.error(token.position, f"lavaan's {token.text}() is not supported.")
    else:
        hint = suggestion(token.text, (*_NUMERIC, *_TEXTUAL))
        raise tokens.source.error(
            token.position,
            f"There is no modifier {token.text}().{hint} The terms are a:b, C(x) and bs(x, df=5); "
            "add any other as a column.",
        )
    if modifiers.keys() == {"fixed"} and tokens.accept("?"):
        return {"start": modifiers["fixed"]}
    if not tokens.accept("*"):
        raise tokens.unexpected("'*' and a variable after this modifier")
    return modifiers


def _values_and_labels(items: list[float | str | None]) -> Modifiers:
    labels = tuple(item if isinstance(item, str) and item else None for item in items)
    values = tuple(None if isinstance(item, str) else item for item in items)
    if not any(isinstance(item, str) for item in items):
        return {"fixed": values}
    if all(value is None for value in values):
        return {"label": labels}
    return {"label": labels, "fixed": values}


def _arguments(tokens: Tokens, read: Callable[[Tokens], Any]) -> list[Any]:
    """Read `name(a, b)`, or `name(c(a, b))`, which means the same."""
    tokens.take()
    tokens.expect("(")
    wrapped = tokens.next.text == "c" and tokens.peek(1).kind == "("
    if wrapped:
        tokens.take()
        tokens.take()
    items = [read(tokens)]
    while tokens.accept(","):
        items.append(read(tokens))
    if wrapped:
        tokens.expect(")")
    tokens.expect(")")
    return items


def _ratio(tokens: Tokens) -> Expression:
    """Read `2` or `1/3`, and stop at the `*` that a full product would swallow."""
    factors = [parse_factor(tokens)]
    while tokens.accept("/"):
        factors.append(Call("reciprocal", (parse_factor(tokens),)))
    return factors[0] if len(factors) == 1 else Call("*", tuple(factors))


def _argument(tokens: Tokens) -> float | str | None:
    return _value_or_label(tokens, parse_expression)


def _value_or_label(tokens: Tokens, parse: Callable[[Tokens], Expression]) -> float | str | None:
    token = tokens.next
    if token.kind in (*NAMES, "string") and tokens.peek(1).kind != "(":
        tokens.take()
        return None if (token.kind, token.text) == ("name", "NA") else token.text
    return _constant(tokens, parse)


def _optional_number(tokens: Tokens) -> float | None:
    for length, words in ((1, ("NA", "Inf")), (2, ("-Inf", "+Inf"))):
        if "".join(tokens.peek(ahead).text for ahead in range(length)) in words:
            for _ in range(length):
                tokens.take()
            return None
    return _constant(tokens, parse_expression)


def _text(tokens: Tokens) -> str | None:
    if tokens.next.kind not in (*NAMES, "string"):
        raise tokens.unexpected("text in quotes")
    token = tokens.take()
    return None if (token.kind, token.text) == ("name", "NA") else token.text or None


def _constant(tokens: Tokens, parse: Callable[[Tokens], Expression]) -> float:
    position = tokens.next.position
    expression = parse(tokens)
    if name := next(names_in(expression), None):
        raise tokens.source.error(
            name.position,
            f"Expected a number, but found '{name.name}'. Terms are joined by '+'; to compute "
            "with labels, write a constraint such as 'b == -a'.",
        )
    with np.errstate(all="ignore"):
        value = float(evaluate(expression, {}).value)
    if not math.isfinite(value):
        raise tokens.source.error(position, "This is not a finite number.")
    return value
