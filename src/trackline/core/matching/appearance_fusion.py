"""Adds what appearance says of each pair to a matcher whose cost is minus a log-odds.

How much it says is learned from the running video. The log of the cosine distance from a detection to a track's look
is modelled as normal, with one mean for the track that took the detection and another for tracks that were elsewhere
at the time. For look-alikes or meaningless embeddings the two means agree, and appearance changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.embeddings import blend, clear, dot, ema_update, inverse_norms
from trackline.core.geometry import box_at, iou
from trackline.core.interfaces import Matcher
from trackline.core.scene import DELETED, Scene, box_of
from trackline.types import Box, Float32s, Floats, Record, Records, layout

_MOMENTS = layout(f8="count mean variance")
_VERDICT = layout(f8="middle slope")
_HELD = layout(f8="weight older_weight older_age best_odds")
"""How many clear looks stand behind a track's two vectors, and the seconds since the older was set aside.
best_odds: the most that looks say for any of its offers in this frame."""
_OVERLAPS = layout(f8="best second best_odds")
"""A detection's two largest IoUs with tracks, and the most that looks say for any of its offers."""

_RECENT, _OLDER = range(2)
_CLEAR, _CROWDED = range(2)
_SAME, _OTHER = range(2)
_OLDER_SPAN = (0.7, 2.5)
"""Seconds. The older vector shows how looks drift while a track is unseen; it is compared at these ages."""
_WINDOW = 1000.0
"""Samples that the moments follow."""
_BORROWED = 8.0
"""Samples' worth that each situation takes from the commonest, a recent look against a clear detection."""
_MEMORY, _HALF_STALE = 1.5, 0.5
"""Seconds: the time constant of a track's look, and the time unseen at which the older vector's drift counts half."""
_CROWDED_IOU, _CROWDED_WORTH = 0.15, 0.2
_STANDARD_ERRORS = 4.0
"""A smaller difference between the two means may be chance, and is not trusted at all."""
_CAUTION = 0.5
"""A look partly repeats what place and shape have said, above all among look-alikes, so it counts only this much."""
_EXCEPTIONS = 0.02
"""How often an object looks unlike itself, or like another. It bounds the log odds to about 4 either way."""


class Looking(NamedTuple):
    """A `Matcher` that wraps another."""

    inner: Matcher
    memory_moments: Records
    """(recent or older, clear or crowded, same or other) moments of the log distance."""
    verdicts: Records
    """(recent or older, clear or crowded) the log-likelihood ratio as a line in the log distance."""
    per_track_looks: Float32s
    """(tracks, recent or older, width) unit vectors."""
    per_track_held: Records
    per_detection_scale: Floats
    per_detection_overlaps: Records

    def reach(self, track: Record) -> Box:
        return self.inner.reach(track)

    def offer(self, scene: Scene) -> int:
        count = self.inner.offer(scene)
        inverse_norms(scene, self.per_detection_scale)
        _note_overlaps(scene, self.per_detection_overlaps)
        _draw_lines(self.memory_moments, self.verdicts)
        for index in range(scene.state[0].tracks):
            self.per_track_held[scene.tracks[index].slot].best_odds = -math.inf
        for k in range(count):
            offer = scene.offers[k]
            track = scene.tracks[offer.row]
            held, noted, odds = self.per_track_held[track.slot], self.per_detection_overlaps[offer.column], 0.0
            if held.weight > 0.0 and self.per_detection_scale[offer.column] > 0.0:
                distance = _log_distance(self, scene, track, _RECENT, offer.column)
                crowded = _crowded(self, offer.column)
                recent, older = self.verdicts[_RECENT, crowded], self.verdicts[_OLDER, crowded]
                stale = track.unseen / (track.unseen + _HALF_STALE) * (track.misses > 0)
                odds = (1.0 - stale) * recent.slope * (recent.middle - distance)
                odds += stale * older.slope * (older.middle - distance)
                odds = held.weight / (held.weight + 1.0) * _tempered(_CAUTION * odds)
            offer.cost -= odds
            held.best_odds, noted.best_odds = max(held.best_odds, odds), max(noted.best_odds, odds)
        # Where neither side looks like any of its candidates, an object has more likely turned than been replaced,
        # unless it has been unseen for some seconds.
        for k in range(count):
            offer = scene.offers[k]
            track = scene.tracks[offer.row]
            best = max(self.per_track_held[track.slot].best_odds, self.per_detection_overlaps[offer.column].best_odds)
            offer.cost += min(best, 0.0) / (1.0 + track.unseen)
        return count

    def review(self, scene: Scene) -> None:
        self.inner.review(scene)
        state = scene.state[0]
        for k in range(state.offers):
            _learn(self, scene, scene.offers[k].row, scene.offers[k].column)
        for index in range(state.tracks if state.tracks > 1 else 0):  # and one far-off track each, in turn
            other = (index + 1 + state.frames % (state.tracks - 1)) % state.tracks
            _learn(self, scene, other, scene.tracks[index].match)
        for index in range(state.tracks):
            track = scene.tracks[index]
            looks, held = self.per_track_looks[track.slot], self.per_track_held[track.slot]
            if track.age == 0:
                clear(looks[_RECENT])
                held.weight = held.older_weight = held.older_age = 0.0
            held.older_age += state.seconds
            if track.match >= 0 and self.per_detection_scale[track.match] > 0.0:
                worth = _CROWDED_WORTH if _crowded(self, track.match) else 1.0
                held.weight += worth
                share = worth * max(1.0 / held.weight, min(state.seconds / _MEMORY, 0.3))
                look = scene.embeddings[scene.detections[track.match].row]
                ema_update(looks[_RECENT], look, self.per_detection_scale[track.match], share)
            if held.older_age > _OLDER_SPAN[1] or held.older_weight < 3.0:
                blend(looks[_OLDER], 0.0, looks[_RECENT], 1.0)
                held.older_weight, held.older_age = held.weight, 0.0


def looking(inner: Matcher, width: int) -> Looking:
    """`inner`, with embeddings of `width` values."""
    return Looking(
        inner,
        np.zeros((2, 2, 2), _MOMENTS),
        np.zeros((2, 2), _VERDICT),
        np.zeros((0, 2, width), np.float32),
        np.zeros(0, _HELD),
        np.zeros(0),
        np.zeros(0, _OVERLAPS),
    )


@routine
def _log_distance(part: Looking, scene: Scene, track: Record, age: int, column: int) -> float:
    cosine = dot(part.per_track_looks[track.slot, age], scene.embeddings[scene.detections[column].row])
    return math.log(max(1.0 - part.per_detection_scale[column] * cosine, 0.0) + 1e-4)


@routine
def _crowded(part: Looking, column: int) -> int:
    """Whether a detection lies on two tracks, and so may show some of each."""
    return int(part.per_detection_overlaps[column].second > _CROWDED_IOU)


@routine
def _note_overlaps(scene: Scene, overlaps: Records) -> None:
    for column in range(scene.state[0].detections):
        overlaps[column].best = overlaps[column].second = 0.0
        overlaps[column].best_odds = -math.inf
    for k in range(scene.state[0].pairs):
        track, noted = scene.tracks[scene.pairs[k].row], overlaps[scene.pairs[k].column]
        overlap = iou(box_of(track), box_at(scene.boxes, scene.pairs[k].column)) * (track.id > 0) * (track.unseen < 1.0)
        noted.second, noted.best = max(noted.second, min(noted.best, overlap)), max(noted.best, overlap)


@routine
def _learn(part: Looking, scene: Scene, index: int, column: int) -> None:
    """Count a detection against a track that is known to be it, or to be elsewhere."""
    track, held = scene.tracks[index], part.per_track_held[scene.tracks[index].slot]
    if column < 0 or track.match < 0 or not track.id or held.weight < 2.0 or part.per_detection_scale[column] == 0.0:
        return
    owner = scene.detections[column].track
    if owner < 0 or not scene.tracks[owner].id or scene.tracks[owner].status == DELETED:
        return
    for age in range(2 if held.older_age > _OLDER_SPAN[0] else 1):
        moments = part.memory_moments[age, _crowded(part, column), _SAME if owner == index else _OTHER]
        moments.count = min(moments.count + 1.0, _WINDOW)
        error = _log_distance(part, scene, track, age, column) - moments.mean
        moments.mean += error / moments.count
        moments.variance += (error * error * (1.0 - 1.0 / moments.count) - moments.variance) / moments.count


@routine
def _draw_lines(memory: Records, verdicts: Records) -> None:
    usual = memory[_RECENT, _CLEAR]
    for age in range(2):
        for crowded in range(2):
            same, same_variance, same_count = _pooled(memory[age, crowded, _SAME], usual[_SAME])
            other, other_variance, other_count = _pooled(memory[age, crowded, _OTHER], usual[_OTHER])
            variance = 0.5 * (same_variance + other_variance) + 0.01 * (other - same) ** 2 + 1e-6
            verdict = verdicts[age, crowded]
            verdict.middle, verdict.slope = 0.5 * (same + other), 0.0
            if min(usual[_SAME].count, usual[_OTHER].count) >= _BORROWED:
                by_chance = _STANDARD_ERRORS * math.sqrt(variance * (1.0 / same_count + 1.0 / other_count))
                verdict.slope = (other - same) / variance * max(1.0 - (by_chance / max(other - same, 1e-9)) ** 2, 0.0)


@routine
def _pooled(own: Record, usual: Record) -> tuple[float, float, float]:
    """The mean and variance of a situation with what it borrows, and about how many samples they rest on."""
    share = own.count / (own.count + _BORROWED)
    mean, variance = usual.mean + share * (own.mean - usual.mean), own.variance * share + usual.variance * (1.0 - share)
    return mean, variance, 1.0 / (share / (own.count + _BORROWED) + (1.0 - share) / max(usual.count, 1.0))


@routine
def _tempered(odds: float) -> float:
    ratio = math.exp(min(max(odds, -30.0), 30.0))
    return math.log((ratio + _EXCEPTIONS) / (1.0 + _EXCEPTIONS * ratio))
