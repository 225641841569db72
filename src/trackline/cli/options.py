"""Ways to declare options, and the options that several commands share."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from typer import Argument, Option

from trackline.checks import Help, Jobs, split_help

Command = Callable[..., None]
TracksFile = Annotated[Path, Argument(metavar="TRACKS", help="A track file: CSV, Parquet, MOT or KITTI.")]


def with_options(*owners: Any) -> Callable[[Command], Command]:
    """Give a command an option for each field or argument with a `Help` in these dataclasses or functions.

    The command receives, as ``**`` keywords, only the options that the user gave. A name that the command or an
    earlier owner already has is passed over.
    """

    def decorate(command: Command) -> Command:
        own = {name: each for name, each in signature(command).parameters.items() if each.kind != each.VAR_KEYWORD}
        every = dict(own)
        for owner in owners:
            hints, parameters = get_type_hints(owner, include_extras=True), signature(owner).parameters
            for name in sorted(parameters, key=lambda name: name not in owner.__annotations__):  # inherited ones last
                hint, help = split_help(hints[name])
                if help is not None and name not in every:
                    every[name] = _as_option(name, hint, help, parameters[name].default)

        @wraps(command)
        def call(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if name in own or value is not None})

        vars(call)["__signature__"] = Signature(list(every.values()))
        call.__annotations__ = {name: each.annotation for name, each in every.items()}
        return call

    return decorate


def _as_option(name: str, hint: Any, help: Help, default: Any) -> Parameter:
    kind, text, flag = _command_line_type(hint), help.text, name.replace("_", "-")
    flags = help.flags or (f"--{flag}/--no-{flag}" if default is True else f"--{flag}",)
    if default and type(default) in (int, float, str):
        text += f" Default: {default}."
    typer_option = Option(*flags, metavar=help.metavar or None, help=text, show_default=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, typer_option])


def _command_line_type(hint: Any) -> Any:
    """The type that Typer parses for an annotation. The library checks ranges and choices. A list may be repeated."""
    origin = get_origin(hint)
    if os.PathLike[str] in get_args(hint):
        return Path
    if origin in (Annotated, Union, UnionType):
        return _command_line_type(next(kind for kind in get_args(hint) if kind is not NoneType))
    if isinstance(origin, type) and issubclass(origin, Iterable):
        return list[_command_line_type(get_args(hint)[0])]  # type: ignore[misc]
    return hint if hint in (bool, int, float, Path) else str


@dataclass
class BatchOptions:
    """Where a batch runs."""

    jobs: Annotated[Jobs | None, Help("N", "Files to work on at a time. Default: one per core.")] = None
    ray: Annotated[str | None, Help("ADDRESS", "Work on this Ray cluster: HOST:PORT, or auto.")] = None
