"""`trackline masks` and `trackline anonymize` on one input or many."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trackline.errors import InputError
from trackline.io.guard import protecting, was_made_from_other_footage
from trackline.io.kinds import (
    CONTAINERS,
    STILL_SUFFIXES,
    VIDEO_SUFFIXES,
    is_label_folder,
    is_live,
    is_table,
    names_folder,
    paths_among,
)
from trackline.io.output import PathLike, check_output, check_suffix
from trackline.io.page import check_page
from trackline.privacy.plan import plan_masks
from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.batch.inputs import Input

_KEPT_ENDINGS = (*CONTAINERS, *STILL_SUFFIXES)


def mask_files(
    inputs: Sequence[PathLike],
    out: PathLike | None,
    *,
    painted: bool,
    review: PathLike | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Write masks files, or `painted` copies: one input to a file, or several to a folder.

    With several, `review`, `masks` and `detections` name folders too, which hold a file for each input.
    """
    work: Any = write_anonymized if painted else write_masks
    command, discard = "anonymize" if painted else "masks", painted and overwrite
    options = {name: value for name, value in options.items() if value is not None}
    if any(map(is_live, inputs)):
        raise InputError("this command takes files: for a camera or stream, use trackline.LiveMasker from Python")
    spread = jobs is not None or ray is not None
    if out is None or not names_folder(out, inputs, (".csv", *VIDEO_SUFFIXES, *STILL_SUFFIXES), spread=spread):
        if len(inputs) > 1 or ray is not None:
            raise InputError("with several inputs or --ray, the output is a folder: give one, as in -o results/")
        with protecting(command, inputs, discard=discard):
            work(inputs[0], out, review, overwrite=overwrite, **options)
        return
    from trackline.batch.runner import Batch, run_batch

    batch = Batch(inputs, {"out": out, "review": review}, stills=True)
    if options.get("keep") and len(batch.inputs) > 1:
        raise InputError("--keep takes ids of one video: run that video alone")
    for item in batch.inputs:
        tables, item = {"masks", "detections"} & options.keys(), replace(item, path=_source(item, painted))
        own = {name: _own_table(item, Path(options[name]), len(batch.inputs)) for name in tables}
        suffixes = {"out": _ending(item) if painted else ".csv", "review": ".html"}
        batch.add(work, item, suffixes, options | own)
    light = all(item.kind == "table" for item in batch.inputs)
    given = light or options.keys() & {"masks", "detections"}
    models = [] if given else [str(options.get("detector", "faces"))]
    rules = {"overwrite": overwrite, "protect": True, "discard": discard}
    run_batch(command, batch.jobs, workers=jobs, ray=ray, models=models, light=light, **rules)


def _ending(item: Input) -> str:
    if item.kind != "sequence" and item.path.is_file() and item.path.suffix.lower() in _KEPT_ENDINGS:
        return item.path.suffix
    return ".png" if item.kind == "still" else ".mp4"


def _source(item: Input, painted: bool) -> Path:
    """The path to read. For a MOT sequence that is its pictures, or else its detections."""
    from trackline.io.tables.dataset import Sequence

    if item.kind != "sequence":
        return item.path
    return Sequence(item.path).video or (item.path if painted else Sequence(item.path).detections())


def _own_table(item: Input, named: Path, inputs: int) -> Path:
    """The masks or detections file for one input: the `named` file, or the one of the input's name in that folder."""
    if named.is_dir() and not is_label_folder(named):
        tables = [item.output(named, ending) for ending in (".csv", ".txt", ".parquet")]
        table = next((table for table in tables if table.is_file()), tables[0])
        if table.is_file() and was_made_from_other_footage(table, item.path):
            raise InputError(
                f"{table} was made from other footage than {item.path}, which only has the same name: make it again "
                "from this input. If it does fit, run this input alone and name that file in place of its folder"
            )
        return table
    if inputs > 1:
        raise InputError(f"{named} is one input's: with several inputs, give a folder with a table named after each")
    return named


def write_masks(
    source: PathLike, out: PathLike | None, review: PathLike | None = None, *, overwrite: bool = False, **planning: Any
) -> None:
    """Plan the masks, and write them to a CSV file or else to stdout."""
    from trackline.io.tables.text import dump_csv, write_csv
    from trackline.privacy.mask_file import mask_table

    inputs = paths_among(source, *planning.values())
    if out is not None:
        check_output(out, inputs, overwrite=overwrite)  # it may have been corrected by hand
        check_suffix(out, "masks", [".csv"])
    if review is not None:
        check_page(review, inputs)
    masks = plan_masks(source, **planning)
    _review(masks, source, review)
    if out is None:
        dump_csv(mask_table(masks), sys.stdout.buffer)
    else:
        write_csv(mask_table(masks), out)


def write_anonymized(source: PathLike, out: PathLike, review: PathLike | None = None, **options: Any) -> None:
    """`anonymize`, with a review page if one is named."""
    from trackline.privacy.anonymize import anonymize

    if review is not None:
        check_page(review, paths_among(source, *options.values()))
    masks = anonymize(source, out, **options)
    try:
        _review(masks, source, review)
    except BaseException:
        Path(out).unlink()
        raise


def _review(masks: Tracks, source: PathLike, review: PathLike | None) -> None:
    if review is not None:
        from trackline.privacy.review import write_review

        write_review(masks, None if is_table(source) else source, review, title=Path(source).name)
