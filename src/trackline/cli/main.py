"""The `trackline` command: gathers the subcommands and turns errors into messages and exit statuses.

Command modules import the library inside their functions, so that ``--help`` stays quick.
"""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from trackline import __version__
from trackline.cli import analysis, privacy, tracking, training
from trackline.cli.options import Command
from trackline.errors import InputError, MissingExtraError
from trackline.io.guard import protecting

_COMMANDS: tuple[Command, ...] = (
    *(tracking.track_command, tracking.eval_command, tracking.refine_command),
    *(privacy.masks_command, privacy.anonymize_command),
    *(analysis.render_command, analysis.report_command, analysis.measure_command),
    *(analysis.edit_command, analysis.review_command, training.tune_command, tracking.demo_command),
)
_TRAINERS: tuple[Command, ...] = (
    *(training.train_association_command, training.train_refinement_command),
    *(training.train_reid_command, training.train_rnn_command),
)


class _Command(TyperCommand):
    """A command that destroys no file, and whose output on stdout is whole. Its positional arguments are its inputs."""

    def invoke(self, ctx: Any) -> None:
        values = [ctx.params[each.name] for each in self.params if each.param_type_name == "argument"]
        inputs = [one for value in values for one in (value if isinstance(value, list | tuple) else [value])]
        with protecting(ctx.command_path.removeprefix("trackline "), inputs):
            super().invoke(ctx)
        sys.stdout.flush()


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"trackline {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Multi-object tracking: stable identities from a video or any detector's boxes."""


def _group(commands: tuple[Command, ...]) -> typer.Typer:
    """A group in which each function ``NAME_command``, or ``train_NAME_command``, is the command NAME."""
    group = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    for command in commands:
        group.command(_name(command), cls=_Command)(command)
    return group


def _name(command: Command) -> str:
    return command.__name__.split("_")[-2]


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Exits with 0 on success, 2 for bad input and 1 otherwise."""
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    named = tuple(command for command in _COMMANDS if [_name(command)] == first)  # Typer is slow to set up the rest
    app = _group(named or _COMMANDS)
    app.callback()(_root)
    if not named:
        app.add_typer(_group(_TRAINERS), name="train", help="Fit a model to your own data.")
    log, handler = logging.getLogger("trackline"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: log.warning("warning: %s", message)
            app(arguments, prog_name="trackline")
    except (InputError, MissingExtraError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | FileNotFoundError) else 1)
    finally:
        log.removeHandler(handler)


def run() -> None:
    """The program. A command is short-lived, so it spends little time collecting garbage, and none on its way out."""
    gc.set_threshold(200_000, 20, 100)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # or its idle threads spin for 0.1 s after every call
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):  # unbuffered, so it would ignore a write that is cut short
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.detach()), line_buffering=True)
        sys.stdout.reconfigure(encoding="utf-8")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that no partial output is left
    try:
        main()
    except SystemExit as stop:
        try:
            sys.stdout.flush()
        except OSError:  # Python would try again as it ends, and print a traceback
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(stop.code or 1)
        raise
    finally:
        gc.freeze()
