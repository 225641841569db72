"""ReID for the default tracker: adds the evidence of embeddings to the log-odds of each pair and each link.

How much they say is learned from the running video. The logarithm of the cosine distance between a detection and a
track is modelled as normal, with one mean for the track that took the detection and another for tracks that were
elsewhere at the time. For look-alikes or meaningless embeddings the two means agree, and nothing changes.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import inline_routine, routine
from trackline.core.embeddings import blend, clear, dot, ema_update, inverse_norms
from trackline.core.geometry import box_at, iou
from trackline.core.matching.learned.matcher import Learned, judge_boxes, link_tracks, observe_and_propose
from trackline.core.scene import DELETED, Scene, box_of
from trackline.types import Box, Float32s, Floats, Record, Records, layout

GALLERY_SIZE = 256
"""With `reentry`, the lost objects that are remembered. A new one replaces the oldest."""

_MOMENTS = layout(f8="count mean variance")
_RATIO = layout(f8="middle slope")
_TRACK = layout(f8="weight older_weight older_age coherence best_odds")
"""weight, older_weight: the clear detections behind a track's two vectors. older_age: seconds since the older was set
aside. coherence: the usual cosine of its detections with the recent one. best_odds: the highest log-likelihood ratio
among its offers in this frame."""
_DETECTION = layout(f8="best second best_odds")
"""A detection's two largest IoUs with tracks, and the highest log-likelihood ratio among its offers."""
_ENTRY = layout(i8="id serial class_id frame")
"""A lost object in the gallery, and the frame in which it was last seen. An id of 0 marks a free place."""

_RECENT, _OLDER = range(2)
_CLEAR, _CROWDED = range(2)
_SAME, _OTHER = range(2)
_OLDER_SPAN = (0.7, 2.5)  # seconds; the older vector shows how embeddings drift, and is compared at these ages
_WINDOW = 1000.0  # samples that the moments follow
_BORROWED = 8.0  # samples' worth that each situation takes from the commonest, a recent vector and a clear detection
_HALF_STALE = 0.5  # the seconds unseen at which the older vector's drift counts half
_MEMORY = 1.0  # seconds: the time constant of a track's recent vector
_CROWDED_IOU, _CROWDED_WORTH = 0.15, 0.2  # a detection that overlaps a second track so much counts so little
_EXTRA_WAIT = 6.0  # seconds more for a lost track, if embeddings can tell who comes back
_EXTRA_SLACK = 0.7  # and more rivals are scored then, since embeddings can overrule the boxes
_REENTRY_ODDS = 3.0  # the log-likelihood ratio that a gallery entry needs
_STANDARD_ERRORS = 4.0  # a smaller difference between the two means may be chance, and is not trusted at all
_EXCEPTIONS = 0.003  # how often an object looks unlike itself, or like another; it bounds the evidence to about 6
_INFORMATIVE = 2.0  # the separation of the two means, in squared deviations, from which embeddings count as telling
_CAUTION = 0.3  # below that they mostly repeat what place and pose have said, and count only so much
_YOUNG, _LEAST_WEIGHT = 3.0, 2.5  # a track may take an id from the gallery up to this age, with so many detections
_UNCALIBRATED_DISTANCE = 0.15  # before two objects were seen together, the cosine distance that counts as the same


class AppearanceFusion(NamedTuple):
    """A `Matcher` that wraps the learned one."""

    inner: Learned
    memory_moments: Records
    """(recent or older, clear or crowded, same or other) moments of the log distance."""
    ratios: Records
    """(recent or older, clear or crowded) the log-likelihood ratio, as slope · (middle - log distance)."""
    per_track_embeddings: Float32s
    """(tracks, recent or older, width) unit vectors."""
    per_track_appearance: Records
    per_detection_scale: Floats
    per_detection_overlaps: Records
    memory_gallery: Records
    memory_gallery_embeddings: Float32s
    """Both are empty without `reentry`."""

    def reach(self, track: Record) -> Box:
        return self.inner.reach(track)

    def offer(self, scene: Scene) -> int:
        _fit_ratios(self.memory_moments, self.ratios)
        self.inner.policy[0].extra_slack = _EXTRA_SLACK * _is_informative(self)
        count = self.inner.offer(scene)
        inverse_norms(scene, self.per_detection_scale)
        _note_overlaps(scene, self.per_detection_overlaps)
        for index in range(scene.state[0].tracks):
            self.per_track_appearance[scene.tracks[index].slot].best_odds = -math.inf
        trust = 1.0 if _is_informative(self) else _CAUTION
        for offer in scene.offers[:count]:
            track = scene.tracks[offer.row]
            own, other, odds = self.per_track_appearance[track.slot], self.per_detection_overlaps[offer.column], 0.0
            if own.weight > 0.0 and self.per_detection_scale[offer.column] > 0.0:
                distance, crowded = (
                    _log_distance(self, scene, track, _RECENT, offer.column),
                    _crowded(self, offer.column),
                )
                recent, older = self.ratios[_RECENT, crowded], self.ratios[_OLDER, crowded]
                stale = track.unseen / (track.unseen + _HALF_STALE) * (track.misses > 0)
                odds = (1.0 - stale) * recent.slope * (recent.middle - distance)
                odds += stale * older.slope * (older.middle - distance)
                odds = own.weight / (own.weight + 1.0) * _tempered(trust * odds)
            offer.cost -= odds
            own.best_odds, other.best_odds = max(own.best_odds, odds), max(other.best_odds, odds)
        # If no candidate of either side looks right, the object may have turned. Cancel the penalty unless it was lost.
        for offer in scene.offers[:count]:
            track = scene.tracks[offer.row]
            best = max(
                self.per_track_appearance[track.slot].best_odds, self.per_detection_overlaps[offer.column].best_odds
            )
            offer.cost += min(best, 0.0) / (1.0 + track.misses) ** 2
        return count

    def review(self, scene: Scene) -> None:
        state = scene.state[0]
        count = observe_and_propose(self.inner, scene, _EXTRA_WAIT * _is_informative(self))
        for offer in scene.offers[: state.offers]:
            _count_pair(self, scene, offer.row, offer.column)
        for index in range(state.tracks if state.tracks > 1 else 0):  # and one far-off track each, in turn
            other = (index + 1 + state.frames % (state.tracks - 1)) % state.tracks
            _count_pair(self, scene, other, scene.tracks[index].match)
        for index in range(state.tracks):
            _update_embeddings(self, scene, scene.tracks[index])

        links = self.inner.frame.per_pair_found[:count]
        for link in links:
            young, lost = scene.tracks[link.row].slot, scene.tracks[link.column].slot
            weight = self.per_track_appearance[lost].weight
            cosine = dot(self.per_track_embeddings[young, _RECENT], self.per_track_embeddings[lost, _RECENT])
            link.gain += _tempered(_mean_odds(self, self.per_track_appearance[young], cosine) * weight / (weight + 1.0))
        link_tracks(self.inner, scene, count)
        for link in links:
            if link.chosen:
                young, lost = scene.tracks[link.row].slot, scene.tracks[link.column].slot
                share = self.per_track_appearance[lost].weight > 0.0
                ema_update(
                    self.per_track_embeddings[young, _RECENT],
                    self.per_track_embeddings[lost, _RECENT],
                    1.0,
                    0.6 * share,
                )
                self.per_track_appearance[young].weight += self.per_track_appearance[lost].weight
        if len(self.memory_gallery):
            for index in range(state.tracks):
                _use_gallery(self, scene, scene.tracks[index])
        judge_boxes(self.inner, scene)


def with_appearance(inner: Learned, width: int, *, reentry: bool) -> AppearanceFusion:
    """`inner`, with embeddings of `width` values."""
    return AppearanceFusion(
        inner,
        np.zeros((2, 2, 2), _MOMENTS),
        np.zeros((2, 2), _RATIO),
        np.zeros((0, 2, width), np.float32),
        np.zeros(0, _TRACK),
        np.zeros(0),
        np.zeros(0, _DETECTION),
        np.zeros(GALLERY_SIZE * reentry, _ENTRY),
        np.zeros((GALLERY_SIZE * reentry, width), np.float32),
    )


@inline_routine
def _update_embeddings(part: AppearanceFusion, scene: Scene, track: Record) -> None:
    """Add the track's detection to its running mean, and now and then set a copy of that aside."""
    vectors, own = part.per_track_embeddings[track.slot], part.per_track_appearance[track.slot]
    seconds = scene.state[0].seconds
    if track.age == 0:
        clear(vectors[_RECENT])
        own.weight = own.older_weight = own.older_age = 0.0
    own.older_age += seconds
    if track.match >= 0 and part.per_detection_scale[track.match] > 0.0:
        worth = _CROWDED_WORTH if _crowded(part, track.match) else 1.0
        if own.weight > 3.0:  # a detection that looks like someone else may well be
            ratio = part.ratios[_OLDER, _CROWDED]
            odds = ratio.slope * (ratio.middle - _log_distance(part, scene, track, _RECENT, track.match))
            worth *= max(math.exp(min(odds, 0.0)), 0.1)
        own.weight += worth
        share, scale = (
            worth * max(1.0 / own.weight, min(seconds / _MEMORY, 0.3)),
            part.per_detection_scale[track.match],
        )
        embedding = scene.embeddings[scene.detections[track.match].row]
        ema_update(vectors[_RECENT], embedding, scale, share)
        own.coherence += share * (scale * dot(vectors[_RECENT], embedding) - own.coherence)
    if own.older_age > _OLDER_SPAN[1] or own.older_weight < 3.0:
        blend(vectors[_OLDER], 0.0, vectors[_RECENT], 1.0)
        own.older_weight, own.older_age = own.weight, 0.0


@inline_routine
def _use_gallery(part: AppearanceFusion, scene: Scene, track: Record) -> None:
    """Enter a track that was just lost in the gallery; or give a young track the id of the entry that it matches."""
    gallery, vectors, state = part.memory_gallery, part.memory_gallery_embeddings, scene.state[0]
    own, vector = part.per_track_appearance[track.slot], part.per_track_embeddings[track.slot, _RECENT]
    if track.status == DELETED or own.weight < _LEAST_WEIGHT:
        return
    if (track.match < 0) & (track.misses == 0) & (track.id > 0):
        place = 0
        for k in range(len(gallery)):
            if gallery[place].id != track.id and (gallery[k].id == track.id or gallery[k].frame < gallery[place].frame):
                place = k
        entry = gallery[place]
        entry.id, entry.serial, entry.class_id, entry.frame = track.id, track.serial, track.class_id, state.frames - 1
        blend(vectors[place], 0.0, vector, 1.0)
    elif track.match >= 0 and track.age < _YOUNG * scene.rules[0].fps and _is_due(track.hits):
        best, runner_up, place = -math.inf, -math.inf, 0
        for k in range(len(gallery)):
            entry = gallery[k]
            same_class = (entry.class_id == track.class_id) | (not scene.rules[0].separate_classes)
            if (entry.id > 0) & (entry.id != track.id) & (entry.frame < state.frames - track.age) & same_class:
                cosine = dot(vector, vectors[k])
                place = k if cosine > best else place
                best, runner_up = max(best, cosine), max(runner_up, min(best, cosine))
        if _reentry_odds(part, own, best) > max(_reentry_odds(part, own, runner_up) + 1.0, 0.0):
            _return_id(scene, track, gallery[place])


@inline_routine
def _is_due(hits: int) -> bool:
    """Whether to search the gallery: ever less often as the mean embedding settles, after 3, 4, 6, 8, 12... hits."""
    return hits < 4 * (hits & -hits)


@inline_routine
def _reentry_odds(part: AppearanceFusion, own: Record, cosine: float) -> float:
    """The log-odds that a track is the gallery entry at this cosine from it. A cosine of -inf stands for no entry."""
    if part.memory_moments[_RECENT, _CLEAR, _OTHER].count < _BORROWED or cosine == -math.inf:
        return 20.0 * (cosine - 1.0 + _UNCALIBRATED_DISTANCE)
    return _mean_odds(part, own, cosine) - _REENTRY_ODDS


@inline_routine
def _return_id(scene: Scene, track: Record, entry: Record) -> None:
    """Give a track the identity of a gallery entry, unless that has been seen meanwhile. The entry is used up."""
    identity, entry.id, entry.frame = entry.id, 0, 0
    for other in scene.tracks[: scene.state[0].tracks]:
        if (other.id == identity) & (other.status != DELETED):
            if other.match >= 0 or other.misses < track.age:
                return
            other.status = DELETED
    track.id, track.serial = identity, entry.serial


@inline_routine
def _mean_odds(part: AppearanceFusion, own: Record, cosine: float) -> float:
    """The log-likelihood ratio that a track's detections so far show the object at this cosine from their mean."""
    ratio = part.ratios[_OLDER, _CLEAR]
    odds = ratio.slope * (ratio.middle - math.log(max(1.0 - own.coherence * cosine, 0.0) + 1e-4))
    return float(odds * own.weight / (own.weight + 1.0))


@inline_routine
def _is_informative(part: AppearanceFusion) -> bool:
    """Whether embeddings still tell objects apart after a second or two."""
    moments = part.memory_moments[_OLDER, _CLEAR]
    moments = moments if moments[_OTHER].count >= _BORROWED else part.memory_moments[_RECENT, _CLEAR]
    return bool(part.ratios[_OLDER, _CLEAR].slope * (moments[_OTHER].mean - moments[_SAME].mean) > _INFORMATIVE)


@inline_routine
def _log_distance(part: AppearanceFusion, scene: Scene, track: Record, age: int, column: int) -> float:
    cosine = dot(part.per_track_embeddings[track.slot, age], scene.embeddings[scene.detections[column].row])
    return math.log(max(1.0 - part.per_detection_scale[column] * cosine, 0.0) + 1e-4)


@inline_routine
def _crowded(part: AppearanceFusion, column: int) -> int:
    """Whether a detection lies on two tracks, and so may show some of each."""
    return int(part.per_detection_overlaps[column].second > _CROWDED_IOU)


@inline_routine
def _note_overlaps(scene: Scene, overlaps: Records) -> None:
    for column in range(scene.state[0].detections):
        overlaps[column].best = overlaps[column].second = 0.0
        overlaps[column].best_odds = -math.inf
    for k in range(scene.state[0].pairs):
        track, noted = scene.tracks[scene.pairs[k].row], overlaps[scene.pairs[k].column]
        overlap = iou(box_of(track), box_at(scene.boxes, scene.pairs[k].column)) * (track.id > 0) * (track.unseen < 1.0)
        noted.second, noted.best = max(noted.second, min(noted.best, overlap)), max(noted.best, overlap)


@inline_routine
def _count_pair(part: AppearanceFusion, scene: Scene, index: int, column: int) -> None:
    """Add the distance between a track and a detection to the same-object or the other-object statistics."""
    track, own = scene.tracks[index], part.per_track_appearance[scene.tracks[index].slot]
    if column < 0 or track.match < 0 or not track.id or own.weight < 2.0 or part.per_detection_scale[column] == 0.0:
        return
    owner = scene.detections[column].track
    if owner < 0 or not scene.tracks[owner].id or scene.tracks[owner].status == DELETED:
        return
    for age in range(2 if own.older_age > _OLDER_SPAN[0] else 1):
        moments = part.memory_moments[age, _crowded(part, column), _SAME if owner == index else _OTHER]
        moments.count = min(moments.count + 1.0, _WINDOW)
        error = _log_distance(part, scene, track, age, column) - moments.mean
        moments.mean += error / moments.count
        moments.variance += (error * error * (1.0 - 1.0 / moments.count) - moments.variance) / moments.count


@routine
def _fit_ratios(memory: Records, ratios: Records) -> None:
    """For two normals of equal variance, the log-likelihood ratio is a line. It is flat if they differ by chance."""
    usual = memory[_RECENT, _CLEAR]
    for age in range(2):
        for crowded in range(2):
            same, same_variance, same_count = _pooled(memory[age, crowded, _SAME], usual[_SAME])
            other, other_variance, other_count = _pooled(memory[age, crowded, _OTHER], usual[_OTHER])
            variance = 0.5 * (same_variance + other_variance) + 0.01 * (other - same) ** 2 + 1e-6
            ratio = ratios[age, crowded]
            ratio.middle, ratio.slope = 0.5 * (same + other), 0.0
            if min(usual[_SAME].count, usual[_OTHER].count) >= _BORROWED:
                by_chance = _STANDARD_ERRORS * math.sqrt(variance * (1.0 / same_count + 1.0 / other_count))
                ratio.slope = (other - same) / variance * max(1.0 - (by_chance / max(other - same, 1e-9)) ** 2, 0.0)


@routine
def _pooled(own: Record, usual: Record) -> tuple[float, float, float]:
    """The mean and variance of a situation with what it borrows, and about how many samples they rest on."""
    share = own.count / (own.count + _BORROWED)
    mean, variance = usual.mean + share * (own.mean - usual.mean), own.variance * share + usual.variance * (1.0 - share)
    return mean, variance, 1.0 / (share / (own.count + _BORROWED) + (1.0 - share) / max(usual.count, 1.0))


@routine
def _tempered(odds: float) -> float:
    """A log-likelihood ratio that allows for `_EXCEPTIONS`."""
    ratio = math.exp(min(max(odds, -30.0), 30.0))
    return math.log((ratio + _EXCEPTIONS) / (1.0 + _EXCEPTIONS * ratio))
