"""Checks the fields of a settings dataclass against their annotations."""

import math
import numbers
import os
from dataclasses import fields
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from trackline.errors import InputError, unknown

Share = Annotated[float, 0.0, 1.0]
Score = Annotated[float, -math.inf, math.inf]
Amount = Annotated[float, 0.0, 1e12]
Positive = Annotated[float, 1e-12, 1e12]
Count = Annotated[int, 0, 10**12]


@cache
def field_hints(kind: Any) -> dict[str, Any]:
    """The annotated type of each field of a dataclass."""
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}


def check_fields(instance: Any) -> None:
    """Make each field of a frozen dataclass a plain value of its annotated type, or raise `InputError`."""
    for name, hint in field_hints(instance.__class__).items():
        object.__setattr__(instance, name, _checked(name, getattr(instance, name), hint))


def _checked(name: str, value: Any, hint: Any) -> Any:
    """The value as a plain Python one of the annotated type."""
    if hint is Any:
        return value
    if get_origin(hint) in (Union, UnionType):
        return None if value is None else _checked(name, value, next(h for h in get_args(hint) if h is not NoneType))
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise unknown(name, value, get_args(hint))
        return value
    if hint is bool:
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return bool(value)
    if hint is str:
        if not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} must be text, not {value!r}")
        return os.fspath(value)
    kind, low, high = get_args(hint)
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and low <= value <= high and (kind is float or value == int(value))):
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{name} must be {wanted} from {low:g} to {high:g}, not {value!r}")
    return kind(value)
