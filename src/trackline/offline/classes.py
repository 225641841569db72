"""What the detector's classes say of a link, calibrated on how often it confuses them in this sequence."""

import numpy as np

from trackline.tracklets import Tracklets
from trackline.types import Floats, Ints

_FREE_RATE = 0.1
"""Two classes count as one if this share of the rarer one's rows are confused."""
_MOST_ROWS = 30
"""A tracklet counts as at most this many rows."""
_OWN_LINK, _OWN_LINK_PER_ROW = -1.5, -0.3
"""A change of class that the tracker accepted gets at least these log odds, and these per row of its shorter side."""


class ClassModel:
    """Each tracklet's most common class, and which classes take turns within tracklets, as car and truck do.

    Parameters
    ----------
    class_id, ids
        (N,) each row's class and the tracker's id for it.
    tracklets
        Rows that are surely one object.
    """

    def __init__(self, class_id: Ints, ids: Ints, tracklets: Tracklets) -> None:
        self._ids, self._class = ids, None
        if class_id.min() == class_id.max():
            return
        kind = np.unique(class_id, return_inverse=True)[1]
        self._kinds = kinds = kind.max() + 1
        keys, counts = np.unique(tracklets.number * kinds + kind, return_counts=True)
        order = np.lexsort((counts, keys // kinds))
        tracklet, seen = np.divmod(keys[order], kinds)
        usual = seen[np.diff(tracklet, append=-1) != 0]
        self._class = usual[tracklets.number]
        rows = np.minimum(tracklets.total(), _MOST_ROWS)
        self._rows, weight = rows[tracklets.number], counts[order] * (rows / tracklets.total())[tracklet]
        self._pairs, pair = np.unique(self._key(usual[tracklet], seen), return_inverse=True)
        rarer = np.bincount(seen, weight)[np.array(np.divmod(self._pairs, kinds))].min(axis=0)
        self._odds = np.log(np.minimum(np.bincount(pair, weight) / rarer / _FREE_RATE, 1))

    def odds(self, tail: Ints, head: Ints) -> Floats:
        """The log odds, at most 0, to add to the links between these rows; -inf for classes that are never confused."""
        if self._class is None:
            return np.zeros(len(tail))
        a, b = self._class[tail], self._class[head]
        place = np.minimum(np.searchsorted(self._pairs, self._key(a, b)), len(self._pairs) - 1)
        odds = np.where(self._pairs[place] == self._key(a, b), self._odds[place], -np.inf)
        least = _OWN_LINK + _OWN_LINK_PER_ROW * np.minimum(self._rows[tail], self._rows[head])
        return np.where(a == b, 0.0, np.where(self._ids[tail] == self._ids[head], np.maximum(odds, least), odds))

    def _key(self, a: Ints, b: Ints) -> Ints:
        return np.asarray(np.minimum(a, b) * self._kinds + np.maximum(a, b))
