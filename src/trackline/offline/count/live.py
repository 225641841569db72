"""Re-identification on a stream: the latest frames are looked over, and a swap is undone from then on."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from trackline.blobs.detector import to_tracks
from trackline.blobs.tracker import ROW
from trackline.core.table_matching import best_matches
from trackline.offline.count.reidentify import reidentify
from trackline.regions import Region
from trackline.tables import Footage
from trackline.types import Ints, Records, Size

_WINDOW = 4000  # rows
_INTERVAL = 8  # frames between two looks
_SETTLING = 64  # frames after a contact in which it is still looked over
_REST, _SHARED_REST = 5e-5, 6e-4  # seconds between looks, for each row and each shared one: ten times what they take
_KNOTTED = 0.3  # the share of rows in shared blobs at which the search is long, and decides little


class LiveIdentities:
    """Turns the blob tracker's ids into those that are reported, which are called names here. It reads no clock."""

    def __init__(self, arenas: Sequence[Region] = ()) -> None:
        self._arenas = arenas
        self._frames: deque[tuple[Records, Ints]] = deque()  # the rows that have an id, and their likeliest names
        self._renamed: dict[int, int] = {}
        self._held, self._since_look, self._since_contact, self._rest_until = 0, 0, _SETTLING, 0.0

    @classmethod
    def warm_up(cls) -> None:
        """Load the compiled code now, and not at the first contact."""
        spare, rows = cls(), np.zeros(2, ROW)
        rows["id"] = rows["serial"] = 1, 2
        rows["box"], rows["area"] = (1, 1, 9, 9), 64
        for frame in range(1, _INTERVAL + 1):
            rows["frame"], rows["shared"] = frame, frame == 4
            spare.update(rows, (10, 10), 0.0)

    def update(self, rows: Records, size: Size, seconds: float) -> Ints:
        """The ids to report for the `ROW` records of the next frame, which has this `size` and time."""
        known = rows[rows["id"] > 0]
        self._frames.append((known, self._names(known)))
        self._held += len(known) + 1
        while self._held > _WINDOW:
            self._held -= len(self._frames.popleft()[0]) + 1
        self._since_look += 1
        self._since_contact = 0 if known["shared"].any() else self._since_contact + 1
        due = self._since_contact < _SETTLING and self._since_look >= _INTERVAL and seconds >= self._rest_until
        if due and (self._held < _WINDOW / 2 or len(self._frames) >= _SETTLING):
            held = np.frombuffer(bytearray().join(each.tobytes() for each, _ in self._frames), ROW)
            shared, self._since_look = np.count_nonzero(held["shared"]), 0
            if len(held) and shared <= _KNOTTED * len(held):
                self._look(held, size)
                self._rest_until = seconds + _REST * len(held) + _SHARED_REST * shared
        return self._names(rows)

    def _names(self, rows: Records) -> Ints:
        return np.array([self._renamed.get(id, id) for id in rows["id"].tolist()], np.int64)

    def _look(self, rows: Records, size: Size) -> None:
        tracks = reidentify(to_tracks(rows, self._arenas, Footage(size=size)), warn=False)
        objects = tracks.id[np.argsort(tracks.row)]
        # Each object keeps the name under which most of its rows went.
        names = np.concatenate([guess for _, guess in self._frames])
        pairs, votes = np.unique([objects, names], axis=1, return_counts=True)
        found, named = pairs[:, best_matches(pairs[0], pairs[1], votes.astype(float))]
        if not np.isin(objects, found).all():
            return
        names, first = named[np.searchsorted(found, objects)], 0
        for _, guess in self._frames:
            guess[:], first = names[first : first + len(guess)], first + len(guess)
        latest = self._renamed | dict(zip(rows["id"].tolist(), names.tolist()))
        self._renamed = {id: name for id, name in latest.items() if id != name}
