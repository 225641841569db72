"""The one tracking loop: predict, score candidate pairs, assign, correct, start and end tracks."""

from trackline.core.association import associate, prune_pairs
from trackline.core.compiler.gil_handoff import enter, leave
from trackline.core.compiler.jit import lean_kernel
from trackline.core.gating import find_overlaps
from trackline.core.geometry import box_at, cxcywh_to_xyxy, warped, xyxy_to_cxcywh
from trackline.core.gmc_boxes import common_shift
from trackline.core.interfaces import Matcher, Motion
from trackline.core.lifecycle import advance, begin, conclude, retire
from trackline.core.read_detections import read_rows
from trackline.core.scene import Scene, Workspace, box_of, last_box, set_box, set_last_box
from trackline.types import Floats, Ints, Records

DONE, NEEDS_ROOM, PAUSED, BAD_ROWS, SILENT = range(5)
"""Why `run` returned. BAD_ROWS and SILENT also mean done."""

FRESH, PREDICTED, STEADIED, OFFERED = range(4)
"""How far the current frame has come."""

SILENT_FRAMES = 5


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

    It allocates nothing. On NEEDS_ROOM the caller enlarges the arrays, and on PAUSED (if the rules ask for it) the
    caller may change the offers; the same call then carries on where it stopped.
    """
    rules, state, tracks = scene.rules[0], scene.state[0], scene.tracks
    enter(workspace.turnstile)
    while state.step < len(steps):
        step = steps[state.step]
        if state.phase == FRESH:
            state.detections = min(step.stop, len(rows)) - step.start
            if state.tracks + state.detections >= len(tracks):
                return NEEDS_ROOM
            read_rows(rules, state, step, rows, scene.detections, scene.boxes, ids)
            advance(rules, state, step, tracks)
            for index in range(state.tracks):
                track = tracks[index]
                if step.point_size != state.point_size:
                    x, y, _, _ = xyxy_to_cxcywh(box_of(track))
                    set_box(track, cxcywh_to_xyxy(x, y, step.point_size, step.point_size))
                    set_last_box(track, box_of(track))
                    motion.start(track, rules.fps)
                motion.predict(track, step.frames, rules.fps)
            state.point_size = step.point_size
            state.phase = PREDICTED if rules.follow_shift and not step.camera else STEADIED
            camera, affine = step.camera, (step.a, step.b, step.tx, step.c, step.d, step.ty)
        else:
            camera, affine = False, (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

        gated = False
        while state.phase != OFFERED:
            for index in range(state.tracks):
                track, area = tracks[index], scene.areas[index]
                if camera:
                    motion.warp(track, affine)
                    set_box(track, warped(affine, box_of(track)))
                    set_last_box(track, warped(affine, last_box(track)))
                area[0], area[1], area[2], area[3] = matcher.reach(track)
            areas, boxes = scene.areas[: state.tracks], scene.boxes[: state.detections]
            if not gated:  # a shift that was read from the pairs is too small to change them
                gated, state.pairs = True, find_overlaps(areas, boxes, scene.pairs, scene.cells)
                if state.pairs >= len(scene.pairs):
                    return NEEDS_ROOM
            if state.phase == PREDICTED:
                state.phase = STEADIED
                step.tx, step.ty = common_shift(state, tracks, boxes, scene.pairs)
                camera, affine = step.tx != 0.0 or step.ty != 0.0, (1.0, 0.0, step.tx, 0.0, 1.0, step.ty)
                if camera:
                    continue
            prune_pairs(rules, state, tracks, scene.detections, scene.boxes, scene.pairs)
            state.offers = matcher.offer(scene)
            state.phase = OFFERED
            if rules.pause:
                return PAUSED

        associate(scene.offers, state.offers, tracks, scene.detections, workspace.edges, workspace.nodes)
        for index in range(state.detections):
            detection, box = scene.detections[index], box_at(scene.boxes, index)
            if detection.track >= 0:
                motion.correct(tracks[detection.track], box, rules.fps)
            elif detection.may_start:
                begin(state, tracks[state.tracks], detection, index, box)
                motion.start(tracks[detection.track], rules.fps)
        matcher.review(scene)
        conclude(rules, state, tracks, scene.detections, scene.boxes, ids, trace)
        retire(state, tracks)
        state.step, state.phase = state.step + 1, FRESH

    state.step = 0
    leave(workspace.turnstile)
    if state.bad_rows:
        return BAD_ROWS
    return SILENT if state.ids == 0 and state.busy_frames >= SILENT_FRAMES else DONE
