"""Opens one input, and refuses the options that do not apply to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trackline.errors import InputError
from trackline.io.kinds import VIDEO_SUFFIXES, is_footage, is_live, is_path, paths_among, public_name
from trackline.io.output import PathLike
from trackline.pipeline.options import MOTION, Options
from trackline.tables import Detections

if TYPE_CHECKING:
    from trackline.io.video import Video
    from trackline.types import Float32s, Floats, Ints

_GIVE_VIDEO = "give the video as the input, and the boxes with --detections"


@dataclass(frozen=True, kw_only=True)
class Recording:
    """What there is to track: pixels, boxes or both, and whatever else came in files."""

    video: Video | None = None
    detections: Detections | None = None
    embeddings: Float32s | None = None
    camera_motion: tuple[Ints, Floats] | None = None
    files: tuple[PathLike, ...] = ()
    """What it was read from."""


def open_recording(
    source: Any, options: Options, *, detections: Any = None, embeddings: Any = None, drawn: bool = False
) -> Recording:
    """Open a video, image folder, MOT sequence, detection file or table. `drawn` asks a sequence for its pictures."""
    if source is None:
        raise InputError("source is None: give a path, or a table of detections")
    if is_live(source):
        raise InputError(f"{public_name(source)} is live: follow it with trackline.track_live")
    camera = options.camera_motion if options.has_camera_table() else None
    path, pixels = Path(source) if is_path(source) else None, None
    if path is not None and not path.exists():
        raise InputError(f"{path} does not exist")
    if detections is not None or not (path and (path.is_dir() or is_footage(path))):
        options.refuse(("detector",), "when the detections are given: leave it out, or give just a video")
    if path is not None and path.is_dir():
        wanted = drawn or options.camera_is("images") or appearance_of(options, embeddings is not None) is not None
        pixels, detections = _folder_parts(path, options, detections, wanted)
        camera, embeddings = (_inside(path, name) for name in (camera, embeddings))
    elif path is not None and is_footage(path):
        pixels = path
    elif detections is not None:
        raise InputError("--detections goes with a video, and the input is itself read as detections: give only one")
    else:
        detections = source
    if drawn and pixels is None:
        raise InputError(f"--render needs pixels: {_GIVE_VIDEO}")
    check_options(options, pixels=pixels is not None, boxes=detections is not None, embeddings=embeddings is not None)
    return _read(pixels, detections, embeddings, camera, options)


def check_options(options: Options, *, pixels: bool, boxes: bool, embeddings: bool) -> None:
    """Refuse what cannot apply to an input that has, or lacks, these three things."""
    if not pixels:
        options.refuse(("appearance",), f"without pixels: {_GIVE_VIDEO}")
        if options.camera_is("images"):
            raise InputError(f"--camera-motion images needs pixels: {_GIVE_VIDEO}")
    if not options.offline or options.count is not None or not (embeddings or appearance_of(options, False)):
        options.refuse(("reentry",), "here: it needs --offline without --count, and --appearance or --embeddings")
    if embeddings:
        options.refuse(("appearance",), "together with --embeddings: give one or the other")
        if not boxes:
            raise InputError("--embeddings has a row for each detection of a file: give that file with --detections")
    if boxes or not uses_motion(options):
        options.refuse(MOTION, "here: it belongs to the motion detector, which this run does not use")
    else:
        names = ("classes", "min_score", "detect_every") + (() if options.camera_is("off") else ("camera_motion",))
        options.refuse(names, "to the motion detector, which is a video's default: choose one with --detector")


def uses_motion(options: Options) -> bool:
    """Whether a video without detections goes to the motion detector."""
    return options.detector is None or options.detector == "motion"


def keeps_detectors_ids(options: Options) -> bool:
    """Whether the motion detector's own ids stand. They follow outlines, which tell touching animals apart best."""
    return uses_motion(options) and options.is_plain() and options.appearance is None


def appearance_of(options: Options, has_embeddings: bool) -> Any:
    """What describes the objects' looks: the user's choice, or colours for the preset that cannot do without."""
    if options.appearance is None and options.tracker == "deepsort" and not has_embeddings:
        return "colour"
    return options.appearance


def has_stored_boxes(sequence: Path, detector: Any) -> bool:
    """Whether a MOT sequence holds this detector's file, or any if none is named."""
    from trackline.io.tables.dataset import list_tables

    return any(detector in (None, path.stem) for path in list_tables(sequence / "det"))


def _folder_parts(folder: Path, options: Options, detections: Any, wants_pixels: bool) -> tuple[Path | None, Any]:
    """The pixels and the detections of an image folder or a MOT sequence."""
    from trackline.io.tables.dataset import find_sequences

    sequences = find_sequences(folder)
    if len(sequences) > 1:
        raise InputError(f"{folder} holds {len(sequences)} sequences: give one, or use trackline.track_files")
    if not sequences:
        return folder, detections
    [sequence], name = sequences, options.detector
    loose = sorted(filter(is_footage, sequence.folder.glob("[!.]*.*")))
    videos = [path for path in loose if path.suffix.lower() in VIDEO_SUFFIXES]
    pixels = sequence.video or (videos[0] if videos else sequence.folder if len(loose) > 1 else None)
    if detections is not None:
        return pixels, _inside(sequence.folder, detections)
    if pixels and not has_stored_boxes(sequence.folder, name):
        return pixels, None
    return pixels if wants_pixels else None, sequence.detections(name and str(name))


def _inside(folder: Path, name: Any) -> Any:
    """A file that the folder holds under this name, such as each sequence's gmc.txt; else the name as it is."""
    return folder / name if is_path(name) and (folder / name).is_file() else name


def _read(pixels: Path | None, detections: Any, embeddings: Any, camera: Any, options: Options) -> Recording:
    recording = Recording(files=tuple(paths_among(pixels, detections, embeddings, camera)))
    if pixels is not None:
        from trackline.io.video import Video

        recording = replace(recording, video=Video(pixels, fps=options.fps))
    if detections is not None:
        from trackline.io.tables.files import read_detections

        table = read_detections(detections, fps=options.fps)
        recording = replace(recording, detections=table)
        if embeddings is not None:
            from trackline.appearance.choose import read_embeddings
            from trackline.io.inputs import as_looks

            looks = read_embeddings(embeddings, len(table)) if is_path(embeddings) else embeddings
            recording = replace(recording, embeddings=as_looks(looks, len(table), 0))
    if camera is not None:
        from trackline.io.tables.files import read_camera_motion

        recording = replace(recording, camera_motion=read_camera_motion(camera))
    return recording
