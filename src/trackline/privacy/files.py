"""One input in, its files out: the work of `trackline masks` and `trackline anonymize`, and of each job of a batch."""

import sys
from pathlib import Path
from typing import Any

from trackline.errors import InputError, require
from trackline.io.output import PathLike, check_output
from trackline.privacy.plan import files_among, is_table, plan_masks
from trackline.tables import Tracks


def write_masks(
    source: PathLike, out: PathLike | None, review: PathLike | None = None, *, overwrite: bool = False, **planning: Any
) -> None:
    """Plan the masks, and write them to a CSV file or else to stdout."""
    from trackline.io.text import dump_csv, write_csv
    from trackline.privacy.mask_file import mask_table

    inputs = files_among(source, *planning.values())
    if out is not None:
        check_output(out, inputs, overwrite=overwrite)  # it may have been corrected by hand
        if Path(out).suffix.lower() != ".csv":
            raise InputError(f"masks are written as CSV: end {out} in .csv")
    _check_review(review, inputs)
    masks = plan_masks(source, **planning)
    _review(masks, source, review)
    if out is None:
        dump_csv(mask_table(masks), sys.stdout.buffer)
    else:
        write_csv(mask_table(masks), out)


def write_anonymized(source: PathLike, out: PathLike, review: PathLike | None = None, **options: Any) -> None:
    """`anonymize`, with a review page if one is named."""
    from trackline.privacy.anonymize import anonymize

    _check_review(review, files_among(source, *options.values()))
    masks = anonymize(source, out, **options)
    try:
        _review(masks, source, review)
    except BaseException:
        Path(out).unlink()
        raise


def _check_review(review: PathLike | None, inputs: list[PathLike]) -> None:
    if review is not None:
        require("av", "cv2", "jinja2")
        check_output(review, inputs)
        if Path(review).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"the review is a web page: end {review} in .html")


def _review(masks: Tracks, source: PathLike, review: PathLike | None) -> None:
    if review is not None:
        from trackline.privacy.review import write_review

        write_review(masks, None if is_table(source) else source, review, title=Path(source).name)
