"""Segmentation masks in COCO's run-length encoding (RLE), and their areas, boxes and overlaps.

Pixels are numbered down each column, from the left. A mask is the lengths of its alternating runs of background and
foreground, starting with background. In COCO's text, each length from the fourth on is stored as its difference from
the length two before. A number is written in groups of 5 bits, lowest first, as the characters "0" to "o": bit 6 says
that another group follows, and bit 5 of the last group is the sign.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.indexing import expand
from trackline.types import Bools, Floats, Ints

MAX_PIXELS = 2**32
_ZERO, _MORE, _SIGN, _BITS = ord("0"), 32, 16, 5


def encode(masks: Iterable[ArrayLike]) -> NDArray[Any]:
    """(N,) RLE strings of (N, height, width) masks. Any value but 0 is foreground."""
    return np.array([text_of(run_lengths(_edges(mask), np.size(mask))) for mask in masks], object)


def decode(text: str | None, size: ArrayLike) -> Bools:
    """The (height, width) mask of an RLE string. `size` is height, width. No text gives an empty mask."""
    height, width = map(int, np.asarray(size))
    runs = Runs.parse([text])
    lengths = run_lengths(np.column_stack([runs.start, runs.stop]).ravel(), height * width)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T


def run_lengths(edges: Ints, pixels: int) -> Ints:
    """The lengths of a mask's runs, from the sorted pixel numbers at which its value changes."""
    return np.diff(edges[edges < pixels], prepend=0, append=pixels)


def text_of(lengths: Ints) -> str:
    """The RLE string of one mask's run lengths."""
    values = lengths.copy()
    values[3:] -= lengths[1:-2]
    bits = np.frexp(np.where(values < 0, ~values, values))[1] + 1  # with the sign
    groups = (bits.astype(np.int64) + _BITS - 1) // _BITS
    number, place = expand(groups)
    codes = (values[number] >> (_BITS * place)) % _MORE + _MORE * (place < groups[number] - 1) + _ZERO
    return str(codes.astype(np.uint8).tobytes().decode())


def without_overlaps(texts: NDArray[Any]) -> NDArray[Any]:
    """The RLE strings of one picture's masks, each less the pixels of those before it. Emptied ones become ""."""
    runs = Runs.parse(texts)
    order = np.argsort(runs.start)
    if (runs.start[order][1:] >= runs.stop[order][:-1]).all():
        return texts
    edges = np.union1d(runs.start, runs.stop)
    owner = np.full(len(edges), len(texts))  # of the pixels from each edge to the next
    first, stop = np.searchsorted(edges, runs.start), np.searchsorted(edges, runs.stop)
    run, step = expand(stop - first)
    np.minimum.at(owner, first[run] + step, expand(np.diff(runs.first))[0][run])
    kept = [edges[np.diff(owner == mask, prepend=False)] for mask in range(len(texts))]
    return np.array([text_of(run_lengths(own, n)) if len(own) else "" for own, n in zip(kept, runs.pixels)], object)


class Runs(NamedTuple):
    """The foreground runs of N masks, one mask after another. A kernel can take it as it is."""

    start: Ints
    """The first pixel of each run."""
    stop: Ints
    """The pixel after each run's last."""
    first: Ints
    """(N + 1,) mask i has the runs from ``first[i]`` up to ``first[i + 1]``."""
    pixels: Ints
    """(N,) height * width as the mask's runs add up; 0 for no text, and -1 for text that is not RLE."""

    @classmethod
    def of(cls, masks: Iterable[ArrayLike]) -> "Runs":
        """The runs of (N, height, width) masks."""
        found = [(_edges(mask), np.size(mask)) for mask in masks]
        start, stop = np.concatenate([np.zeros(0, np.int64), *(edges for edges, _ in found)]).reshape(-1, 2).T.copy()
        first = np.cumsum([0, *(len(edges) // 2 for edges, _ in found)], dtype=np.int64)
        return cls(start, stop, first, np.array([pixels for _, pixels in found], np.int64))

    @classmethod
    def parse(cls, texts: Iterable[str | None]) -> "Runs":
        """The runs of RLE strings. `None`, empty text and text that is not RLE have no runs."""
        data = [text.encode() if isinstance(text, str) else b"" for text in texts]
        ends = np.cumsum([0, *map(len, data)], dtype=np.int64)
        codes = np.frombuffer(b"".join(data), np.uint8) - np.uint8(_ZERO)
        is_last, finals = codes < _MORE, ends[1:][np.diff(ends) > 0] - 1
        damaged = np.append(np.flatnonzero(codes >= 2 * _MORE), finals[~is_last[finals]])
        is_last[finals] = True

        lasts = np.flatnonzero(is_last)
        groups = np.diff(lasts, prepend=-1)
        values = (codes[lasts] ^ _SIGN).astype(np.int64) - _SIGN
        for back in range(1, min(int(groups.max(initial=0)), 7)):  # 7 groups hold any length up to MAX_PIXELS
            longer = np.flatnonzero(groups > back)
            values[longer] = (values[longer] << _BITS) + codes[lasts[longer] - back] % _MORE
        mask, place = expand(np.diff(np.searchsorted(lasts, ends)))
        for chain in (place % 2 == 1, (place % 2 == 0) & (place > 0)):
            values[chain] = _running_sums(values[chain], (place[chain] - 1) // 2)

        stop, pixels = _running_sums(values, place), np.bincount(mask, values, len(data)).astype(np.int64)
        pixels[np.searchsorted(ends, damaged, "right") - 1] = -1
        pixels[mask[(values < 0) | (groups > 7) | (stop > MAX_PIXELS)]] = -1
        kept = (place % 2 == 1) & (values > 0) & (pixels[mask] > 0)
        return cls((stop - values)[kept], stop[kept], np.searchsorted(mask[kept], np.arange(len(data) + 1)), pixels)

    def areas(self) -> Ints:
        """(N,) the foreground pixels of each mask."""
        return np.diff(np.cumsum(np.append(0, self.stop - self.start))[self.first])

    def boxes(self, height: ArrayLike) -> Floats:
        """(N, 4) x1, y1, x2, y2 around each mask, given the picture's height or each one's. NaN for an empty mask."""
        counts = np.diff(self.first)
        heights = np.repeat(np.broadcast_to(height, counts.shape), counts)
        (left, top), (right, bottom) = np.divmod(self.start, heights), np.divmod(self.stop - 1, heights)
        wraps = right > left  # a run that goes on into the next column touches the picture's top and bottom
        box, firsts = np.full((len(counts), 4), np.nan), self.first[:-1][counts > 0]
        top[wraps], bottom[wraps] = 0, heights[wraps] - 1
        box[counts > 0, :2] = np.minimum.reduceat(np.column_stack([left, top]), firsts)
        box[counts > 0, 2:] = np.maximum.reduceat(np.column_stack([right, bottom]), firsts) + 1
        return box

    def intersections(self, rows: Ints, other: "Runs", other_rows: Ints) -> Ints:
        """For each k, the pixels that mask ``rows[k]`` shares with mask ``other_rows[k]`` of `other`."""
        # The other masks are laid end to end on one axis, along which their area so far is a rising function.
        offset = np.repeat(np.arange(len(other.pixels)) * MAX_PIXELS, np.diff(other.first))
        start, stop = np.append(-1, other.start + offset), np.append(-1, other.stop + offset)
        area = np.cumsum(stop - start)

        def area_before(pixel: Ints) -> Ints:
            run = np.searchsorted(start, pixel, "right") - 1
            return np.asarray(area[run] - np.maximum(stop[run] - pixel, 0))

        counts, shared = np.diff(self.first)[rows], np.zeros(len(rows), np.int64)
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(np.cumsum(counts) >> 20)) + 1):
            pair, place = expand(counts[part])
            run, shift = self.first[rows[part]][pair] + place, other_rows[part][pair] * MAX_PIXELS
            inside = area_before(self.stop[run] + shift) - area_before(self.start[run] + shift)
            shared[part] = np.bincount(pair, inside, len(part))
        return shared


def _edges(mask: ArrayLike) -> Ints:
    """The pixel numbers at which a mask's foreground runs start and stop, alternately."""
    picture = np.asarray(mask)
    columns = np.flatnonzero(picture.any(axis=0))
    if not len(columns):
        return np.zeros(0, np.int64)
    pixels = (picture[:, columns[0] : columns[-1] + 1] != 0).ravel("F")
    return np.asarray(np.flatnonzero(np.diff(pixels, prepend=False, append=False)) + columns[0] * len(picture))


def _running_sums(values: Ints, place: Ints) -> Ints:
    """Cumulative sums that start again wherever `place`, each value's position in its group, is 0."""
    total = np.cumsum(values)
    return np.asarray(total - (total - values)[np.arange(len(values)) - place])
