"""The editable table of masks. A misread row would be a leak, so anything doubtful is refused."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from trackline.errors import InputError
from trackline.io.tables.columns import find_layout
from trackline.io.tables.frames import SOURCE_NAMES, class_labels, to_sheet
from trackline.io.tables.rows import detections_of
from trackline.io.tables.sheet import Sheet
from trackline.tables import Detections, Footage, Tracks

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


def read_masks(source: Any) -> Tracks:
    """Masks from a file or table with a header, in frame order. Only the frame and the rectangle are needed."""
    if isinstance(source, Detections):
        if not (np.isfinite(source.box).all() and (source.box[:, 2:] > source.box[:, :2]).all()):
            raise InputError("a mask is not finite or has no area: correct or remove its row")
        if (source.frame < 1).any():
            raise InputError("a mask is in a frame before the first: frames count from 1")
        masks = source if isinstance(source, Tracks) else Tracks.of(source.frame, source.box, footage=source.footage)
        return masks.take(np.argsort(masks.frame, kind="stable"))
    sheet = to_sheet(source)
    if not sheet.named:
        raise InputError(
            f"{sheet.origin} has no header: a masks file starts with frame,id,x,y,w,h,source. "
            "If these are detections, pass them with --detections"
        )
    layout = find_layout(sheet)
    if layout.shape == "point":
        raise InputError(f"{sheet.origin} has no columns w and h: a mask is a rectangle")
    for name in layout.coordinates:
        sheet.numbers(name)
    table = detections_of(replace(layout, roles={"frame": layout.roles["frame"]}, extra=[]), Footage(), timed=False)
    for axis, name in enumerate(layout.coordinates[2:]):
        sheet.refuse(table.box[:, axis + 2] <= table.box[:, axis], name, "the mask has no area: correct or delete it")
    columns = {}
    if (ids := layout.roles.get("id")) and sheet.is_numeric(ids):
        columns["id"] = sheet.integers(ids, empty=-1)
    if sources := sheet.find("source"):  # any other word, such as "manual", counts as detected
        words = sheet.text(sources).str.to_lowercase().cast(pl.Enum(SOURCE_NAMES), strict=False)
        columns["source"] = words.to_physical().fill_null(0).to_numpy()
    masks = Tracks.of(table.frame, table.box, **columns, footage=_planned_for(sheet))
    return masks.take(np.argsort(table.frame, kind="stable"))


def _planned_for(sheet: Sheet) -> Footage:
    """The width, height and number of frames in the footage column. Rows added by hand may leave it empty."""
    cells = sheet.text(name).unique().to_list() if (name := sheet.find("footage")) else []
    stated = {tuple(map(int, found.groups())) for cell in cells if (found := re.fullmatch(_FOOTAGE, cell.lower()))}
    if len(stated) > 1:
        raise InputError(f"{sheet.origin} mixes masks for several videos (see column {name!r}): give one video's")
    return next((Footage(size=(width, height), length=length) for width, height, length in stated), Footage())
