"""One colour per id, the same in every video and report."""

_COLOURS = (
    "#ff5a5f",
    "#1fa2ff",
    "#ffb000",
    "#12c98a",
    "#b569ff",
    "#ff7a21",
    "#00c8d7",
    "#ff5fc1",
    "#8ccf1f",
    "#6c7bff",
    "#d9a066",
    "#e03997",
    "#3aa981",
    "#4f8fc0",
    "#b5a818",
    "#9b7bc4",
    "#d9603b",
)
_BGR = [(blue, green, red) for red, green, blue in (bytes.fromhex(colour[1:]) for colour in _COLOURS)]


def hex_colour(id: int) -> str:
    """The colour of a track, for a page."""
    return _COLOURS[(id - 1) % len(_COLOURS)]


def bgr_colour(id: int) -> tuple[int, int, int]:
    """The colour of a track, for OpenCV."""
    return _BGR[(id - 1) % len(_BGR)]
