"""The track life cycle: tentative, confirmed, lost, deleted."""

from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at
from trackline.core.scene import CONFIRMED, DELETED, LOST, TENTATIVE, box_of, set_box, set_last_box
from trackline.types import Box, Floats, Ints, Record, Records


@routine
def age_tracks(rules: Record, state: Record, step: Record, tracks: Records) -> None:
    """Age the tracks by one step. Skipped frames count as misses, and may end a track."""
    state.frames += 1
    state.seconds = step.frames / rules.fps
    skipped = max(int(step.frames + 0.5) - 1, 0)
    for index in range(state.tracks):
        track = tracks[index]
        track.match = -1
        track.age += 1 + skipped
        track.misses += skipped
        track.unseen += state.seconds
        if track.misses > rules.retention_frames:
            track.status = DELETED
    if skipped:
        delete_tracks(state, tracks)


@routine
def initiate(state: Record, track: Record, detection: Record, index: int, box: Box) -> None:
    """Start a tentative track from a detection, in the first unused record."""
    detection.track, track.match = state.tracks, index
    state.tracks += 1
    state.serials += 1
    set_box(track, box)
    set_last_box(track, box)
    track.id, track.serial, track.status = 0, state.serials, TENTATIVE
    track.hits = track.misses = track.age = track.class_lead = 0
    track.var_x = track.var_y = track.var_w = track.var_h = 0.0
    track.streak, track.score, track.belief, track.unseen = -1, detection.score, 1.0, 0.0


@routine
def update_status(
    rules: Record, state: Record, tracks: Records, detections: Records, boxes: Floats, ids: Ints, trace: Records
) -> None:
    """Count each track's hit or miss and update its status. Write the ids of the confirmed tracks into `ids`."""
    for index in range(state.tracks):
        track = tracks[index]
        if track.status == DELETED:
            continue
        if track.match < 0:
            track.misses, track.streak = track.misses + 1, 0
            if track.misses > (rules.retention_frames if track.id else rules.tentative_frames):
                track.status = DELETED
            elif track.id:
                track.status = LOST
            continue
        detection = detections[track.match]
        track.hits, track.streak, track.misses = track.hits + 1, track.streak + 1, 0
        track.score, track.unseen = detection.score, 0.0
        set_last_box(track, box_at(boxes, track.match))
        if track.class_lead == 0:  # Boyer and Moore's vote: a class with the majority always leads
            track.class_id = detection.class_id
        track.class_lead += 1 if detection.class_id == track.class_id else -1

        proven = (track.streak >= rules.confirm_frames) | (state.frames <= rules.warmup_frames)
        proven |= (track.id > 0) & (not rules.reconfirm)
        if proven & (track.belief >= rules.report_belief):
            if track.id == 0:
                track.id = state.ids = state.ids + 1
            ids[detection.row] = track.id
        if track.id:
            track.status = CONFIRMED
        if len(trace):
            entry = trace[detection.row]
            entry.serial, entry.belief = track.serial, track.belief
            set_box(entry, box_of(track))


@routine
def delete_tracks(state: Record, tracks: Records) -> None:
    """Remove the deleted tracks by moving the last track into each gap. The unused record keeps the freed `slot`."""
    for index in range(state.tracks - 1, -1, -1):
        if tracks[index].status == DELETED:
            state.tracks -= 1
            freed = tracks[index].slot
            tracks[index] = tracks[state.tracks]
            tracks[state.tracks].slot = freed
