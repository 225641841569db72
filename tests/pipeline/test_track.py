import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trackline
from trackline import Detections, InputError, Source
from trackline.camera import CameraMotion
from trackline.pipeline.frame_range import FrameRange
from trackline.pipeline.inputs import Inputs

BYTE = {"tracker": "bytetrack", "boxes": "detected"}


@pytest.fixture
def dataset(tmp_path, mot_text):
    for name, rate in (("slow", 5), ("quick", 50)):
        (tmp_path / "set" / name / "det").mkdir(parents=True)
        (tmp_path / "set" / name / "det/yolo.txt").write_text(mot_text)
        (tmp_path / "set" / name / "det/none.txt").touch()
        (tmp_path / "set" / name / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={rate}\nseqLength=40\n")
    return tmp_path / "set"


def test_a_table_gets_the_ids_that_update_gives(table, truth):
    tracker = trackline.Tracker("bytetrack")
    expected = [tracker.update(truth(frame), scores=[0.95, 0.8]) for frame in range(1, 41)]
    tracks = trackline.track(table, **BYTE)
    assert_array_equal(tracks.id, np.concatenate(expected))
    assert_array_equal(tracks.box[:, 0], table["x"])


@pytest.mark.parametrize("tracker", ["auto", "bytetrack"])
@pytest.mark.parametrize("scale", [np.log, lambda score: score - 1, lambda score: 2 * score - 1.8])
def test_negative_scores_are_tracked_and_kept(table, scale, tracker):
    plain = trackline.read_detections(table)
    negative = replace(plain, score=scale(plain.score))
    tracks, expected = trackline.track(negative, tracker), trackline.track(plain, tracker)
    assert_array_equal(tracks.id[-40:], expected.id[-40:])
    assert_array_equal(tracks.score, negative.score[tracks.row])


def test_a_negative_threshold_is_on_the_scale_of_the_scores(table):
    plain = trackline.read_detections(table)
    assert set(trackline.track(replace(plain, score=plain.score - 2), "sort", start_score=-1.1).id) == {1}


def test_a_tracker_lends_its_settings_and_cost(table):
    assert set(trackline.track(table, trackline.Tracker("bytetrack", start_score=0.9)).score) == {0.95}
    forbidding = trackline.Tracker("bytetrack", cost=lambda pairs: np.full(len(pairs), np.inf), confirm_frames=0)
    assert len(set(trackline.track(table, forbidding).id)) == 80


@pytest.mark.parametrize("choice", [{"classes": "BEE"}, {"classes": [1]}])
def test_a_stretch_of_one_class_keeps_its_frames_times_and_rows(table, choice):
    tracks = trackline.track(table, **BYTE, **choice, start=11, end=20, fps=10)
    assert tracks.frame.tolist() == list(range(11, 21))
    assert_allclose(tracks.time, np.arange(10, 20) / 10)
    assert tracks.row.tolist() == list(range(21, 40, 2))


def test_rows_left_out_do_not_come_back_offline(table):
    options = BYTE | {"min_score": 0.9, "start": 11, "end": 30}
    for tracks in (
        trackline.track(table, **options, offline=True),
        trackline.refine(trackline.track(table, **options)),
    ):
        assert tracks.row.tolist() == list(range(20, 60, 2))


@pytest.mark.parametrize(("offline", "between"), [(False, Source.PREDICTED), (True, Source.FILLED)])
def test_frames_between_detections_are_carried_and_marked(table, truth, offline, between):
    tracks = trackline.track(table, **BYTE, detect_every=2, offline=offline)
    assert tracks.frame.tolist() == table["frame"].tolist()
    assert tracks.source[::2].tolist() == [Source.DETECTED, between] * 19 + [Source.DETECTED, Source.PREDICTED]
    assert_array_equal(tracks.row < 0, tracks.frame % 2 == 0)
    assert_allclose(tracks.box[4:], np.vstack([truth(frame) for frame in range(3, 41)]), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"detect_every": 2}, {"detect_every": 2, "offline": True}, {"count": 2}])
def test_keypoints_stay_with_their_rows_and_move_through_skipped_frames(table, options):
    found = trackline.read_detections(table)
    keypoints = np.dstack([found.box.reshape(-1, 2, 2), np.ones((len(found), 2))])
    tracks = trackline.track(replace(found, extra={"keypoints": keypoints}), **BYTE, **options, start=3)
    assert_allclose(tracks.keypoints[4:], keypoints[8:], atol=1e-6)


def test_reentry_gives_back_an_id_online():
    frame = np.repeat(np.arange(1, 401), 3)
    who = np.tile([0, 1, 2], 400)
    away = (who == 0) & (frame > 60)
    kept = ~away | (frame > 340)
    table = {"frame": frame[kept], "x": (100 * who + 600 * away)[kept], "y": 0 * who[kept], "w": 40 + 0 * who[kept]}
    table["h"], random = table["w"], np.random.default_rng(0)
    embeddings = random.normal(size=(3, 32))[who[kept]] + random.normal(0, 0.1, (kept.sum(), 32))
    ids = [set(trackline.track(table, embeddings=embeddings, fps=10, reentry=flag).id[-3:]) for flag in (False, True)]
    assert ids == [{2, 3, 4}, {1, 2, 3}]
    with pytest.raises(InputError, match="add --offline"):
        trackline.track(table, "botsort", embeddings=embeddings, reentry=True)


def test_camera_motion_is_composed_over_skipped_frames():
    zoom, shift = [[2, 0, 0], [0, 2, 0]], [[1, 0, 5], [0, 1, 0]]
    camera = CameraMotion.of(range(2, 7), [zoom, zoom, shift, zoom, shift])
    inputs = Inputs(detections=Detections.of([7], [[0, 0]]), camera_motion=camera)
    frames, affines = FrameRange(3, None, 2).to_local(inputs, np.arange(1)).camera_motion
    assert frames.tolist() == [2, 3]
    assert affines.tolist() == [[[2, 0, 10], [0, 2, 0]], shift]


def test_a_function_detects_in_every_kth_frame_of_a_video(video, find_squares, truth):
    calls = []
    tracks = trackline.track(
        video, **BYTE, detector=lambda image: calls.append(1) or find_squares(image), detect_every=2
    )
    assert len(calls) == 20
    assert tracks.id.tolist() == [1, 2] * 40
    assert_allclose(tracks.time[::2], np.arange(40) / 20, atol=1e-6)
    assert_allclose(tracks.box[-2:], truth(40), atol=1)


def test_a_pan_is_taken_from_the_images(tmp_path):
    import cv2

    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (40, 80), np.uint8), (640, 320))
    shifts = [0, 0, 0, 14, 28, 42, 42]
    for number, shift in enumerate(shifts, 1):
        cv2.imwrite(str(tmp_path / f"{number}.png"), scene[:240, shift : shift + 320])
    boxes = [[number, -1, 150 - shift, 100, 10, 30, 0.9] for number, shift in enumerate(shifts, 1)]
    assert trackline.track(tmp_path, "botsort", detections=boxes).id.tolist() == [1] * 7
    assert set(trackline.track(tmp_path, "botsort", detections=boxes, camera_motion="off").id) == {1, 2}


def test_embeddings_are_taken_from_the_right_boxes_of_an_unsorted_file(video, table):
    backwards = {name: column[::-1] for name, column in table.items()}
    tracks = trackline.track(video, "botsort", detections=backwards, appearance=lambda image, boxes: boxes[:, :2])
    assert_array_equal(tracks.evidence.embeddings, np.column_stack([backwards["x"], backwards["y"]]))


def test_the_motion_detector_with_a_count_a_stretch_and_real_units(video, truth):
    tracks = trackline.track(video, count=2, start=6, end=35, fps=1, scale=10)
    assert tracks.frame.tolist() == np.repeat(np.arange(6, 36), 2).tolist()
    upper = tracks.take(tracks.centre[:, 1] < 50)
    assert len(set(upper.id)) == 1
    assert_allclose(upper.centre[-1], (88, 28), atol=1)
    assert_allclose(upper.time, np.arange(5, 35))
    assert np.nanmedian(upper["speed_mm_per_s"]) == pytest.approx(0.2, abs=0.02)


def test_the_motion_detector_feeds_a_named_tracker_within_arenas(video):
    tracks = trackline.track(video, "bytetrack", start_score=0.3, arenas={"top": {"rectangle": [0, 0, 160, 55]}})
    assert (set(tracks.id), set(tracks["arena"])) == ({1}, {"top"})
    assert len(tracks) > 35


def test_only_naming_a_tracker_takes_a_video_from_the_blob_tracker(video, monkeypatch):
    from trackline.blobs.detector import MotionDetector

    blobs = trackline.track(video)
    marked = replace(blobs, id=blobs.id + 70, source=(blobs.frame == 20).astype(np.int8))
    monkeypatch.setattr(MotionDetector, "track", lambda *arguments: marked)
    assert set(trackline.track(video).id) == {71, 72}
    tracks = trackline.track(video, "auto")
    assert set(tracks.id) == {1, 2}
    assert tracks.frame[tracks.source == Source.PREDICTED].tolist() == [20, 20]


def test_saved_settings_name_the_tracker_only_if_it_ran(cli, video, dataset, tmp_path):
    for source, named in ((video, False), (dataset / "slow/det/yolo.txt", True)):
        first = cli("track", source, "--save-config", saved := tmp_path / f"{named}.toml")
        assert ('tracker = "auto"' in saved.read_text()) == ("min_belief" in saved.read_text()) == named
        assert cli("track", source, "--config", saved).out == first.out != ""


def test_the_start_of_a_video_with_a_whole_file_of_detections(video, table):
    tracks = trackline.track(video, **BYTE, detections=table, camera_motion="images", start=3, end=20)
    assert tracks.row.tolist() == trackline.refine(tracks).row.tolist() == list(range(4, 40))
    assert_allclose(tracks.time, (tracks.frame - 1) / 20, atol=1e-6)


def test_detections_that_outlast_the_video_are_refused(video):
    for tracker in ("bytetrack", "botsort"):
        with pytest.raises(InputError, match=r"reach frame 41, but .* has 40 frames"):
            trackline.track(video, tracker, detections=[[41, -1, 5, 5, 9, 9, 1]])


def test_a_data_set_gives_a_file_per_sequence_and_resumes_from_its_saved_settings(cli, dataset, tmp_path):
    out, saved = tmp_path / "out", tmp_path / "s.toml"
    first = cli("track", dataset, "-o", out, "--detector", "yolo", "--tracker", "bytetrack", "--save-config", saved)
    assert (first.status, first.out) == (0, "")
    assert [len(trackline.read_tracks(out / f"{name}.txt")) for name in ("slow", "quick")] == [80, 80]
    assert "2 already finished" in cli("track", dataset, "-o", out, "--config", saved).err
    assert "2 done" in cli("track", dataset, "-o", out, "--config", saved, "--detector", "none").err
    assert (out / "slow.txt").read_text() == ""


def test_a_sequence_takes_its_rate_and_camera_motion_from_its_folder(dataset):
    (dataset / "slow/gmc.txt").write_text("20,1,0,500,0,1,0\n")
    tracks = trackline.track(dataset / "slow", **BYTE, detector="yolo", camera_motion="gmc.txt")
    assert tracks.time[-1] == 39 / 5
    assert set(tracks.id) == {1, 2, 3, 4}


def test_a_folder_of_yolo_labels_is_one_table(cli, video, truth, tmp_path):
    (labels := tmp_path / "labels").mkdir()
    for frame in range(1, 41):
        x = (truth(frame)[0, 0] + 8) / 160
        (labels / f"squares_{frame}.txt").write_text(f"0 {x} {28 / 120} 0.1 {16 / 120} 0.9\n")
    assert_allclose(trackline.track(video, **BYTE, detections=labels).box[-1], truth(40)[0])
    assert cli("track", labels, "--tracker", "bytetrack", "-o", tmp_path / "out").status == 0
    assert trackline.read_tracks(tmp_path / "out/labels.csv").id.tolist() == [1] * 40


def test_without_an_output_the_result_is_on_stdout(cli, dataset):
    result = cli("track", dataset / "slow/det/yolo.txt", "--tracker", "bytetrack", "--set", "start_score=0.9")
    assert result.out.splitlines()[:2] == [
        "frame,time,id,x,y,w,h,score,source,row,cx,cy",
        "1,0,1,12,20,16,16,0.95,detected,0,20,28",
    ]
    assert len(result.out.splitlines()) == 41


def test_a_folder_of_videos_with_a_damaged_one(cli, video, tmp_path):
    from trackline.io.video import Video

    shutil.copy(video, tmp_path / "good.mp4")
    (tmp_path / "cut.mp4").write_bytes(video.read_bytes()[:500])
    for summary in ("1 done", "1 already finished"):
        result = cli("track", tmp_path, "-o", tmp_path / "out", "--render", tmp_path / "drawn", "--jobs", 1)
        assert result.status == 2 and summary in result.err and "cut.mp4" in result.err.splitlines()[-1]
    assert set(trackline.read_tracks(tmp_path / "out/good.csv").id) == {1, 2}
    assert Video(tmp_path / "drawn/good.mp4").scan().length == 40
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".trackline", "good.csv"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("BOXES --render r.mp4", "--render needs pixels"),
        ("BOXES --appearance colour", "--appearance does not apply without pixels"),
        ("BOXES --detector objects", "--detector does not apply"),
        ("BOXES --threshold 20", "--threshold does not apply"),
        ("BOXES --classes car", "no column named class"),
        ("BOXES --detections BOXES", "--detections goes with a video"),
        ("BOXES --start 50", "ends at frame 40"),
        ("BOXES --start 5 --end 4", "before start"),
        ("BOXES --unit cm", "no scale"),
        ("BOXES --offline --reentry", "--reentry does not apply"),
        ("BOXES --scale 2 --unit 3/4", "unit must be"),
        ("BOXES --fps 0", "fps must be"),
        ("BOXES --tracker bytetrak", "did you mean 'bytetrack'"),
        ("BOXES --set retension=1", "did you mean 'retention'"),
        ("BOXES --set box_format=xywh", "box_format applies"),
        ("BOXES -o BOXES", "also an input"),
        ("BOXES -o t.xyz", "extension"),
        ("BOXES -o t.csv --jobs 2", "--jobs does not apply"),
        ("BOXES --style circles", "--render"),
        ("VIDEO --classes person", "does not apply to the motion detector"),
        ("VIDEO --set retention=2", "add --tracker auto"),
        ("VIDEO --set retention=2.01 -o out/", "add --tracker auto"),
        ("VIDEO --embeddings e.npy", "--detections"),
        ("VIDEO --detector objects --preview p.png", "--preview shows"),
        ("VIDEO --render r.gif", "cannot hold a video"),
        ("SET -o t.txt", "the output is a folder"),
        ("SET -o out --camera-motion gmc.txt", "has no gmc.txt"),
        ("SET -o out --jobs 0", "--jobs must be"),
        ("missing.mp4", "does not exist"),
        ("9999 --count 3", "does not apply to a live input"),
        ("9999 -o t.csv", "JSON lines"),
    ],
)
def test_what_does_not_apply_is_an_error(cli, dataset, video, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    names = {"BOXES": dataset / "slow/det/yolo.txt", "VIDEO": video, "SET": dataset}
    result = cli("track", *(names.get(word, word) for word in line.split()))
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_boxes_need_no_video_library(dataset):
    script = (
        "import sys, trackline; trackline.track(sys.argv[1], 'bytetrack', detector='yolo', detect_every=2);"
        "import trackline.pipeline.files, trackline.batch.runner;"
        "assert not {'av', 'cv2', 'onnxruntime', 'torch', 'ray'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, dataset / "slow"]).returncode == 0


@pytest.mark.parametrize(("length", "warned"), [(100, True), (30, False)])
def test_poses_that_join_two_bodies_get_a_warning_without_a_count(caplog, length, warned):
    frame = np.arange(1, 61)
    keypoints = (
        np.array([[[0, 0, 1], [10, 20, 1], [20, 0, 1], [30, 20, 1.0]]] * 60) + np.outer(frame, (1, 0, 0))[:, None]
    )
    keypoints[30:36, 3, 0] += 2 * (length - 30)
    boxes = np.hstack([keypoints[:, :, :2].min(axis=1), keypoints[:, :, :2].max(axis=1)])
    trackline.track(trackline.Detections.of(frame, boxes, extra={"keypoints": keypoints}), fps=25)
    assert ("seem to join parts of two bodies" in caplog.text) == warned
