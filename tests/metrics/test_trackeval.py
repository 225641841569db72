"""Every figure against TrackEval's: to 0.001, which makes the counts equal."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline import Tracks, evaluate, read_tracks, write_tracks

trackeval = pytest.importorskip("trackeval")

QUIET = {"PRINT_CONFIG": False}
RENAMED = {"TP": "CLR_TP", "FP": "CLR_FP", "FN": "CLR_FN", "Recall": "CLR_Re", "Precision": "CLR_Pr"}


def reference(sequences):
    """TrackEval's results for preprocessed sequences, and combined."""
    own = trackeval.metrics
    results = {name: {} for name in (*sequences, "combined")}
    for metric in (own.HOTA(), own.CLEAR(dict(QUIET)), own.Identity(dict(QUIET)), own.Count()):
        each = {name: metric.eval_sequence(data) for name, data in sequences.items()}
        for name, result in (each | {"combined": metric.combine_sequences(each)}).items():
            results[name] |= result
    return results


def assert_agrees(scores, results):
    for name, ours in (scores.sequences | {"combined": scores}).items():
        for figure, value in ours.items():
            theirs = np.mean(results[name][RENAMED.get(figure, figure)]) * (1 if isinstance(value, int) else 100)
            assert value == pytest.approx(theirs, abs=0.001), (name, figure)


def preprocessed(dataset, tracker, names, kind):
    return {name: dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(tracker, name), kind) for name in names}


def mot_reference(truth, results, benchmark, lengths, **config):
    config |= {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
    config |= {"TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True, "BENCHMARK": benchmark, "SEQ_INFO": lengths}
    dataset = trackeval.datasets.MotChallenge2DBox(QUIET | config)
    return reference(preprocessed(dataset, results.name, lengths, "pedestrian"))


@pytest.mark.parametrize(
    ("folder", "truth", "benchmark", "hota"),
    [
        ("boosttrack_mot17-val", "mot17-val", "MOT17", 68.525),
        ("boosttrack-gbi_mot17-val", "mot17-val", "MOT17", 71.624),
        ("cem_mot15", "mot15", "MOT15", 32.304),
    ],
)
def test_published_results(shared, folder, truth, benchmark, hota):
    truth, results = shared / "data/boxes" / truth, shared / "data/scored" / folder / "data"
    scores = evaluate(truth, results)
    assert (round(scores.hota, 3), scores.rules) == (hota, benchmark.lower())
    assert_agrees(scores, mot_reference(truth, results, benchmark, dict.fromkeys(scores.sequences)))


def test_motmetrics_files(shared, tmp_path):
    truth, lengths = shared / "data/scored/motmetrics_tud", {"TUD-Campus": 71, "TUD-Stadtmitte": 179}
    for name in lengths:
        shutil.copy(truth / name / "test.txt", tmp_path / f"{name}.txt")
    expected = mot_reference(truth, tmp_path, "MOT15", lengths, GT_LOC_FORMAT="{gt_folder}/{seq}/gt.txt")
    assert_agrees(evaluate(truth, tmp_path), expected)


@pytest.mark.parametrize("rewritten", [False, True])
def test_kitti_files(shared, tmp_path, rewritten):
    source, results = shared / "data/kitti-format", tmp_path / "results"
    shutil.copytree(source / "label_02", tmp_path / "label_02", copy_function=shutil.copyfile)
    (tmp_path / "evaluate_tracking.seqmap.training").write_text("0000 empty 000000 000154\n0012 empty 000000 000078\n")
    results.mkdir()
    for path in (source / "permatrack_results").iterdir():
        if rewritten:
            write_tracks(read_tracks(path), results / path.name, format="kitti")
        else:
            shutil.copyfile(path, results / path.name)
    config = {"GT_FOLDER": str(tmp_path), "TRACKERS_FOLDER": str(tmp_path), "TRACKERS_TO_EVAL": ["results"]}
    dataset = trackeval.datasets.Kitti2DBox(QUIET | config | {"TRACKER_SUB_FOLDER": ""})
    scores = evaluate(source, source / "permatrack_results")
    for kind in ("car", "pedestrian"):
        assert_agrees(scores.classes[kind], reference(preprocessed(dataset, "results", scores.sequences, kind)))


@given(st.integers(0, 10**6))
def test_random_crowds_with_empty_frames(seed):
    random = np.random.default_rng(seed)

    def side():
        present = (random.random((12, 5)) < 0.7) & (random.random((12, 1)) < 0.8)
        present[0, 0] = True
        frame, id = np.nonzero(present)
        corner = random.random((len(id), 2)) * 5
        return Tracks.of(frame + 1, np.hstack([corner, corner + 10]), id=np.unique(id, return_inverse=True)[1])

    truth, found = side(), side()
    overlap = trackeval.datasets.MotChallenge2DBox._calculate_box_ious
    masks = [(truth.frame == frame, found.frame == frame) for frame in range(1, 13)]
    data = {
        "gt_ids": [truth.id[a] for a, _ in masks],
        "tracker_ids": [found.id[b] for _, b in masks],
        "similarity_scores": [overlap(truth.box[a], found.box[b], "x0y0x1y1") for a, b in masks],
        "num_timesteps": 12,
        "num_gt_dets": len(truth),
        "num_tracker_dets": len(found),
        "num_gt_ids": truth.id.max() + 1,
        "num_tracker_ids": found.id.max() + 1,
    }
    assert_agrees(evaluate(truth, found), reference({"only": data}))


def mots_reference(truth, results, lengths):
    pytest.importorskip("pycocotools")
    config = {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
    config |= {"TRACKER_SUB_FOLDER": "", "SEQ_INFO": lengths, "GT_LOC_FORMAT": "{gt_folder}/{seq}/gt/gt.txt"}
    dataset = trackeval.datasets.KittiMOTS(QUIET | config)
    return {kind: reference(preprocessed(dataset, results.name, lengths, kind)) for kind in ("car", "pedestrian")}


@pytest.mark.parametrize("rewritten", [False, True])
def test_masks_by_the_mots_rules(shared, tmp_path, rewritten):
    truth, lengths = shared / "data/formats/mots", {"kitti-0002": 233, "kitti-0014": 106}
    for name in lengths:
        source = truth / name / "track_rcnn.txt"
        if rewritten:  # and with nothing in frame 0
            tracks = read_tracks(source)
            write_tracks(tracks.take(tracks.frame > 1), tmp_path / f"{name}.txt", format="mots")
            kept = [line for line in source.read_text().splitlines() if not line.startswith("0 ")]
            assert (tmp_path / f"{name}.txt").read_text().splitlines() == kept
        else:
            shutil.copyfile(source, tmp_path / f"{name}.txt")
    scores = evaluate(truth, tmp_path)
    assert (scores.rules, scores.similarity) == ("mots", "mask overlap")
    for kind, expected in mots_reference(truth, tmp_path, lengths).items():
        assert_agrees(scores.classes[kind], expected)
