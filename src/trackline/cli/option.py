"""An option whose help states its own default."""

from typing import Any

from typer import Option


def option(metavar: str, help: str, *names: str) -> Any:
    """A Typer option that shows no default of its own."""
    return Option(*names, metavar=metavar, help=help, show_default=False)
