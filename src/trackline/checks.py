"""Checks settings and arguments against their annotations.

A number's annotation holds its lowest and highest value, and may end in its unit. A `Help` in an annotation makes
the field or argument an option of a command, so that each option is declared once.
"""

import inspect
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from trackline.errors import InputError, unknown

_TINY = 1e-12

Share = Annotated[float, 0.0, 1.0]
Score = Annotated[float, -math.inf, math.inf]
Amount = Annotated[float, 0.0, 1e12]
Positive = Annotated[float, _TINY, 1e12]
Count = Annotated[int, 0, 10**12]
Seconds = Annotated[float, 0.0, 1e12, "seconds"]
Fps = Annotated[float, _TINY, 1e12, "frames a second"]
Scale = Annotated[float, _TINY, 1e12, "pixels per unit"]
ObjectCount = Annotated[int, 1, 1000]
FrameNumber = Annotated[int, 1, 10**15]
Jobs = Annotated[int, 1, 1024]
Seed = Annotated[int, 0, 2**32 - 1]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "cxcywhr"]

P = ParamSpec("P")
R = TypeVar("R")


class Help:
    """The help of an option, as in ``fps: Annotated[Fps | None, Help("NUMBER", "Frames a second.")] = None``.

    Parameters
    ----------
    metavar
        What ``--help`` shows in place of the value. It is empty for a flag.
    text
        What the option does. The command appends the default, unless that is None, false or empty.
    *flags
        The option's spellings, if not just its name with hyphens.
    """

    def __init__(self, metavar: str, text: str, *flags: str) -> None:
        self.metavar, self.text, self.flags = metavar, text, flags


def split_help(hint: Any) -> tuple[Any, Help | None]:
    """An annotation without its `Help`, and that `Help` if it has one."""
    if get_origin(hint) is not Annotated or not isinstance(get_args(hint)[-1], Help):
        return hint, None
    *rest, found = get_args(hint)
    return (Annotated[tuple(rest)] if len(rest) > 1 else rest[0]), found


@cache
def field_hints(kind: Any) -> dict[str, Any]:
    """The annotated type of each field of a dataclass."""
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}


def check_names(kind: Any, names: Iterable[str], what: str, synonyms: Mapping[str, str] | None = None) -> None:
    """Refuse a name that is no field of a dataclass, and suggest the nearest."""
    for name in names:
        if name not in field_hints(kind):
            raise unknown(what, name, field_hints(kind), synonyms)


def check_fields(instance: Any) -> None:
    """Make each field of a frozen dataclass a plain value of its annotated type, or raise `InputError`."""
    for name, hint in field_hints(instance.__class__).items():
        object.__setattr__(instance, name, check(name, getattr(instance, name), hint))


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that users call, to `check` each argument. Annotations in quotes are not read."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError:  # Python's own message names the function
            return function(*arguments, **keywords)
        for name, value in bound.arguments.items():
            bound.arguments[name] = check(name, value, signature.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return call


def check(name: str, value: Any, hint: Any) -> Any:
    """A number, flag, text, choice or path as a plain Python value, or `InputError`. Other kinds pass as they are."""
    hint = split_help(hint)[0]
    if getattr(value, "shape", None) == ():  # one of NumPy's numbers
        value = value.item()
    if get_origin(hint) in (Union, UnionType):
        kinds = [kind for kind in get_args(hint) if kind is not NoneType]
        if value is None and NoneType in get_args(hint):
            return None
        if kinds == [str, os.PathLike[str]] and not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be a path, not {_shown(value)}")
        return check(name, value, kinds[0]) if len(kinds) == 1 else value
    if get_origin(hint) is Literal and not (isinstance(value, str) and value in get_args(hint)):
        raise unknown(name, value, get_args(hint))
    if hint is bool:
        if not (isinstance(value, int) and value in (0, 1)):
            raise InputError(f"{name} must be true or false, not {_shown(value)}")
        return bool(value)
    if hint is str:
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be text, not {_shown(value)}")
        return os.fspath(value)
    return _number(name, value, *get_args(hint)) if get_origin(hint) is Annotated else value


def listed(value: Any) -> list[str]:
    """Names given as a list, as text with commas, or singly."""
    parts = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [name.strip() for part in parts for name in str(part).split(",") if name.strip()]


def check_stretch(start: int | None, end: int | None) -> None:
    """Refuse frames that end before they start."""
    if start and end and end < start:
        raise InputError(f"end is frame {end}, before start at frame {start}")


def check_unit(unit: str) -> None:
    """Refuse a unit that would not do in a column's name."""
    if not re.fullmatch(r"[^\W\d_]{1,16}", unit):
        raise InputError(f"unit must be a short word such as mm, cm or m, not {unit!r}")


def _number(name: str, value: Any, kind: type, low: float, high: float, unit: str = "") -> Any:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and low <= value <= high and (kind is float or value == int(value))):
        wanted = ("a whole number" if kind is int else "a number") + (unit and f" of {unit}")
        span = f" above 0, up to {high:g}" if low == _TINY else f" from {low:g} to {high:g}"
        raise InputError(f"{name} must be {wanted}{span if high < math.inf else ''}, not {_shown(value)}")
    return kind(value)


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 and "\n" not in text else f"this {type(value).__name__}"
