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
)


def hex_colour(id: int) -> str:
    """The colour of a track, for a page."""
    return _COLOURS[(id - 1) % len(_COLOURS)]


def bgr_colour(id: int) -> tuple[int, int, int]:
    """The colour of a track, for OpenCV."""
    red, green, blue = bytes.fromhex(hex_colour(id)[1:])
    return blue, green, red
