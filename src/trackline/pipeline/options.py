"""Everything that decides a result, other than the input itself. The command's help loads this, so it is light."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self

from trackline.checks import (
    Fps,
    FrameNumber,
    Help,
    ObjectCount,
    Positive,
    Scale,
    Score,
    check_fields,
    check_stretch,
    check_unit,
    field_hints,
    listed,
)
from trackline.detect.background import MotionSettings
from trackline.errors import InputError, unknown
from trackline.io.kinds import is_path

MOTION = tuple(setting.name for setting in fields(MotionSettings))
"""The options that belong to the motion detector."""
PLACES = ("arenas", "zones", "lines")
CAMERA_WORDS = ("images", "off")

_SHARED = ("fps", "max_speed", "reentry")  # tracker settings that the other stages read too


@dataclass(frozen=True, kw_only=True)
class Options(MotionSettings):
    """The keywords of `trackline.track`, the keys of a settings file and, where they have a `Help`, the flags."""

    boxes: Annotated[
        Literal["detected", "filtered"] | None,
        Help("KIND", "Write the detected or the filtered boxes. Default: the preset's."),
    ] = None
    scale: Annotated[Scale | None, Help("NUMBER", "Pixels per unit. Adds position and speed in real units.")] = None
    unit: Annotated[str | None, Help("NAME", "The unit of --scale. Default: mm.")] = None
    fps: Annotated[Fps | None, Help("NUMBER", "Frames a second as captured. Default: the input's, else 30.")] = None
    start: Annotated[FrameNumber | None, Help("FRAME", "The first frame to track, from 1.")] = None
    end: Annotated[FrameNumber | None, Help("FRAME", "The last frame to track.")] = None
    detector: Annotated[
        Any,
        Help("NAME", "motion (default), objects, faces, plates, FILE.onnx or hf:NAME. In a data set: det/NAME.txt."),
    ] = None
    """From Python, also a function of a BGR image."""
    classes: Annotated[Any, Help("LIST", "Keep only these classes, by name or number: person,car.")] = None
    min_score: Annotated[Score | None, Help("SCORE", "Drop detections that score less.")] = None
    detect_every: Annotated[int, 1, 10_000, Help("FRAMES", "Detect once in so many frames, and predict between.")] = 1
    tracker: Annotated[
        str | None,
        Help(
            "NAME",
            "auto, sort, deepsort, bytetrack, botsort, ocsort, gnn, gnn-particle or rnn. "
            "Default: the motion detector's own blob tracker; for other boxes, auto.",
        ),
    ] = None
    settings: Any = field(default_factory=dict)
    """The preset's settings, by name."""
    cost: Any = None
    """A function in place of the preset's cost, as for `Tracker`."""
    offline: Annotated[
        bool, Help("", "Use the future to undo swaps, join fragments and fill gaps, or not.", "--offline/--online")
    ] = False
    reentry: Annotated[bool, Help("", "With --appearance or --embeddings: returners get their old ids.")] = False
    count: Annotated[
        ObjectCount | None, Help("N", "There are exactly so many objects throughout. Implies --offline.")
    ] = None
    max_speed: Annotated[Positive | None, Help("NUMBER", "Pixels per second that no object exceeds.")] = None
    appearance: Annotated[Any, Help("NAME", "Also match by appearance (ReID): colour, FILE.onnx or hf:NAME.")] = None
    """From Python, also a function of a BGR image and (N, 4) boxes."""
    camera_motion: Annotated[
        Any, Help("FILE", "Affine maps per frame (GMC); or images; or off. Default: images, if the preset uses it.")
    ] = None
    arenas: Any = ()
    """Regions that tracks never leave, as ``{name: {"circle": [x, y, radius], "count": 1}}`` or `Region` objects."""
    zones: Any = ()
    """Regions whose entries and exits are counted."""
    lines: Any = ()
    """Lines whose crossings are counted."""
    ground: Any = None
    """The ground plane, as ``{"picture": [[x, y], ...], "world": [[x, y], ...], "unit": "m"}``. It adds real units."""

    def __post_init__(self) -> None:
        from trackline.arenas import read_arenas, total_count
        from trackline.ground import read_ground
        from trackline.regions import read_lines, read_regions

        check_fields(self)
        if self.background is not None:
            self._set(background=os.fspath(self.background))
        self._set(tracker=self.tracker and self.tracker.lower(), arenas=read_arenas(self.arenas))
        self._set(zones=read_regions(self.zones), lines=read_lines(self.lines), ground=read_ground(self.ground))
        total_count(self.count, self.arenas)
        for name in ("detector", "appearance"):
            value = getattr(self, name)
            if not (value is None or callable(value) or is_path(value)):
                raise InputError(f"{name} must be a name, a file or a function, not {value!r}")
        if not isinstance(self.classes, str | None):
            self._set(classes=",".join(sorted(listed(self.classes))))
        check_stretch(self.start, self.end)
        if self.ground is not None:
            self.refuse(("scale", "unit"), "together with [ground], which has its own unit: give one or the other")
        if self.unit is not None and self.scale is None:
            raise InputError(f"unit is {self.unit!r}, but there is no scale: give --scale in pixels per {self.unit}")
        if self.unit is not None:
            check_unit(self.unit)
        if self.tracker is not None or self.settings:
            self.preset()

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """These options with others on top. None changes nothing; a name that is no option is a tracker setting."""
        changes = {name: value for name, value in changes.items() if value is not None}
        settings = changes.pop("settings", {})
        if not isinstance(settings, Mapping):
            raise InputError(f"settings must be a table of names and values, not {settings!r}")
        if tracker := getattr(changes.get("tracker"), "settings", None):
            changes |= {"tracker": tracker.name, "cost": changes.get("cost", changes["tracker"].cost)}
            settings = {name: value for name, value in asdict(tracker).items() if name != "box_format"} | dict(settings)
        loose = {name: changes.pop(name) for name in list(changes) if name not in field_hints(Options)}
        settings = {**settings, **loose}
        changes = {name: value for name in _SHARED if (value := settings.pop(name, None)) is not None} | changes
        tracker = str(changes.get("tracker", self.preset_name)).lower()
        if self.settings and tracker != self.preset_name:
            raise InputError(
                f"the settings file is for the tracker {self.preset_name}, not {tracker}: leave out one or the other"
            )
        _check_names(tracker, settings)
        kept = {name: value for name, value in self.settings.items() if name != "retention_frames"}
        return replace(self, **changes, settings={**(kept if "retention" in settings else self.settings), **settings})

    @property
    def preset_name(self) -> str:
        """The preset that tracks boxes, unless the blob tracker gives the ids."""
        return "auto" if self.tracker is None else self.tracker

    def with_tracker_named(self) -> Self:
        """The same options for a run that does not use the blob tracker, with its preset written out."""
        return replace(self, tracker=self.preset_name)

    def preset(self) -> Any:
        """The tracker's `Settings`. Numba loads here, so the motion detector's path avoids it."""
        from trackline.trackers.presets import find_preset

        return find_preset(self.preset_name).of(self.tracker_settings())

    def tracker_settings(self) -> dict[str, Any]:
        """The keywords for `Tracker`, but for the frame rate, which depends on the input."""
        shared = self.given("max_speed", *(["reentry"] if self.preset_name == "auto" else []))
        return dict(self.settings) | {name: getattr(self, name) for name in shared}

    def chosen_settings(self) -> list[str]:
        """The names of the tracker settings that the user asked for."""
        return list(self.settings)

    def units(self) -> dict[str, Any]:
        """The keywords that turn pixels into real units. There are none if the result stays in pixels."""
        return {name: getattr(self, name) for name in self.given("scale", "unit", "ground")}

    def uses_motion(self) -> bool:
        """Whether a video without detections goes to the motion detector."""
        return self.detector is None or self.detector == "motion"

    def embedder(self, *, has_embeddings: bool) -> Any:
        """What makes ReID embeddings from pixels: the user's choice, or colours for DeepSORT, which needs some."""
        needed = self.appearance is None and self.tracker == "deepsort" and not has_embeddings
        return "colour" if needed else self.appearance

    def without_defaults(self) -> Self:
        """The same options, with only those settings that differ from the preset's own."""
        if not self.settings:
            return self
        chosen, own = asdict(self.preset()), asdict(replace(self, settings={}).preset())
        names = {name for name in chosen if chosen[name] != own[name]}
        names |= {"retention_frames"} if "retention" in names else set()
        return replace(self, settings={name: chosen[name] for name in names})

    def motion_settings(self) -> MotionSettings:
        """The motion detector's share of the options."""
        return MotionSettings(**{name: getattr(self, name) for name in MOTION})

    def given(self, *names: str) -> list[str]:
        """Those of these options that are not at their default."""
        defaults = {option.name: option.default for option in fields(self)}
        return [name for name in names if not _same(getattr(self, name), defaults[name])]

    def refuse(self, names: tuple[str, ...], reason: str) -> None:
        """Raise if one of these options is given."""
        for name in self.given(*names):
            raise InputError(f"{flag(name)} does not apply {reason}")

    def camera_is(self, word: str) -> bool:
        """Whether `camera_motion` is this one of `CAMERA_WORDS`."""
        return _same(self.camera_motion, word)

    def has_camera_table(self) -> bool:
        """Whether `camera_motion` is a file or table."""
        return self.camera_motion is not None and not any(map(self.camera_is, CAMERA_WORDS))

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)


def flag(name: str) -> str:
    """An option as the command spells it."""
    return name if name in PLACES else "--" + name.replace("_", "-")


def _same(value: Any, plain: Any) -> bool:
    return type(value) is type(plain) and value == plain


def _check_names(tracker: str, settings: Mapping[str, Any]) -> None:
    if not settings:
        return
    from trackline.trackers.presets import find_preset
    from trackline.trackers.settings import PEERS_NAMES

    known = dict.fromkeys(setting.name for setting in fields(find_preset(tracker)))
    for name in settings.keys() - known.keys():
        if name in field_hints(Options):
            raise InputError(f"{name} is not a tracker setting: pass {flag(name)}, or put it above [settings]")
        raise unknown(f"option or {tracker} setting", name, known | field_hints(Options), PEERS_NAMES)
    if "box_format" in settings:
        raise InputError("box_format applies to Tracker.update: here the file's header names the layout of its boxes")
