"""Self-contained HTML pages, in which users' text stays text."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from trackline.errors import require
from trackline.io.output import PathLike, atomic, check_output, check_suffix


def check_page(out: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse, before any work is done, a page with pictures that could not be written."""
    require("av", "cv2", "jinja2")
    check_output(out, inputs)
    check_suffix(out, "a web page", [".html", ".htm"])


def write_page(out: PathLike, template: Path, values: Mapping[str, Any], **filters: Callable[..., str]) -> None:
    """Fill in a Jinja template, and write it whole or not at all."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(filters)
    with atomic(out) as temporary:
        temporary.write_text(environment.from_string(template.read_text("utf-8")).render(values), "utf-8", "replace")


def clock(seconds: float, decimals: int = 0) -> str:
    """A time as a video player shows it."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"
