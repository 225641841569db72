"""Counting and measuring: line counts against the truth, the ground plane's error, and the cost of events.

The comparison of counts needs a supervision that still has `ByteTrack`, such as 0.27.
"""

import json
import resource
import time
import warnings

import numpy as np

import trackline
from benchmarks.harness import DATA, best_seconds, table
from benchmarks.suite import CACHE, sequences
from trackline.analysis.events import Events
from trackline.io.tables.files import read_truth

SETS = (("mot17-val", "yolox"), ("sompt22", "public"), ("uavdt", "simulated"))


def middle_lines(size, share=0.5):
    width, height = size
    across, down = [[0, share * height], [width, share * height]], [[share * width, 0], [share * width, height]]
    return {"across": {"line": across}, "down": {"line": down}}


def true_counts(truth, lines):
    """(lines, 2) crossings of the true centres. One counts a quarter of a body past the line, or where a track ends."""
    truth, counts = truth.take(truth.score > 0), np.zeros((len(lines), 2), int)
    for id in np.unique(truth.id):
        track = truth.take(truth.id == id)
        body = (track.box[:, 2:] - track.box[:, :2]).max(axis=1).mean()
        for row, line in zip(counts, lines.values()):
            start, end = np.array(line["line"], float)
            side = (track.centre - start) @ ((end - start)[::-1] * (-1, 1)) / np.linalg.norm(end - start)
            clear = np.abs(side) > body / 4
            clear[[0, -1]] = side[[0, -1]] != 0
            change = np.diff(np.sign(side[clear]))
            row += (change > 0).sum(), (change < 0).sum()
    return counts


def our_counts(tracks, lines):
    events = Events(lines=lines)
    events.feed(tracks)
    events.finish()
    return np.array([[sum(way.values()) for way in events.counts[name].values()] for name in lines])


def supervision_counts(detections, lines):
    """(2, lines, 2): `LineZone` on `ByteTrack`, with its default four corners and with the centre as its anchor."""
    import supervision as sv

    if not hasattr(sv, "ByteTrack"):
        raise SystemExit("The counts need supervision's ByteTrack: pip install supervision==0.27.0")
    tracker = sv.ByteTrack(frame_rate=round(detections.footage.fps))
    ends = [[sv.Point(*point) for point in line["line"]] for line in lines.values()]
    zones = [
        [sv.LineZone(*pair, **more) for pair in ends] for more in ({}, {"triggering_anchors": [sv.Position.CENTER]})
    ]
    for frame in range(1, detections.footage.length + 1):
        rows = detections.take(detections.frame == frame)
        found = sv.Detections(rows.box.astype(np.float32), confidence=rows.score, class_id=np.zeros(len(rows), int))
        tracked = tracker.update_with_detections(found)
        for zone in zones[0] + zones[1]:
            zone.trigger(tracked)
    return [[[zone.out_count, zone.in_count] for zone in kind] for kind in zones]


def counts():
    rows = []
    for name, detector in SETS:
        cache = CACHE / f"supervision-counts-{name}.json"
        theirs, true, ours = json.loads(cache.read_text()) if cache.exists() else [], [], []
        for index, sequence in enumerate(sequences(name)):
            detections = trackline.read_detections(sequence.folder / "det" / f"{detector}.txt")
            lines = middle_lines(detections.footage.size)
            true.append(true_counts(read_truth(sequence.truth), lines))
            ours.append(our_counts(trackline.track(detections), lines))
            if index == len(theirs):
                theirs.append(supervision_counts(detections, lines))
        CACHE.mkdir(exist_ok=True)
        cache.write_text(json.dumps(theirs))
        errors = [np.abs(np.array(true) - found).sum() for found in (ours, *np.swapaxes(theirs, 0, 1))]
        rows.append([name, np.sum(true), *errors])
    table(["set", "true crossings", "trackline's error", "supervision's", "with the centre as anchor"], rows)


def marked_ground(truth, world):
    """Six of the true feet, spread over the walked area, to the nearest pixel and centimetre."""
    feet = np.column_stack([truth.centre[:, 0], truth.box[:, 3]])
    angles = np.radians(np.arange(6) * 60 + 15)
    spread = (feet - feet.mean(axis=0)) / feet.std(axis=0) @ [np.cos(angles), np.sin(angles)]
    rows = np.argsort(spread, axis=0)[int(0.97 * len(feet))]
    return {"picture": feet[rows].round().tolist(), "world": world[rows].round(2).tolist()}


def ground():
    rows = []
    for name in ("PETS09-S2L1", "TUD-Stadtmitte"):
        folder = DATA / "boxes/mot15" / name
        cells = np.loadtxt(folder / "gt/gt.txt", delimiter=",")
        cells = cells[np.lexsort((cells[:, 0], cells[:, 1]))]
        truth = read_truth(folder / "gt/gt.txt")
        truth = truth.take(np.lexsort((truth.frame, truth.id)))
        world, fps = cells[:, 7:9], truth.footage.fps
        plane = marked_ground(truth, world)
        frames = trackline.measure(truth, ground=plane).frames.sort("id", "frame")
        position = np.linalg.norm(frames.select("x_m", "y_m").to_numpy() - world, axis=1)
        errors = []
        for steps in (round(fps), 1):
            true = np.linalg.norm(world[steps:] - world[:-steps], axis=1) * fps / steps
            found = frames["speed_m_per_s"].rolling_mean(steps).to_numpy()[steps:]
            walking = (truth.id[steps:] == truth.id[:-steps]) & (true > 0.3)
            errors.append(f"{100 * np.nanmedian(np.abs(found[walking] / true[walking] - 1)):.1f}%")
        rows.append([name, f"{np.nanmedian(position):.3f} m", *errors])
    table(["camera", "position", "speed over a second", "speed of each step"], rows)


def crowd(frames, count=100, size=(1920, 1080)):
    """(frames, count, 6) walkers that turn at the walls, with a pixel of noise; and five zones and five lines."""
    rng = np.random.default_rng(0)
    path = rng.uniform(0, size, (count, 2)) + np.arange(frames)[:, None, None] * rng.normal(0, 2, (count, 2))
    centres = np.abs(path % np.multiply(size, 2) - size)
    boxes = np.concatenate([centres - (15, 35), centres + (15, 35)], axis=2) + rng.normal(0, 1, (frames, count, 4))
    rows = np.concatenate([boxes, np.broadcast_to([0.9, 0], (frames, count, 2))], axis=2)
    corners = np.array([[0, 0], [260, 30], [300, 330], [120, 420], [-20, 300]])
    zones = {f"zone {k}": {"polygon": (corners + (60 + 370 * k, 150 + 100 * k)).tolist()} for k in range(5)}
    return rows, zones, {f"line {k}": {"line": [[200 + 380 * k, 0], [260 + 380 * k, 1080]]} for k in range(5)}


def cost():
    import supervision as sv

    rows, zones, lines = crowd(3000)
    tracker = trackline.Tracker()
    all_ids = [tracker.update(frame) for frame in rows]

    def tracking(with_events):
        tracker, events = trackline.Tracker(), Events(zones, lines)
        for frame in rows:
            ids = tracker.update(frame)
            if with_events:
                events.update(ids, frame)

    def alone():
        events = Events(zones, lines)
        for ids, frame in zip(all_ids, rows):
            events.update(ids, frame)

    found = [
        sv.Detections(frame[:, :4], class_id=np.zeros(len(ids), int), tracker_id=ids)[ids > 0]
        for ids, frame in zip(all_ids[:100], rows)
    ]

    def theirs():
        places = [sv.PolygonZone(np.array(zone["polygon"])) for zone in zones.values()]
        places += [sv.LineZone(*(sv.Point(*point) for point in line["line"])) for line in lines.values()]
        for detections in found:
            for place in places:
                place.trigger(detections)

    jobs = (lambda: tracking(False), lambda: tracking(True), alone, theirs)
    seconds = np.min([[best_seconds(job, 1, time.process_time) for job in jobs] for _ in range(4)], axis=0)
    each = 1e6 * seconds / (len(rows), len(rows), len(rows), len(found))
    header = ["µs a frame", "`update`", "`update` and events", "events alone", "supervision's zones and lines"]
    table(header, [["100 objects, 10 places", *(f"{value:,.1f}" for value in each)]])


def memory():
    """Ten objects at a time, with new ids every 100 frames."""
    rows, zones, lines = crowd(100, 10)
    events, sizes = Events(zones, lines), []
    for stretch in range(10_000):
        ids = np.arange(10) + 10 * stretch
        for frame in rows:
            events.update(ids, frame)
        if stretch + 1 in (100, 1000, 10_000):
            with open("/proc/self/statm") as file:  # noqa: PTH123
                sizes.append(f"{int(file.read().split()[1]) * resource.getpagesize() / 2**20:.1f}")
    table(["after frames", "10,000", "100,000", "1,000,000"], [["resident MB", *sizes]])


PARTS = {part.__name__: part for part in (counts, ground, cost, memory)}


def run(*parts):
    warnings.simplefilter("ignore", FutureWarning)
    for part in parts or PARTS:
        PARTS[part]()
