"""The one tracking loop. Each frame goes through `predict`, `gate`, `score` and `update`, in that order."""

from trackline.core.assignment import associate
from trackline.core.compiler.gil_handoff import enter, leave
from trackline.core.compiler.jit import borrowed, inline_routine, lean_kernel, share_compiling, stage
from trackline.core.compiler.simd import lanes, quad, read, write
from trackline.core.gating import find_overlaps, prune_pairs
from trackline.core.geometry import box_at, cxcywh_to_xyxy, warped, xyxy_to_cxcywh
from trackline.core.gmc_boxes import common_shift, find_jump, share_of_shift
from trackline.core.interfaces import Matcher, Motion
from trackline.core.lifecycle import age_tracks, delete_tracks, initiate, update_status
from trackline.core.read_detections import read_rows
from trackline.core.scene import Scene, Workspace, box_of, last_box, set_box, set_last_box
from trackline.types import Affine, Floats, Ints, Record, Records


@stage
def predict(scene: Scene, motion: Motion, step: Record, rows: Floats, ids: Ints) -> None:
    """Read the frame's detections, and move every track on to it, by its own motion and by the camera's."""
    rules, state = scene.rules[0], scene.state[0]
    read_rows(rules, state, step, rows, scene.detections, scene.boxes, ids)
    age_tracks(rules, state, step, scene.tracks)
    for index in range(state.tracks):
        if step.point_size != state.point_size:
            _resize_point(scene.tracks[index], motion, step.point_size, rules.fps)
        motion.predict(scene.tracks[index], step.frames, rules.fps)
    state.point_size = step.point_size
    if step.camera:
        _compensate(scene, motion, (step.a, step.b, step.tx, step.c, step.d, step.ty))
    elif rules.follow_shift:
        step.tx, step.ty = find_jump(state, scene.tracks, scene.boxes[: state.detections])
        if step.tx != 0.0 or step.ty != 0.0:
            _shift(scene, motion, step.tx, step.ty)


@inline_routine
def gate(scene: Scene, matcher: Matcher) -> None:
    """List the candidate pairs: each track with the detections that touch its search area."""
    state = scene.state[0]
    for index in range(state.tracks):
        write(scene.areas, index, quad(matcher.reach(scene.tracks[index])))
    state.pairs = find_overlaps(scene.areas[: state.tracks], scene.boxes[: state.detections], scene.pairs, scene.cells)


@inline_routine
def score(scene: Scene, motion: Motion, matcher: Matcher, step: Record) -> None:
    """Give each pair its association cost."""
    _prepare_pairs(scene, motion, step)
    scene.state[0].offers = matcher.offer(scene)


@inline_routine
def update(scene: Scene, workspace: Workspace, motion: Motion, matcher: Matcher, ids: Ints, trace: Records) -> None:
    """Solve the assignment, correct the matched tracks, start new ones, report ids and delete the tracks that ended."""
    _match_and_correct(scene, workspace, motion)
    _review_and_report(scene, matcher, ids, trace)


@stage
def _prepare_pairs(scene: Scene, motion: Motion, step: Record) -> None:
    """If the camera's motion is unknown, read it from the pairs. Then drop the pairs that the rules forbid."""
    rules, state = scene.rules[0], scene.state[0]
    if rules.follow_shift and not step.camera:
        dx, dy = common_shift(state, scene.tracks, scene.boxes[: state.detections], scene.pairs)
        if dx != 0.0 or dy != 0.0:  # a shift that was read from the pairs is too small to change them
            step.tx, step.ty = step.tx + dx, step.ty + dy
            _shift(scene, motion, dx, dy)
    prune_pairs(rules, state, scene.tracks, scene.detections, scene.boxes, scene.pairs)


@stage
def _match_and_correct(scene: Scene, workspace: Workspace, motion: Motion) -> None:
    rules, state, tracks = scene.rules[0], scene.state[0], scene.tracks
    associate(scene.offers, state.offers, tracks, scene.detections, workspace.edges, workspace.nodes)
    for index in range(state.detections):
        detection, box = scene.detections[index], box_at(scene.boxes, index)
        if detection.track >= 0:
            motion.correct(tracks[detection.track], box, rules.fps)
        elif detection.may_start:
            initiate(state, tracks[state.tracks], detection, index, box)
            motion.start(tracks[detection.track], rules.fps)


@inline_routine
def _review_and_report(scene: Scene, matcher: Matcher, ids: Ints, trace: Records) -> None:
    matcher.review(scene)
    _report_and_delete(scene, ids, trace)


@stage
def _report_and_delete(scene: Scene, ids: Ints, trace: Records) -> None:
    update_status(scene.rules[0], scene.state[0], scene.tracks, scene.detections, scene.boxes, ids, trace)
    delete_tracks(scene.state[0], scene.tracks)


@inline_routine
def _compensate(scene: Scene, motion: Motion, affine: Affine) -> None:
    """Camera-motion compensation (GMC): move every track as the picture moved."""
    for index in range(scene.state[0].tracks):
        track = scene.tracks[index]
        motion.warp(track, affine)
        set_box(track, warped(affine, box_of(track)))
        set_last_box(track, warped(affine, last_box(track)))


@inline_routine
def _shift(scene: Scene, motion: Motion, dx: float, dy: float) -> None:
    """`_compensate` for a plain shift, which moves the search areas too."""
    for index in range(scene.state[0].tracks):
        track = scene.tracks[index]
        share = share_of_shift(track, dx, dy)
        shift = share * quad((dx, dy, dx, dy))
        motion.warp(track, (1.0, 0.0, share * dx, 0.0, 1.0, share * dy))
        set_box(track, lanes(quad(box_of(track)) + shift))
        set_last_box(track, lanes(quad(last_box(track)) + shift))
        write(scene.areas, index, read(scene.areas, index) + shift)


@inline_routine
def _resize_point(track: Record, motion: Motion, size: float, fps: float) -> None:
    """A point is tracked as a square. Give the square a new side, which restarts its motion model."""
    x, y, _, _ = xyxy_to_cxcywh(box_of(track))
    set_box(track, cxcywh_to_xyxy(x, y, size, size))
    set_last_box(track, box_of(track))
    motion.start(track, fps)


DONE, NEEDS_ROOM, PAUSED, BAD_ROWS, SILENT = range(5)
"""Why `run` returned. BAD_ROWS (some rows were no boxes) and SILENT (no id was given yet) also mean done."""

FRESH, PREDICTED, SCORED = range(3)
"""How far the current frame has come."""

_SILENT_FRAMES = 5


@lean_kernel
def run(
    scene: Scene,
    workspace: Workspace,
    motion: Motion,
    matcher: Matcher,
    rows: Floats,
    steps: Records,
    ids: Ints,
    trace: Records,
) -> int:
    """Track the frames in `steps`, and set `ids` (and `trace`, unless it is empty) for each of their `rows`.

    The loop cannot allocate or call Python, so it returns early in two cases: on NEEDS_ROOM the caller enlarges the
    arrays, and on PAUSED it applies the user's ``cost=``. The same call then carries on where it stopped.
    """
    scene, workspace, motion, matcher = borrowed((scene, workspace, motion, matcher))
    rules, state = scene.rules[0], scene.state[0]
    enter(workspace.gil_flag)
    while state.step < len(steps):
        step = steps[state.step]
        if state.phase == FRESH:
            state.detections = min(step.stop, len(rows)) - step.start
            if state.tracks + state.detections >= len(scene.tracks):
                return NEEDS_ROOM
            predict(scene, motion, step, rows, ids)
            state.phase = PREDICTED
        if state.phase == PREDICTED:
            gate(scene, matcher)
            if state.pairs >= len(scene.pairs):
                return NEEDS_ROOM
            score(scene, motion, matcher, step)
            state.phase = SCORED
            if rules.pause:
                return PAUSED
        update(scene, workspace, motion, matcher, ids, trace)
        state.step, state.phase = state.step + 1, FRESH

    state.step = 0
    leave(workspace.gil_flag)
    if state.bad_rows:
        return BAD_ROWS
    return SILENT if state.ids == 0 and state.busy_frames >= _SILENT_FRAMES else DONE


share_compiling(run, _review_and_report)  # about half of the default tracker
