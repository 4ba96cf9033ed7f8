"""Declare and check the arguments of public functions."""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

from mlsem.errors import SemError, kind_of, listing
from mlsem.hints import choice_hint, option_hint


def choice(option: str, value: object, choices: Iterable[str]) -> str:
    """Return the choice that `value` spells, in any letter case and with `_` for `.`."""
    spelling = value.strip().lower().replace("_", ".") if isinstance(value, str) else None
    if spelling is None or spelling not in choices:
        hint = choice_hint(option, str(value), choices)
        raise SemError(
            f"{option}={value!r} is not supported.{hint} Choose from: {listing(choices)}."
        )
    return spelling


def _as_float(value: Any) -> float:
    """Return a real number as a float, and NaN for anything else or one too large."""
    is_real = isinstance(value, int | float | np.integer | np.floating)
    if not is_real or isinstance(value, bool | np.timedelta64):  # both are kinds of integer
        return np.nan
    overflows = isinstance(value, int) and abs(value) > sys.float_info.max
    return np.nan if overflows else float(value)


def whole_number(option: str, value: object, least: int) -> int:
    """Return `value` as an int, which must be at least `least`."""
    number = _as_float(value)
    if not (number.is_integer() and number >= least):
        raise SemError(f"{option} must be a whole number of at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def real_number(option: str, value: Any, above: float = -np.inf, below: float = np.inf) -> float:
    """Return `value` as a float, which must lie strictly between the limits."""
    if not above < _as_float(value) < below:
        sides = ("above", above), ("below", below)
        limits = [f" {word} {x:g}" for word, x in sides if np.isfinite(x)]
        raise SemError(f"{option} must be a number{' and'.join(limits)}, not {value!r}.")
    return float(value)


def flag(option: str, value: object, default: bool = False) -> bool:
    """Return `value`, which must be True, False or None for the default."""
    if value is None:
        return default
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise SemError(f"{option} must be True or False, not {value!r}.")
    return bool(value)


def several(value: object) -> tuple[Any, ...]:
    """Read one value or a sequence of them as a tuple."""
    if isinstance(value, Iterator):  # a second reading would find it empty
        raise SemError(f"Give a list, not {kind_of(value)}, which can be read only once.")
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, str):
        return (value,) if value else ()
    if isinstance(value, Iterable):
        return tuple(value)
    return () if value is None else (value,)


def texts(option: str, value: object) -> tuple[str, ...]:
    """Read one string or a sequence of them as a tuple."""
    items = several(value)
    if odd := [item for item in items if not isinstance(item, str)]:
        raise SemError(f"{option} takes text, or a list of texts, not {odd[0]!r}.")
    return items


_ENTRY = re.compile(r"^((\w+).*(?:\n .*)*)", re.MULTILINE)  # of a Parameters section, and its name
P = ParamSpec("P")
Arguments = TypeVar("Arguments")
Result = TypeVar("Result")


def takes(
    declaration: Callable[P, Arguments], refused: Collection[str] = ()
) -> Callable[[Callable[[Arguments], Result]], Callable[P, Result]]:
    """Give a function of one dataclass that dataclass's fields as its own typed arguments.

    The `refused` fields are not shown. They still reach the function, which says why it refuses.
    """
    known: Mapping[str, Any] = declaration.__dataclass_fields__  # type: ignore[attr-defined]
    offered = [name for name in known if name not in refused]

    def decorate(function: Callable[[Arguments], Result]) -> Callable[P, Result]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> Result:
            for name in kwargs:
                if name not in known:
                    hint = option_hint(name, offered)
                    raise SemError(f"{function.__name__}() has no option '{name}'.{hint}")
            return function(declaration(*args, **kwargs))

        returns = inspect.signature(function).return_annotation
        parameters = inspect.signature(declaration).parameters.values()
        shown = [parameter for parameter in parameters if parameter.name not in refused]
        signature = inspect.Signature(shown, return_annotation=returns)
        call.__signature__ = signature  # type: ignore[attr-defined]
        call.__doc__ = _with_parameters(function, declaration, refused)
        return call

    return decorate


def _with_parameters(function: object, declaration: Any, refused: Collection[str]) -> str:
    """Put the Parameters sections of a dataclass and its bases into a function's docstring."""
    heading = "Parameters\n----------\n"
    classes = [cls for cls in declaration.__mro__ if dataclasses.is_dataclass(cls)]
    sections = [inspect.cleandoc(cls.__doc__ or "").partition(heading)[2] for cls in classes]
    entries: dict[str, str] = {}
    for entry, name in _ENTRY.findall("\n".join(sections)):
        if name not in refused:
            entries.setdefault(name, entry)  # a subclass's description comes first
    text, examples, rest = inspect.cleandoc(function.__doc__ or "").partition("\n\nExamples\n")
    return f"{text}\n\n{heading}" + "\n".join(entries.values()) + examples + rest
