"""Opens the source of one run, and the files that go with it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline.camera import CameraMotion
from trackline.errors import InputError
from trackline.io.kinds import VIDEO_SUFFIXES, holds_only_labels, is_footage, is_live, is_path, paths_among, public_name
from trackline.io.output import PathLike
from trackline.pipeline.options import Options
from trackline.pipeline.plan import GIVE_VIDEO, Plan, make_plan
from trackline.tables import Detections, Tracks

if TYPE_CHECKING:
    from trackline.io.video import Video
    from trackline.types import Float32s, Ints


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What there is to track: pixels, boxes or both, and whatever else came in files."""

    video: Video | None = None
    detections: Detections | None = None
    embeddings: Float32s | None = None
    camera_motion: CameraMotion | None = None
    blob_tracks: Tracks | None = None
    """The blob tracker's result, whose rows refer to `detections`."""
    files: tuple[PathLike, ...] = ()
    """What it was read from."""


def open_inputs(
    source: Any, options: Options, *, detections: Any = None, embeddings: Any = None, drawn: bool = False
) -> Inputs:
    """Open a video, image folder, MOT sequence, detection file or table. `drawn` asks a sequence for its pictures."""
    if source is None:
        raise InputError("source is None: give a path, or a table of detections")
    if is_live(source):
        raise InputError(f"{public_name(source)} is live: follow it with trackline.track_live")
    camera = options.camera_motion if options.has_camera_table() else None
    path, pixels = Path(source) if is_path(source) else None, None
    if path is not None and not path.exists():
        raise InputError(f"{path} does not exist")
    folder = path is not None and path.is_dir() and not holds_only_labels(path)
    if detections is not None or not (folder or (path and is_footage(path))):
        options.refuse(("detector",), "when the detections are given: leave it out, or give just a video")
    if path is not None and folder:
        wanted = (
            drawn or options.camera_is("images") or options.embedder(has_embeddings=embeddings is not None) is not None
        )
        pixels, detections = _folder_parts(path, options, detections, wanted)
        camera, embeddings = (_inside(path, name) for name in (camera, embeddings))
    elif path is not None and is_footage(path):
        pixels = path
    elif detections is not None:
        raise InputError("--detections goes with a video, and the input is itself read as detections: give only one")
    else:
        detections = source
    if drawn and pixels is None:
        raise InputError(f"--render needs pixels: {GIVE_VIDEO}")
    make_plan(options, pixels=pixels is not None, boxes=detections is not None, embeddings=embeddings is not None)
    return _read(pixels, detections, embeddings, camera, options)


def chosen_rows(table: Detections, plan: Plan) -> Ints:
    """The rows of a table that are to be tracked, by frame, score and class."""
    chosen, options = plan.frames.holds(table.frame), plan.options
    if plan.boxes_from != "table":  # a detector has already chosen by score and class
        return np.flatnonzero(chosen)
    if options.min_score is not None:
        chosen &= table.score >= options.min_score
    if options.classes is not None and len(table):
        from trackline.detect.choose import class_numbers

        if (table.class_id < 0).all():
            raise InputError("--classes does not apply to these detections: they have no column named class")
        chosen &= np.isin(table.class_id, class_numbers(options.classes, table.class_names))
    return np.flatnonzero(chosen)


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


def _read(pixels: Path | None, detections: Any, embeddings: Any, camera: Any, options: Options) -> Inputs:
    inputs = Inputs(files=tuple(paths_among(pixels, detections, embeddings, camera)))
    if pixels is not None:
        from trackline.io.video import Video

        inputs = replace(inputs, video=Video(pixels, fps=options.fps))
    if detections is not None:
        from trackline.io.tables.files import read_detections

        table = read_detections(detections, fps=options.fps, video=inputs.video)
        inputs = replace(inputs, detections=table)
        if embeddings is not None:
            from trackline.appearance.choose import read_embeddings
            from trackline.io.inputs import as_embeddings

            vectors = read_embeddings(embeddings, len(table)) if is_path(embeddings) else embeddings
            inputs = replace(inputs, embeddings=as_embeddings(vectors, len(table), 0))
    if camera is not None:
        from trackline.io.tables.files import read_camera_motion

        inputs = replace(inputs, camera_motion=CameraMotion(*read_camera_motion(camera)))
    return inputs
