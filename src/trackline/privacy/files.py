"""One input in, its files out: the work of `trackline masks` and `trackline anonymize`, and of each job of a batch."""

import sys
from pathlib import Path
from typing import Any

from trackline.io.kinds import is_table, paths_among
from trackline.io.output import PathLike, check_output, check_suffix
from trackline.io.page import check_page
from trackline.privacy.plan import plan_masks
from trackline.tables import Tracks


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
