"""How well the doubtful moments point at a tracker's real identity switches."""

import numpy as np

import trackline
from benchmarks.harness import DATA, table


def run():
    rows = []
    for name in ("PETS09-S2L1", "TUD-Stadtmitte", "ETH-Sunnyday"):
        folder = DATA / "boxes/mot15" / name
        tracks = trackline.track(folder / "det/frcnn.txt", "bytetrack")
        switches = trackline.evaluate(folder / "gt/gt.txt", tracks).switches
        moments = trackline.measure(tracks).doubts.to_dicts()
        hits = np.array([[points_at(moment, switch) for switch in switches] for moment in moments])
        rows.append([name, len(switches), hits.any(axis=0).sum(), len(moments), hits[:12].any(axis=1).sum()])
    table(["sequence", "switches", "at a listed moment", "moments listed", "of the first 12, at a switch"], rows)


def points_at(moment, switch):
    same_track = {moment["id"], moment["other_id"]} & {switch.old_id, switch.new_id}
    return bool(same_track) and moment["first_frame"] - 7 <= switch.frame <= moment["last_frame"] + 7
