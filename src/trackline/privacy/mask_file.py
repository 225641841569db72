"""The editable table of masks. A misread row would be a leak, so anything doubtful is refused."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from trackline.errors import InputError
from trackline.indexing import expand
from trackline.io.output import PathLike
from trackline.io.tables.columns import Layout, find_layout
from trackline.io.tables.files import to_sheet
from trackline.io.tables.rows import detections_of, source_codes
from trackline.io.tables.sheet import Sheet
from trackline.privacy.edit import add_masks, follow_box
from trackline.tables import SOURCE_NAMES, Detections, Footage, Tracks, class_labels
from trackline.types import Ints

if TYPE_CHECKING:
    from trackline.io.video import Video

_RANGE = r"(?i)^(\d{1,15})\s*(?:-|\x{2013}|\.\.|to)\s*(\d{1,15})$"
_MOST_MASKS = 10_000_000
"""In all the ranges of a file."""
_FOOTAGE = r"(\d{1,9})x(\d{1,9})x(\d{1,18})"


def mask_table(masks: Tracks) -> pl.DataFrame:
    """The columns of a masks file: frame, id, x, y, w, h, source, time and, if known, class and footage."""
    corner, extent = masks.box[:, :2], masks.box[:, 2:] - masks.box[:, :2]
    values = np.hstack([corner, extent]).round(2 if masks.box.max(initial=0) > 10 else 8)
    if (values % 1 == 0).all():
        values = values.astype(np.int64)
    columns = {"frame": masks.frame, "id": masks.id, **dict(zip("xywh", values.T))}
    columns |= {"source": pl.Series(SOURCE_NAMES).gather(masks.source), "time": masks.time.round(3)}
    table = pl.DataFrame(columns | ({"class": class_labels(masks)} if masks.class_names else {}))
    size, length = masks.footage.size, masks.footage.length
    return table.with_columns(footage=pl.lit(f"{size[0]}x{size[1]}x{length}")) if size and length else table


def read_masks(source: Any, video: Video | PathLike | None = None) -> Tracks:
    """Masks from a file or table with a header, in frame order. Only the frame and the rectangle are needed.

    A row covers a range of frames if its frame is like ``10-63``, or if it has a `last_frame`. A row whose source is
    ``follow`` is followed by its pixels in `video`: both ways, or forwards through its range.
    """
    if isinstance(source, Detections):
        if not (np.isfinite(source.box).all() and (source.box[:, 2:] > source.box[:, :2]).all()):
            raise InputError("a mask is not finite or has no area: correct or remove its row")
        if (source.frame < 1).any():
            raise InputError("a mask is in a frame before the first: frames count from 1")
        masks = source if isinstance(source, Tracks) else Tracks.of(source.frame, source.box, footage=source.footage)
        return masks.sorted_by("frame")
    sheet = to_sheet(source)
    if not sheet.named:
        raise InputError(
            f"{sheet.origin} has no header: a masks file starts with frame,id,x,y,w,h,source. "
            "If these are detections, pass them with --detections"
        )
    layout = find_layout(sheet)
    if layout.shape == "point":
        raise InputError(f"{sheet.origin} has no columns w and h: a mask is a rectangle")
    layout, last = _split_ranges(layout)
    for name in layout.coordinates:
        sheet.numbers(name)
    table = detections_of(replace(layout, roles={"frame": layout.roles["frame"]}, extra=[]), Footage(), timed=False)
    for axis, name in enumerate(layout.coordinates[2:]):
        sheet.refuse(table.box[:, axis + 2] <= table.box[:, axis], name, "the mask has no area: correct or delete it")
    columns, words = {}, pl.repeat("", len(sheet), eager=True)
    if (ids := layout.roles.get("id")) and sheet.is_numeric(ids):
        columns["id"] = sheet.integers(ids, empty=-1)
    if sources := sheet.find("source"):
        words = sheet.text(sources).str.to_lowercase()
        columns["source"] = source_codes(words)
    masks = Tracks.of(table.frame, table.box, **columns, footage=_planned_for(sheet))
    followed = words.str.starts_with("fol").to_numpy()

    counts = np.where(last < 0, 1, last - masks.frame + 1)
    sheet.refuse(counts < 1, layout.roles["frame"], "the range ends before it begins")
    too_many = np.cumsum(np.minimum(counts - 1, 2 * _MOST_MASKS)) > _MOST_MASKS
    sheet.refuse(too_many, layout.roles["frame"], f"the ranges may hold {_MOST_MASKS:,} masks in all")
    row, step = expand(np.where(followed, 0, counts))
    frame = masks.frame[row] + step
    result = replace(masks.take(row), frame=frame, time=masks.footage.time_of(frame)).sorted_by("frame")
    for k in np.flatnonzero(followed).tolist():
        if video is None:
            raise sheet.error(k, "a rectangle can be followed only in a video: give that too")
        bounds = {} if last[k] < 0 else {"first": int(masks.frame[k]), "last": int(last[k])}
        try:
            result = add_masks(result, follow_box(video, int(masks.frame[k]), masks.box[k], **bounds))
        except InputError as error:
            raise sheet.error(k, str(error)) from error
    return result


def _split_ranges(layout: Layout) -> tuple[Layout, Ints]:
    """The layout with each range's first frame in its place, and each row's last frame, or -1."""
    sheet, name = layout.sheet, layout.roles["frame"]
    column = sheet.find("lastframe", "endframe", "toframe", "last", "end", "until", "to")
    last = sheet.integers(column, empty=-1) if column else np.full(len(sheet), -1)
    if sheet.is_numeric(name):
        return layout, last
    starts, ends = sheet.text(name).str.extract_groups(_RANGE).struct.unnest()
    cells = sheet.cells.with_columns(starts.fill_null(sheet.text(name)).alias(name))
    last = np.maximum(last, ends.cast(pl.Int64).fill_null(-1).to_numpy())
    return replace(layout, sheet=replace(sheet, cells=cells)), last


def _planned_for(sheet: Sheet) -> Footage:
    """The width, height and number of frames in the footage column. Rows added by hand may leave it empty."""
    cells = sheet.text(name).unique().to_list() if (name := sheet.find("footage")) else []
    stated = {tuple(map(int, found.groups())) for cell in cells if (found := re.fullmatch(_FOOTAGE, cell.lower()))}
    if len(stated) > 1:
        raise InputError(f"{sheet.origin} mixes masks for several videos (see column {name!r}): give one video's")
    return next((Footage(size=(width, height), length=length) for width, height, length in stated), Footage())
