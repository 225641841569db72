"""Ways to declare options, and the options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Command = Callable[..., None]
TracksFile = Annotated[Path, Argument(metavar="TRACKS", help="A track file: CSV, Parquet, MOT or KITTI.")]


def option(metavar: str, help: str, *names: str) -> Any:
    """A Typer option whose help states its own default."""
    return Option(*names, metavar=metavar, help=help, show_default=False)


def sharing(*groups: type) -> Callable[[Command], Command]:
    """Give a command each field of these dataclasses as an option. It receives them as ``**`` keywords."""

    def decorate(command: Any) -> Any:
        own = [each for each in signature(command).parameters.values() if each.kind != Parameter.VAR_KEYWORD]
        every = own + [each for group in groups for each in signature(group).parameters.values()]
        command.__signature__, command.__annotations__ = Signature(every), {p.name: p.annotation for p in every}
        return command

    return decorate


@dataclass
class Spreading:
    """Where a batch runs."""

    jobs: Annotated[int | None, option("N", "Files to work on at a time. Default: one per core.")] = None
    ray: Annotated[str | None, option("ADDRESS", "Work on this Ray cluster: HOST:PORT, or auto.")] = None


@dataclass
class Measuring:
    """The units and places of `measure` and `report`."""

    scale: Annotated[float | None, option("NUMBER", "Pixels per --unit. Without it, lengths are in pixels.")] = None
    unit: Annotated[str | None, option("NAME", "The unit of --scale. Default: mm.")] = None
    fps: Annotated[float | None, option("NUMBER", "Frames captured a second. It overrides all other times.")] = None
    rest_speed: Annotated[
        float | None, option("SPEED", "Slower is at rest, in the result's units. Default: 0.15 body lengths a second.")
    ] = None
    config: Annotated[Path | None, option("FILE", "A settings file, for its zones, lines, scale, unit and fps.")] = None

    def keywords(self) -> dict[str, Any]:
        """What `measure` takes, from the settings file and the command line."""
        from trackline.pipeline.config import gather_options

        options = gather_options(self.config, {"scale": self.scale, "unit": self.unit, "fps": self.fps})
        given = {name: getattr(options, name) for name in options.given("scale", "unit", "fps", "zones", "lines")}
        return given | {"rest_speed": self.rest_speed}
