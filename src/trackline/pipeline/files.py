"""`track_files`: all that `trackline track` does, from names in to files out.

The command's help loads this module, so the functions import what is heavy.
"""

import logging
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from trackline.checks import Help, checked
from trackline.errors import InputError, unknown
from trackline.io.guard import protecting
from trackline.io.kinds import (
    FORMATS,
    OTHER_TABLE_SUFFIXES,
    SUFFIX_OF,
    TABLE_SUFFIXES,
    TEXT_FORMATS,
    VIDEO_SUFFIXES,
    is_live,
    is_path,
    names_folder,
    output_format,
    paths_among,
)
from trackline.io.output import PathLike, check_output, check_outputs
from trackline.pipeline.config import gather_options, write_config
from trackline.pipeline.options import Options, flag
from trackline.pipeline.outputs import STDOUT, check_events, overlay_keywords, write_events

if TYPE_CHECKING:
    from trackline.batch.inputs import Input
    from trackline.batch.runner import Batch

File = PathLike | None

_KEPT_SUFFIXES = FORMATS.keys() & TABLE_SUFFIXES  # a batch writes these tables in the format that they came in
_FILE_SUFFIXES = (*TABLE_SUFFIXES, *OTHER_TABLE_SUFFIXES, *VIDEO_SUFFIXES)
_log = logging.getLogger(__name__)


@checked
def track_files(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    format: Annotated[str | None, Help("NAME", f"Whatever the extension: {', '.join(SUFFIX_OF)}.")] = None,
    render: Annotated[File, Help("VIDEO", "Also write the video with the tracks drawn on it.")] = None,
    style: Annotated[str | None, Help("NAME", "How --render draws: boxes, circles or broadcast.")] = None,
    labels: Annotated[str | None, Help("LIST", "What --render writes beside a track: any of id,class,speed.")] = None,
    events: Annotated[
        File, Help("FILE", "Also write starts, ends, entries, exits and crossings to this .jsonl file; - for stdout.")
    ] = None,
    preview: Annotated[File, Help("IMAGE", "Track nothing, and picture what the motion detector sees.")] = None,
    detections: Annotated[File, Help("FILE", "Take the boxes from this file, and pixels from the video.")] = None,
    embeddings: Annotated[File, Help("FILE", "A .npy file with one ReID embedding per detection.")] = None,
    config: Annotated[File | Options, Help("FILE", "Read options from this TOML file. Flags override it.")] = None,
    save_config: Annotated[File, Help("FILE", "Write the version and all settings, for --config.")] = None,
    jobs: int | None = None,
    ray: str | None = None,
    overwrite: Annotated[bool, Help("", "Redo a batch's finished files, or set a live run's old file aside.")] = False,
    **options: Any,
) -> None:
    """Track one input into a file, many into a folder, or a live stream into JSON lines.

    A script that tracks many files must do so under ``if __name__ == "__main__":``, because each worker imports it.

    Parameters
    ----------
    inputs
        Videos, detection files, MOT sequences or folders of them; or one camera number or stream URL.
    out
        The file, or for several inputs the folder. By default the tracks go to stdout.
    jobs, ray
        How many files to track at a time, and the address of a Ray cluster to track them on.
    **options
        Those of `track`. Each other keyword is an option of the command, and has its help in its annotation.
    """
    sources: list[Any] = list(inputs) if isinstance(inputs, Iterable) and not is_path(inputs) else [inputs]
    if not sources or not all(is_path(source) or is_live(source) for source in sources):
        raise InputError("inputs must be the paths of videos, folders or detection files: for a table, call track")
    chosen, out = gather_options(config, options), None if out == "-" else out
    if format is not None and format not in SUFFIX_OF:
        raise unknown("format", format, SUFFIX_OF)
    if render is None:
        _refuse("without --render, which writes the video to draw on", style=style, labels=labels)
    events = STDOUT if str(events) == STDOUT else events
    written = [out, render, preview, save_config, None if events == STDOUT else events]
    arguments: dict[str, Any] = {"format": format, "style": style, "labels": labels}
    if len(sources) == 1 and is_live(sources[0]):
        from trackline.pipeline.live import write_live

        _refuse("to a live input", jobs=jobs, ray=ray, preview=preview, detections=detections, embeddings=embeddings)
        check_outputs(written, paths_among(config))
        check_events(events)
        _save(save_config, _resolved(chosen, pixels_only=True), [])
        write_live(sources[0], out, render, events, options=chosen, overwrite=overwrite, **arguments)
        return
    from trackline.batch.inputs import find_inputs

    files = {"detections": detections, "embeddings": embeddings}
    arguments |= files
    read = paths_among(*sources, *files.values(), config, chosen.camera_motion, chosen.background)
    if names_folder(out, sources, _FILE_SUFFIXES, spread=jobs is not None or ray is not None):
        from trackline.batch.runner import Batch, run_batch

        check_outputs([save_config], read)
        _refuse("to several inputs: give one", preview=preview)
        if events == STDOUT:
            raise InputError("with a folder of outputs --events names a folder, as in --events events")
        batch = Batch(sources, {"out": out, "render": render, "events": events})
        boxes = all(_has_boxes(item, chosen) for item in batch.inputs)
        chosen = _resolved(chosen, pixels_only=not (boxes or detections))
        _add_jobs(batch, chosen.without_defaults(), arguments)  # so that a saved settings file resumes this run
        _save(save_config, chosen, sources)
        light = boxes and not (render or chosen.appearance)
        names = (None if boxes or detections else chosen.detector, chosen.appearance)
        models = [str(name) for name in names if name not in (None, "motion", "colour", "color")]
        run_batch("track", batch.jobs, workers=jobs, ray=ray, overwrite=overwrite, models=models, light=light)
        return
    only, *others = find_inputs(sources)
    if others:
        raise InputError(f"there are {1 + len(others)} inputs, so the output is a folder: give one, as in -o results")
    check_outputs(written, read)
    _refuse("to a single output file: leave it out, or make the output a folder", jobs=jobs, ray=ray)
    with protecting("track", [only.path]):
        if preview is not None:
            reason = "to --preview, which tracks nothing: run them apart"
            _refuse(reason, out=out, render=render, events=events, format=format, **files)
            _preview(only.path, preview, chosen)
        else:
            track_file(only.path, out, render, events, options=chosen, **arguments)
    _save(save_config, _resolved(chosen, pixels_only=not (detections or _has_boxes(only, chosen))), sources)


def track_file(
    source: PathLike,
    out: PathLike | None,
    render: PathLike | None = None,
    events: PathLike | None = None,
    *,
    options: Options,
    format: str | None = None,
    style: str | None = None,
    labels: str | None = None,
    **files: PathLike | None,
) -> None:
    """Track one input, and write the result to `out` or else to stdout. This is a batch's job function."""
    import numpy as np

    from trackline.pipeline.inputs import open_inputs
    from trackline.pipeline.track import track_inputs

    if out is not None:
        check_output(out)
        if Path(out).suffix.lower() in VIDEO_SUFFIXES:
            raise InputError(f"-o names the table of tracks: for a video, give --render {out}")
        output_format(out, format)
    elif format not in (None, *TEXT_FORMATS):
        raise InputError(f"{format} is not text: name a file with -o")
    check_events(events)
    inputs = open_inputs(source, options, drawn=render is not None, **files)
    if Path(source).is_dir():
        from trackline.io.tables.dataset import find_sequences

        truths = (sequence.truth for sequence in find_sequences(source))
        check_outputs([out], paths_among(*inputs.files, *truths))
    if render is not None:
        from trackline.analysis.render.overlay import Overlay
        from trackline.io.video_writer import check_video_output

        check_video_output(render, inputs.video)
        Overlay(**overlay_keywords(options, style, labels))
    tracks = track_inputs(inputs, options, later=["trackline.io.tables.files"])
    from trackline.io.tables.files import write_tracks
    from trackline.io.tables.writers import encode_tracks

    if out is not None:
        write_tracks(tracks, out, format=format)
    elif events != STDOUT:
        sys.stdout.write(encode_tracks(tracks, format or "csv").decode())
    _log.info("Tracks: %s. Rows: %s.", f"{len(np.unique(tracks.id)):,}", f"{len(tracks):,}")
    write_events(tracks, events, options)
    if render is not None and inputs.video is not None:
        from trackline.analysis.render import render as draw

        keywords = overlay_keywords(options, style, labels)
        draw(inputs.video, tracks, render, start=options.start, end=options.end, **keywords)


def _has_boxes(item: "Input", options: Options) -> bool:
    from trackline.pipeline.inputs import has_stored_boxes

    return item.kind == "table" or (item.kind == "sequence" and has_stored_boxes(item.path, options.detector))


def _resolved(options: Options, *, pixels_only: bool) -> Options:
    """The options with their tracker named, unless an input that has only pixels may go to the blob tracker."""
    from trackline.pipeline.plan import make_plan

    blobs = pixels_only and options.uses_motion() and make_plan(options).blob_ids
    return replace(options, settings={}) if blobs else options.with_tracker_named()


def _add_jobs(batch: "Batch", options: Options, arguments: dict[str, Any]) -> None:
    own = {name: arguments[name] for name in ("detections", "embeddings")}
    own["camera_motion"] = options.camera_motion if options.has_camera_table() else None
    for item in batch.inputs:
        for name, file in own.items():
            if file and len(batch.inputs) > 1 and not (item.path / file).is_file():
                raise InputError(
                    f"with several inputs {flag(name)} names a file inside each sequence's folder, "
                    f"and {item.path} has no {file}"
                )
        suffix = SUFFIX_OF.get(arguments["format"], ".txt" if item.kind == "sequence" else ".csv")
        if item.kind == "table" and arguments["format"] is None and item.path.suffix.lower() in _KEPT_SUFFIXES:
            suffix = item.path.suffix.lower()
        batch.add(
            track_file,
            item,
            {"out": suffix, "render": ".mp4", "events": ".events.jsonl"},
            arguments | {"options": options},
        )


def _preview(source: Path, out: PathLike, options: Options) -> None:
    from trackline.pipeline.inputs import open_inputs
    from trackline.pipeline.plan import make_plan

    inputs = open_inputs(source, options)
    if inputs.video is None or inputs.detections is not None or not options.uses_motion():
        raise InputError("--preview shows what the motion detector sees, and this run does not use it: try --render")
    make_plan(options).new_motion_detector().preview(inputs.video, out, options.start, options.end)


def _save(path: PathLike | None, options: Options, sources: list[Any]) -> None:
    if path is not None:
        with protecting("track", sources):
            write_config(path, options)


def _refuse(reason: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"{flag(name)} does not apply {reason}")
