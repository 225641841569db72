"""What a table's columns mean: by name where there is a header, and by position in the benchmarks' files."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from trackline.errors import InputError
from trackline.io.tables.payloads import Payloads, read_payloads
from trackline.io.tables.sheet import FRAME_KEYS, Sheet, key
from trackline.tables import MASK_SIZE_COLUMNS, SOURCE_NAMES

KITTI_COLUMNS = (
    *("frame", "id", "class", "truncated", "occluded", "alpha", "x1", "y1", "x2", "y2"),
    *("height_3d", "width_3d", "length_3d", "x_3d", "y_3d", "z_3d", "rotation_y", "score"),
)
_MOT_COLUMNS = ("frame", "id", "x", "y", "w", "h", "score")
MOTS_COLUMNS = ("frame", "id", "class", *MASK_SIZE_COLUMNS, "mask")
MOTS_REGION = 10
"""The class of the regions that MOTS does not score."""

_ROLES: tuple[str, ...] = ("frame", "time", "id", "score", "class", "source", "row", "sequence")
_KEYS = {
    "frame": " ".join(FRAME_KEYS),
    "time": "time times timesec timeseconds seconds timems",
    "id": "trackid trackerid id track objectid objid particle identity trackn trackno",
    "score": "score confidence conf probability prob flag",
    "class": "class classid cls classname label category categoryid",
    "source": "source",
    "row": "row",
    "sequence": "video sequence videoname videoid camera cameraid",
    "left": "x1 xmin left bbleft bboxleft xtl",
    "top": "y1 ymin top bbtop bboxtop ytl",
    "right": "x2 xmax right bbright bboxright xbr",
    "bottom": "y2 ymax bottom bbbottom bboxbottom ybr",
    "x": "x bboxx boxx positionx",
    "y": "y bboxy boxy positiony",
    "centre_x": "cx xc xcenter xcentre centerx centrex centroidx",
    "centre_y": "cy yc ycenter ycentre centery centrey centroidy",
    "width": "w bbwidth bboxwidth bboxw boxwidth boxw width",
    "height": "h bbheight bboxheight bboxh boxheight boxh height",
}
_SHAPES = (
    ("corners", ("left", "top", "right", "bottom")),
    ("corner", ("left", "top", "width", "height")),
    ("corner", ("x", "y", "width", "height")),
    ("centre", ("centre_x", "centre_y", "width", "height")),
    ("point", ("x", "y")),
    ("point", ("centre_x", "centre_y")),
)


@dataclass(frozen=True)
class Layout:
    """A sheet, and which of its columns holds what."""

    sheet: Sheet
    roles: dict[str, str]
    """Column names by role: frame, and whichever others of `_ROLES` are there."""
    shape: str
    """What `coordinates` are: two "corners", a "corner" or "centre" and a size, or a "point". Empty for boxes that
    come from `payloads`."""
    coordinates: list[str]
    extra: list[str] = field(default_factory=list)
    payloads: Payloads = field(default_factory=Payloads)
    first_frame: int | None = 1
    """The number that the table gives to frame 1. `None` is read as 1, but the table does not say."""
    ids_per_class: bool = False
    """Whether each class may number its objects anew, as KITTI and MOTS allow."""


def find_layout(sheet: Sheet) -> Layout:
    """Recognise a table with a header, or a KITTI, MOTS, VisDrone or MOT file."""
    if sheet.named:
        return _by_name(sheet)
    if not len(sheet):
        return _by_name(replace(sheet, cells=pl.DataFrame(schema=dict.fromkeys(_MOT_COLUMNS, pl.Float64))))
    columns = sheet.cells.columns
    if len(columns) in (17, 18) and (sheet.separator == " " or not sheet.is_numeric(columns[2])):
        cells = sheet.cells.rename(dict(zip(columns, KITTI_COLUMNS)))
        sheet = replace(sheet, cells=cells, first_frame=0)
        sheet.numbers("truncated", optional=True)  # a class of two words would move every later column
        return replace(_by_name(sheet), ids_per_class=True)
    if len(columns) == 6 and sheet.separator and _are_masks(sheet, columns[5]):
        return replace(_by_name(replace(sheet, cells=_name_mots(sheet))), ids_per_class=True)
    return _by_name(replace(sheet, cells=_name_mot(sheet)))


@lru_cache(maxsize=16)
def match_names(names: tuple[Any, ...]) -> tuple[str, list[str], dict[str, str]]:
    """`Layout`'s shape (empty if unknown), coordinates and roles, from column names. In `_KEYS`, earlier names win.

    The result is shared between callers, and must not be changed.
    """
    by_key = {key(name): name for name in names if isinstance(name, str)}
    found = {role: by_key[word] for role, keys in _KEYS.items() for word in keys.split()[::-1] if word in by_key}
    shape, parts = next(((shape, parts) for shape, parts in _SHAPES if found.keys() >= set(parts)), ("", ()))
    if shape == "point" and found.keys() & {"width", "height", "right", "bottom"}:
        shape, parts = "", ()
    return shape, [found[part] for part in parts], {role: found[role] for role in _ROLES if role in found}


def _are_masks(sheet: Sheet, name: str) -> bool:
    if sheet.cells[name].dtype != pl.String:
        return False
    text = sheet.text(name).head(100)
    return bool(2 * (text.str.contains("^[0-o]+$") & text.str.contains(r"[^\da-z]")).sum() > len(text))


def _name_mots(sheet: Sheet) -> pl.DataFrame:
    """The cells under MOTS's column names. A region to ignore gets no id and the flag 0, as in other ground truth."""
    sheet = replace(sheet, cells=sheet.cells.rename(dict(zip(sheet.cells.columns, MOTS_COLUMNS))))
    is_region = sheet.integers("class") == MOTS_REGION
    ids = np.where(is_region, -1, sheet.integers("id"))
    return sheet.cells.with_columns(pl.Series("id", ids), pl.Series("score", ~is_region))


def _name_mot(sheet: Sheet) -> pl.DataFrame:
    columns, width = sheet.cells.columns, sheet.cells.width

    def unspecified(names: list[str]) -> bool:
        return all((np.nan_to_num(sheet.numbers(name, optional=True), nan=-1) == -1).all() for name in names)

    if width < 6 or (width > 10 and not unspecified(columns[8:10])):
        raise sheet.error(
            0,
            f"{width} columns and no header. MOT has 6 to 10 (frame, id, x, y, w, h, score, ...) and KITTI 17 or 18: "
            "for any other layout add a header, such as frame,x,y,w,h,score",
        )
    names = dict(zip(columns, _MOT_COLUMNS))
    if width > 7 and not sheet.has_numbers(columns[7]):
        names[columns[7]] = "class"
    elif width > 7 and not unspecified(columns[7:8]) and not (sheet.numbers(columns[7], optional=True) % 1 > 0).any():
        if width < 10 or unspecified(columns[8:10]):
            names[columns[7]] = "class"
        elif _is_visdrone(sheet):  # in other files of ten columns, the last three are MOT15's world coordinates
            names |= zip(columns[7:], ("class", "truncation", "occlusion"))
    if width == 9 and not unspecified(columns[8:]):
        names[columns[8]] = "visibility"
    return pl.DataFrame([sheet.cells[old].alias(new) for old, new in names.items()])


def _is_visdrone(sheet: Sheet) -> bool:
    """Whether the last three columns are a class, and truncation and occlusion from 0 to 2."""
    label, *levels = (sheet.numbers(name, optional=True) for name in sheet.cells.columns[7:])
    return bool(label.max() > 0 and np.isin(levels, (-1, 0, 1, 2)).all())


def _by_name(sheet: Sheet) -> Layout:
    shape, coordinates, roles = match_names(tuple(sheet.cells.columns))
    for name in (*roles.values(), *coordinates):
        sheet.find(key(name))  # refuses two columns of one name
    listing = ", ".join(map(repr, sheet.cells.columns[:20]))
    if "frame" not in roles:
        raise InputError(f"{sheet.origin} has no column named frame: its columns are {listing}")
    payloads = read_payloads(sheet, has_boxes=bool(shape))
    if not shape and not payloads.arrays:
        raise InputError(
            f"{sheet.origin} needs the columns x, y, w, h or x1, y1, x2, y2 or cx, cy, w, h, "
            f"or just x, y for points: its columns are {listing}"
        )
    is_trackmate = bool(shape) and key(coordinates[0]) == "positionx" and sheet.find("quality") is not None
    if not shape and (instance_score := sheet.find("instancescore")):
        roles = {"score": instance_score} | roles
    is_sleap = key(roles["frame"]) == "frameidx" and not shape
    roles = _confirm_roles(sheet, roles, [name for name in sheet.cells.columns if name not in payloads.columns])
    if is_trackmate:  # its ID and LABEL name each spot
        roles = {role: name for role, name in roles.items() if key(name) not in ("id", "label")}
    used = {*coordinates, *payloads.columns, *(roles[role] for role in roles.keys() - {"clock", "sequence"})}
    if "row" in roles and shape == "corner":  # trackline wrote it, and works out the centres anew
        used |= {name for name in (sheet.find("cx"), sheet.find("cy")) if name}
    if "source" in roles and not _source_words(sheet, roles["source"]).is_in(["", *SOURCE_NAMES]).all():
        used.remove(roles["source"])  # so that the user's own words are kept too
    extra = [name for name in sheet.cells.columns if name not in used]
    if sheet.first_frame is None and (is_trackmate or is_sleap):
        sheet = replace(sheet, first_frame=0)
    return Layout(
        sheet, roles, shape, coordinates, extra, payloads, 1 if sheet.first_frame is None else sheet.first_frame
    )


def _confirm_roles(sheet: Sheet, named: dict[str, str], columns: list[str]) -> dict[str, str]:
    """The roles that the cells confirm. A common name, such as "source", may mean something else in a user's table."""
    roles = dict(named)
    scores = [
        name for name in columns if key(name).endswith(("score", "conf", "confidence")) and name != "id_confidence"
    ]
    if "score" not in roles and len(scores) == 1 and sheet.has_numbers(scores[0]):
        roles["score"] = scores[0]
    if "score" in roles and key(roles["score"]) == "flag" and not sheet.is_numeric(roles["score"]):
        del roles["score"]
    if "source" in roles and len(sheet) and not _source_words(sheet, roles["source"]).is_in(SOURCE_NAMES).any():
        del roles["source"]
    if "row" in roles and not ("source" in roles and sheet.is_numeric(roles["row"])):
        del roles["row"]
    if "time" in roles and not sheet.has_numbers(roles["time"]):
        del roles["time"]
    if "time" not in roles and (clock := sheet.find("time")):
        roles["clock"] = clock  # dates or text like 0:01:02.5
    if "id" in roles:
        own = sheet.find("id") if "row" in roles else None  # in trackline's files, any other is the input's
        roles["id"] = own or _likeliest_id(sheet, roles["frame"])
    return roles


def _source_words(sheet: Sheet, name: str) -> pl.Series:
    return sheet.text(name).unique().str.to_lowercase()


def _likeliest_id(sheet: Sheet, frame: str) -> str:
    """Of the columns with an id's name, the first that recurs over frames, not within one, and is no row number."""
    names = [name for word in _KEYS["id"].split() if (name := sheet.find(word))]
    if len(names) == 1:
        return names[0]

    def merit(name: str) -> tuple[bool, ...]:
        rows = pl.DataFrame({"frame": sheet.text(frame), "id": sheet.text(name)})
        place = pl.col("id").cast(pl.Float64, strict=False) - pl.int_range(pl.len()).over("frame")
        offsets = rows.select(place).to_series()
        counts_rows = not offsets.null_count() and offsets.n_unique() == 1  # from the start of each frame
        rows = rows.filter(~pl.col("id").str.to_lowercase().is_in(["", "-1", "-1.0", "none", "nan"]))
        distinct = rows.n_unique()
        return rows["id"].n_unique() < distinct, distinct == rows.height > 0, not counts_rows

    return max(names, key=merit)
