"""The default tracker's matcher: the association cost, online linking, and the decision to report."""

import math
from typing import NamedTuple

from trackline.core.compiler.jit import inline_routine, stage
from trackline.core.geometry import box_at, cxcywh_to_xyxy, enclosing_box, xyxy_to_cxcywh
from trackline.core.matching.learned.context import ESTABLISHED, Frame, begin_frame, note_overlaps, shortlist
from trackline.core.matching.learned.features import describe_box, describe_pair
from trackline.core.matching.learned.history import (
    BOX_OUTPUTS,
    WORTH,
    apply_outputs,
    forecast,
    is_rebound,
    list_options,
)
from trackline.core.matching.learned.observe import found_again, is_sampled, note_log_odds, observe
from trackline.core.matching.learned.relink import choose_links, join, propose_links
from trackline.core.matching.learned.scene_model import (
    SceneModel,
    class_change,
    is_unscored,
    score_group,
    summarise,
    survival_rate,
    trust_in,
)
from trackline.core.matching.learned.scorer import CHUNK, Scorer, enqueue, evaluate
from trackline.core.scene import DELETED, Scene, box_of, last_box, set_box
from trackline.types import Box, Float32s, Floats, Record, Records, layout

POLICY = layout(
    f8="slack extra_slack ratio plain_distance stale_cost miss_cost class_cost unscored_odds link_margin"
    " steady_seconds doubt_seconds",
    flags="fixed_wait fixed_confirmation",
)
"""The constants that stand beside the networks. Costs are in log-odds.

slack, ratio: with a firm candidate at distance d, one beyond slack + ratio · d is not scored.
extra_slack: added to that while embeddings are telling.
plain_distance: an established track and a detection this near, with no rivals, match without the network.
stale_cost: per second that a track is unseen, up to one; a stolen id costs more than a late return.
miss_cost: for a lost track that wants a detection which a followed track could have.
class_cost: the most for a change of class that has not been seen in this scene.
unscored_odds: added to every pair when a spare detection is unlikely to be a false one.
link_margin: the least expected gain for which a young track takes a lost one's id.
steady_seconds: an object that is detected steadily for so long is reported, whatever the box network says.
doubt_seconds: added to that where the detector gives many false alarms.
fixed_wait, fixed_confirmation: the user has set `retention`, or `confirm_frames`.
"""

_DEVIATIONS, _INSET = 2.5, 0.25  # a candidate must reach this share into the predicted box, less so many deviations
_SAME_PLACE = 0.1  # the distance within which a free track always takes a free detection
_CLASS_VETO = 3.0  # unless a change of class costs this much
_SURE = 6.0  # the log-odds of a pair too plain to need the network
_TWIN_IOU, _LEAST_BELIEF = 0.85, 0.03  # a newborn track that overlaps more, or is believed less, is dropped
_SPARING_SECONDS = 0.3
_SURE_BELIEF, _SURE_MATCH = 0.9, 2.0  # a probability; log-odds
_PLAIN_PERIOD, _CONTESTED_PERIOD = 16, 4  # frames for which such a track reuses the box network's answer
_MANY_FLASHES = 0.02  # a share of the detections
_FAINT, _FAINT_DISCOUNT = 0.85, 0.3  # with so many, a new track below this share of its kind's score is believed less
_RELIABLE_BIRTHS = 0.65  # where this share of new tracks proves real, one may be reported in its first frame


class Learned(NamedTuple):
    """A `Matcher` whose cost is minus the log-odds of a pair."""

    policy: Records
    pair_scorer: Scorer
    box_scorer: Scorer
    link_scorer: Scorer
    model: SceneModel
    frame: Frame
    per_track: Records
    """`HISTORY` records."""
    per_track_trail: Floats
    """(tracks, `TRAIL_ROWS`, 4)."""
    per_track_outputs: Float32s
    """(tracks, `BOX_OUTPUTS`) what the box network last said of each track."""

    def reach(self, track: Record) -> Box:
        history, leap = self.per_track[track.slot], self.model.memory[0].leap
        if track.misses or track.hits == 1:
            x, y, width, height = xyxy_to_cxcywh(forecast(track, history, track.unseen))
            across = down = min(max(leap * min(width, height), 0.7 * self.model.memory[0].height), 10.0 * width)
            if track.hits > 1:
                across = (min(1.5 * (track.unseen + 0.1) * history.sigma_x, 2.0) - _INSET) * width
                down = max(min(1.5 * (track.unseen + 0.1) * history.sigma_y, 2.0) - _INSET, 0.0) * height
            return enclosing_box(cxcywh_to_xyxy(x, y, width + 2.0 * across, height + 2.0 * down), last_box(track))
        x, y, width, height = xyxy_to_cxcywh(box_of(track))
        stride = track.unseen * max(abs(track.vx) + abs(track.vy), history.speed_x + history.speed_y)
        across = min(_DEVIATIONS * math.sqrt(track.var_x) + 0.3 * stride, leap * width) - _INSET * width
        down = min(_DEVIATIONS * math.sqrt(track.var_y) + 0.3 * stride, leap * height) - _INSET * height
        ahead = cxcywh_to_xyxy(x, y, width + 2.0 * across, height + 2.0 * down)
        x, y, width, height = xyxy_to_cxcywh(last_box(track))  # a rebound may take it a stride in any direction
        return enclosing_box(
            ahead, cxcywh_to_xyxy(x, y, max(0.5 * width, 2.0 * stride), max(0.5 * height, 2.0 * stride))
        )

    def offer(self, scene: Scene) -> int:
        state, stats, policy = scene.state[0], self.model.memory[0], self.policy[0]
        frame, scorer = self.frame, self.pair_scorer
        begin_frame(scene, frame, stats)
        summarise(self.model.summary, stats, state)
        count = shortlist(
            scene, frame, self.per_track, policy, -_SURE, policy.unscored_odds if is_unscored(stats) else 0.0
        )
        pending = 0
        for k in range(count):
            row, column = scene.offers[k].row, scene.offers[k].column
            track = scene.tracks[row]
            plain = (frame.per_object_rivals[row].offers == 1) & (frame.per_detection_rivals[column].offers == 1)
            plain &= (frame.per_pair_distance[k] < policy.plain_distance) & (track.hits >= ESTABLISHED)
            plain &= (track.misses == 0) & (track.class_id == scene.detections[column].class_id)
            frame.per_detection_context[column].plain = plain
            if not plain:
                place = enqueue(scorer, pending, k, track.serial, scene.detections[column].row)
                describe_pair(
                    scorer.inputs[place], scene, frame, self.model, self.per_track, self.per_track_trail[track.slot], k
                )
                pending += 1
            if pending == CHUNK or k == count - 1:
                _set_costs(self, scene, pending)
                pending = 0
        return count

    def review(self, scene: Scene) -> None:
        link_tracks(self, scene, observe_and_propose(self, scene, 0.0))
        judge_boxes(self, scene)


@inline_routine
def _set_costs(matcher: Learned, scene: Scene, pending: int) -> None:
    """Run the pair network on the pending offers."""
    scorer, policy, frame = matcher.pair_scorer, matcher.policy[0], matcher.frame
    start = evaluate(scorer, pending, matcher.model.summary)
    for row in range(pending):
        k = scorer.origins[start + row, 0]
        offer, track = scene.offers[k], scene.tracks[scene.offers[k].row]
        changed = policy.class_cost * class_change(matcher.model, track, scene.detections[offer.column].class_id)
        contested = (track.misses > 0) & (frame.per_detection_rivals[offer.column].limit < math.inf)
        stale = policy.stale_cost * min(track.unseen, 1.0) + policy.miss_cost * contested
        offer.cost = stale + changed - scorer.work[0, row, 0]
        expected = (frame.per_pair_distance[k] < _SAME_PLACE) & (changed < _CLASS_VETO)
        if expected or is_rebound(track, matcher.per_track[track.slot], box_at(scene.boxes, offer.column)):
            offer.cost = min(offer.cost, -0.1)


@stage
def observe_and_propose(matcher: Learned, scene: Scene, extra_wait: float) -> int:
    """Update the histories and the scene model, then score the possible links. Returns their number.

    Lost tracks wait `extra_wait` seconds longer than usual.
    """
    state, frame, model, trails = scene.state[0], matcher.frame, matcher.model, matcher.per_track_trail
    note_log_odds(scene, frame)
    note_overlaps(scene, frame)
    observe(scene, frame, model, matcher.per_track, trails, math.inf if matcher.policy[0].fixed_wait else extra_wait)
    model.memory[0].leap = min(max(12.0 / math.sqrt(state.detections + 1.0), 3.0), 4.5) + 2.0 * model.memory[0].step
    if scene.rules[0].pause:  # a link would get round the user's own cost
        return 0
    return propose_links(
        scene, frame, model, matcher.per_track, trails, matcher.link_scorer, _reports_newborns(matcher)
    )


@stage
def link_tracks(matcher: Learned, scene: Scene, count: int) -> None:
    """Carry out the likely ones among the proposed links."""
    for link in matcher.frame.per_pair_found[:count]:
        lost, label = scene.tracks[link.column], scene.detections[scene.tracks[link.row].match].class_id
        link.gain -= matcher.policy[0].class_cost * class_change(matcher.model, lost, label)
    choose_links(scene, matcher.frame, count, matcher.policy[0].link_margin)
    histories, trails = matcher.per_track, matcher.per_track_trail
    for link in matcher.frame.per_pair_found[:count]:
        if link.chosen:
            young, lost = scene.tracks[link.row], scene.tracks[link.column]
            join(young, histories[young.slot], trails[young.slot], lost, histories[lost.slot], trails[lost.slot])
            found_again(matcher.model, histories[young.slot])


@stage
def judge_boxes(matcher: Learned, scene: Scene) -> None:
    """Set each matched track's belief, corrected box and forecast, from the box network.

    A track that is surely matched and firmly believed asks the network only now and then, and reuses its answer.
    """
    state, scorer, frame, pending = scene.state[0], matcher.box_scorer, matcher.frame, 0
    for index in range(state.tracks):
        track = scene.tracks[index]
        if track.match >= 0:
            history, box = matcher.per_track[track.slot], box_at(scene.boxes, track.match)
            place = enqueue(scorer, pending, index, track.serial, scene.detections[track.match].row)
            list_options(scorer.options[place], track, history, box)
            context = frame.per_detection_context[track.match]
            known = (context.logit > _SURE_MATCH) & (history.belief > _SURE_BELIEF) & (track.misses == 0)
            known &= (matcher.per_track_outputs[track.slot, WORTH] > 0.0) & (history.hits > 2 * ESTABLISHED)
            if known and not is_sampled(state, track, _PLAIN_PERIOD if context.plain else _CONTESTED_PERIOD):
                set_box(
                    track, apply_outputs(matcher.per_track_outputs[track.slot], scorer.options[place], history, box)
                )
            else:
                describe_box(
                    scorer.inputs[place],
                    scene,
                    frame,
                    matcher.model,
                    history,
                    matcher.per_track_trail[track.slot],
                    track,
                )
                pending += 1
        if pending == CHUNK or index == state.tracks - 1:
            start = evaluate(scorer, pending, matcher.model.summary)
            for row in range(pending):
                track = scene.tracks[scorer.origins[start + row, 0]]
                _believe(matcher, scene, track, scorer.work[0, row], scorer.options[start + row])
            pending = 0


@inline_routine
def _believe(matcher: Learned, scene: Scene, track: Record, outputs: Float32s, options: Float32s) -> None:
    """Act on the box network's outputs for one track."""
    history, context = matcher.per_track[track.slot], matcher.frame.per_detection_context[track.match]
    for k in range(BOX_OUTPUTS):
        matcher.per_track_outputs[track.slot, k] = outputs[k]
    box = box_at(scene.boxes, track.match)
    set_box(track, apply_outputs(outputs, options, history, box))
    history.belief = 1.0 / (1.0 + math.exp(-outputs[WORTH]))
    stats, policy, detection = matcher.model.memory[0], matcher.policy[0], scene.detections[track.match]
    group = score_group(matcher.model, detection.class_id, box)
    faint = (track.id == 0) & (history.best_score < _FAINT * trust_in(group) * group.score)
    doubt = min(stats.flashes / _MANY_FLASHES, 1.0)
    steady = (history.steady >= policy.steady_seconds + policy.doubt_seconds * doubt) & detection.may_start
    belief = max(history.belief * (1.0 - _FAINT_DISCOUNT * doubt * faint), _SURE_BELIEF * steady)
    track.belief = 1.0 if is_unscored(stats) else belief
    if track.hits == 0:
        # Now and then even an unlikely detection gets its chance, or a faint object could never prove steady.
        rules = scene.rules[0]
        spared = scene.state[0].frames % (int(_SPARING_SECONDS * rules.fps) + 1) == 0
        if (context.twin > _TWIN_IOU) | ((track.belief < min(_LEAST_BELIEF, rules.report_belief)) & (not spared)):
            track.status = DELETED
        elif _reports_newborns(matcher) & (context.link < 0.2) & (history.belief > 0.5):
            track.streak += 1


@inline_routine
def _reports_newborns(matcher: Learned) -> bool:
    return bool(not matcher.policy[0].fixed_confirmation and survival_rate(matcher.model.memory[0]) > _RELIABLE_BIRTHS)
