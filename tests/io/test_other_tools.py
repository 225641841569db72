"""Tables as other tools write them, and tables that were once misread."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from trackline import InputError, Source, Tracks, evaluate, read_detections, read_tracks, rle, write_tracks
from trackline.io.inputs import FrameReader
from trackline.io.tables.files import read_camera_motion


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("word", ["", "manual", "Manual "])
def test_a_row_added_by_hand_changes_no_other_rows_source(saved, word):
    text = "frame,time,id,x,y,score,source,row\n1,0,1,0,0,0.5,detected,0\n3,0.2,1,2,0,0.5,filled,-1\n"
    tracks = read_tracks(saved(text + f"4,,1,3,0,,{word},\n"))
    assert tracks.source.tolist() == [Source.DETECTED, Source.FILLED, Source.DETECTED]
    assert (tracks.time[2], tracks.score[2], tracks.row[2]) == (pytest.approx(0.3), 1, -1)
    assert not word or tracks["input_source"][2] == word.strip()


@pytest.mark.parametrize("name", ["object_id", "track", "particle"])
@pytest.mark.parametrize("numbers", [[0, 1, 2, 3], [1, 2, 1, 2]], ids=["in the file", "in the frame"])
def test_a_column_that_numbers_the_rows_is_not_the_id(numbers, name):
    table = {"id": numbers, "frame": [1, 1, 2, 2], name: [7, 8, 8, 7], "x": [0] * 4, "y": [0] * 4}
    assert read_tracks(table).id.tolist() == [7, 8, 8, 7]
    detections = read_detections(table)
    assert (detections["input_id"].tolist(), detections["input_input_id"].tolist()) == ([7, 8, 8, 7], numbers)


def test_a_repeated_id_is_refused_rather_than_swapped_for_the_row_number():
    with pytest.raises(InputError, match="id 7 appears twice in frame 1"):
        read_tracks({"id": [0, 1, 2], "frame": [1, 1, 2], "object_id": [7] * 3, "x": [0] * 3, "y": [0] * 3})


def test_the_id_still_beats_a_column_that_is_no_id():
    table = {"id": [1, 2, 1, 2], "frame": [1, 1, 2, 2], "track": ["oval"] * 4, "x": [0] * 4, "y": [0] * 4}
    assert read_tracks(table).id.tolist() == [1, 2, 1, 2]
    ours = Tracks.of([1, 2], [[0, 0]] * 2, id=[1, 2], extra={"track_id": np.array([5, 5])})
    assert read_tracks(ours.to_polars()).id.tolist() == [1, 2]


@pytest.mark.parametrize(
    "row",
    [
        lambda f: (f, 100 + f, 50, 140 + f, 130, 87),
        lambda f: (f, 100, 2, 140, 9, 0.9),
        lambda f: (f, 100 + f, 50, 140 + f, 130, 87, 2),
        lambda f: (f, 1, 100 + 3 * f, 50, 140 + 3 * f, 130, 0.9),
    ],
    ids=["percent", "at the top", "with a class", "with an id"],
)
@pytest.mark.parametrize("read", [read_detections, read_tracks])
def test_corners_with_no_header_are_not_taken_for_mot(saved, read, row):
    with pytest.raises(InputError, match="add a header"):
        read(saved(lines(map(row, range(1, 21)))))


def test_boxes_with_a_percent_score_and_no_header_are_not_taken_for_mot(saved):
    rows = [(f, x + 3 * f, 200 - f, 40, 90, 80 + f % 7) for f in range(1, 21) for x in (100, 400)]
    with pytest.raises(InputError, match=r"like an x.*add a header"):
        read_detections(saved(lines(rows)))
    for ids in ([-1] * 40, range(1, 41), [7, 300] * 20):  # no ids, row numbers and tracks are all MOT
        assert len(read_detections(saved(lines((f, id, *box) for id, (f, *box, _) in zip(ids, rows))))) == 40


@pytest.mark.parametrize("places", [(100, 400), (250,)])
@pytest.mark.parametrize("ending", [lambda f: (80 + f % 7,), lambda f: (100,), lambda f: (80 + f % 7, 2)])
def test_still_boxes_with_a_percent_score_and_no_header_are_not_taken_for_mot(saved, places, ending):
    rows = [(f, x, 200, 40, 90, *ending(f)) for f in range(1, 21) for x in places]
    with pytest.raises(InputError, match=r"score in percent.*add a header"):
        read_detections(saved(lines(rows)))
    parked = [(f, id, 50 * id, 200, 40, 90) for f in range(1, 21) for id in range(1, 30)]
    assert len(read_tracks(saved(lines(parked)))) == len(parked)


def test_visdrone_keeps_its_classes_and_its_regions_excuse_boxes(shared, saved):
    real = shared / "data/formats/visdrone-truth.txt"
    assert np.bincount(read_tracks(real).class_id).tolist() == [40, 300, 40, 20, 0, 0, 0, 0, 20, 0, 40]
    assert evaluate(real, real, only_class=2)["GT_Dets"] == 40
    truth = saved("1,1,0,0,9,9,1,1,0,0\n1,2,20,0,9,9,1,8,0,2\n1,0,100,0,99,99,0,0,0,0\n1,0,300,0,99,99,0,0,0,0\n")
    scores = evaluate(truth, saved("1,1,0,0,9,9,1\n1,2,20,0,9,9,1\n1,3,120,20,9,9,1\n1,4,50,0,9,9,1\n", "found.txt"))
    assert (scores.rules, scores.tp, scores.fp) == ("visdrone", 2, 1)


def test_a_detectors_person_is_kittis_pedestrian(saved, tmp_path):
    truth = saved(
        "0 0 Pedestrian 0 0 0 10 10 30 50 1 1 1 1 1 1 1\n0 1 Person 0 0 0 70 10 90 50 1 1 1 1 1 1 1\n", "0.txt"
    )
    found = Tracks.of([1], [[10, 10, 30, 50]], id=[1], class_id=[0], class_names=("person", "car"))
    write_tracks(found, tmp_path / "found.kitti")
    assert (tmp_path / "found.kitti").read_text().startswith("0 1 Pedestrian ")
    assert evaluate(truth, found).hota == 100
    write_tracks(read_tracks(truth).take(np.array([1])), tmp_path / "sitting.kitti")
    assert (tmp_path / "sitting.kitti").read_text().startswith("0 1 Person ")


@pytest.mark.parametrize(
    "text",
    [
        "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,frame_index\n1,1,3,3,0,0.9,1,0\n1,1,3,3,0,0.9,1,2\n",
        "y,x,mass,size,ecc,frame,particle\n2,2,90,2,0.1,0,1\n2,2,90,2,0.1,2,1\n",
        "0,1,1,1,2,2,1\n2,1,1,1,2,2,1\n",
    ],
    ids=["supervision", "trackpy", "mot"],
)
def test_a_table_with_a_frame_0_counts_from_0(saved, text):
    for table in read_tracks(saved(text)), read_detections(saved(text)):
        assert (table.frame.tolist(), table.centre.tolist()) == ([1, 3], [[2, 2]] * 2)
    assert read_camera_motion(saved("0,1,0,0,0,1,0\n1,1,0,5,0,1,0\n"))[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "frames"),
    [
        ("frame_idx,x,y\n3,1,1\n4,1,1\n", [4, 5]),
        ("frame,x,y,particle\n3,1,1,0\n4,1,1,0\n", [4, 5]),
        ("frame,time,x,y\n3,0.3,1,1\n4,0.4,1,1\n", [4, 5]),
        ("frame_idx,time,x,y\n3,0.2,1,1\n4,0.3,1,1\n", [3, 4]),
        ("frame_idx,x,y\n3,1,1\n9,1,1\n", [3, 9]),
        ("frame_idx,x,y\n1,1,1\n4,1,1\n", [1, 4]),
        ("frame,x,y\n3,1,1\n4,1,1\n", [3, 4]),
    ],
    ids=["an index", "trackpy", "times from 0", "times from 1", "reaches the end", "has frame 1", "no sign"],
)
def test_beside_a_video_a_table_that_starts_late_is_counted_as_its_columns_show(saved, text, frames):
    video = SimpleNamespace(pictures=(), rate=10, expected_length=9)
    assert read_detections(saved(text), video=video).frame.tolist() == frames
    assert read_detections(saved(text)).frame[1] in (4, 9)


@pytest.mark.parametrize(("last", "first_frame"), [(9, 1), (8, None)])
def test_a_table_with_no_header_is_in_doubt_unless_it_reaches_the_videos_end(saved, caplog, last, first_frame):
    caplog.set_level("INFO", "trackline")
    video = SimpleNamespace(pictures=(), rate=10, expected_length=9)
    table = read_detections(saved(f"3,-1,1,1,2,2,1\n{last},-1,1,1,2,2,1\n"), video=video)
    assert (table.frame.tolist(), table.footage.first_frame) == ([3, last], first_frame)
    assert ("If it counts from 0, add 1" in caplog.text) == (first_frame is None)


def test_a_third_coordinate_is_not_ignored_in_silence(saved, caplog):
    read_detections(saved("frame,x,y,z\n1,1,1,0\n2,1,1,0\n"))
    assert not caplog.text
    read_detections(saved("frame,x,y,z\n1,1,1,0\n2,1,1,900\n"))
    assert "z is only carried along" in caplog.text


@pytest.mark.parametrize(("box_scale", "point_scale"), [(1, 1 / 640), (1 / 640, 1)])
def test_keypoints_and_boxes_in_different_units_are_refused(box_scale, point_scale):
    box, points = np.array([[100.0, 50, 140, 130]]) * box_scale, np.array([[[110.0, 60], [np.nan] * 2]]) * point_scale
    with pytest.raises(InputError, match="give both in pixels"):
        FrameReader().read(box, keypoints=points)
    with pytest.raises(InputError, match="give both in pixels"):
        read_detections({"frame": [1], "keypoints": points} | dict(zip(("x1", "y1", "x2", "y2"), box.T)))
    assert len(FrameReader().read(box / box_scale / 640, keypoints=points / point_scale / 640).rows) == 1


@pytest.mark.parametrize("first", [0, 1])
def test_a_result_with_no_frame_0_is_scored_in_the_count_that_fits(saved, first):
    truth = saved(lines((frame, 1, 5 * frame, 0, 20, 20) for frame in range(9)))
    found = saved(lines((frame + first, 1, 5 * frame, 0, 20, 20) for frame in range(2, 9)), "found.txt")
    assert (evaluate(truth, found).tp, evaluate(truth, found).motp) == (7, 100)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8", "utf-8-sig"])
def test_text_as_excel_saves_it(saved, encoding):
    table = read_detections(saved("frame\tx\ty\tclass\tµm §§\r\n1\t2\t3\tKäfer\t4 €\r\n".encode(encoding), "table.txt"))
    assert (table.class_names, table["µm §§"].tolist()) == (("Käfer",), ["4 €"])


def test_imagej_manual_tracking(shared):
    tracks = read_tracks(shared / "data/formats/imagej-manual-tracking.csv")
    assert (len(np.unique(tracks.id)), tracks.frame.max(), tracks.centre[0].tolist()) == (40, 500, [130, 109])
    assert tracks.centre[tracks.id == 41][0].tolist() == [751, 43]  # where track 25 starts again


def test_trackmate_counts_from_0_under_four_header_rows(saved):
    header = (
        "LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME,RADIUS\n"
        + "Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame,Radius\n" * 2
        + ",,,(quality),(micron),(micron),(micron),(sec),,(micron)\n"
    )
    path = saved(header + "ID9,9,0,31.5,10.5,20,0,1.5,3,2\nID4,4,0,30,11,21,0,1,2,2\nID5,5,,9,1,1,0,1,2,2\n")
    tracks = read_tracks(path)
    assert (tracks.frame.tolist(), tracks.id.tolist(), tracks.class_names) == ([3, 4], [0, 0], ())
    assert (tracks.centre.tolist(), len(read_detections(path))) == ([[11, 21], [10.5, 20]], 3)


@pytest.mark.parametrize("name", ["{}", "clip_{:04}", "clip/{}.jpg"])
def test_coco_results(saved, name):
    mask = np.eye(3, 4)
    rows = [{"image_id": frame if name == "{}" else name.format(frame), "category_id": 3} for frame in (0, 10)]
    more = {"bbox": [1, 2, 3.5, 4], "score": 0.5, "keypoints": [1, 2, 2, 0, 0, 0]}
    more["segmentation"] = {"size": [3, 4], "counts": rle.encode([mask])[0]}
    table = read_detections(saved(json.dumps([row | more for row in rows]), "results.json"))
    assert (table.frame.tolist(), table.box[0].tolist(), table.class_id[0]) == ([1, 11], [1, 2, 4.5, 6], 3)
    np.testing.assert_array_equal(table.keypoints[0], [[1, 2, 1], [np.nan] * 3])
    assert (table.score[0], rle.decode(table.masks[1], (3, 4)).tolist()) == (0.5, mask.tolist())


def test_coco_annotations_and_plain_json(saved):
    images = [{"id": 70, "file_name": "img1/000000.jpg"}, {"id": 71, "file_name": "img1/000001.jpg"}]
    annotations = [{"id": 1, "image_id": 71, "category_id": 5, "track_id": 9, "bbox": [1, 2, 3, 4]}]
    whole = {"images": images, "annotations": annotations, "categories": [{"id": 5, "name": "ant"}]}
    tracks = read_tracks(saved(json.dumps(whole), "a.json"))
    assert (tracks.frame.tolist(), tracks.id.tolist(), tracks.class_names) == ([2], [9], ("ant",))
    for plain in [{"frame": 1, "x": 2, "y": 3.5}], {"frame": {"0": 1}, "x": [2], "y": [3.5]}:
        assert read_detections(saved(json.dumps(plain), "b.json")).centre.tolist() == [[2, 3.5]]
    assert len(read_detections(saved("[]", "c.json"))) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"image_id": 1, "bbox": [1, 2, 3]}]', "row 0: bbox"),
        ('[{"image_id": "cat", "bbox": [1, 2, 3, 4]}]', "'cat' does not end in a frame number"),
        ('[{"image_id": "a1", "bbox": [1, 2, 3, 4]}, {"image_id": "b2", "bbox": [1, 2, 3, 4]}]', "several sequences"),
        ('[{"image_id": 1,\n}]', "line 2"),
        ("[1, 2]", "not COCO's"),
        ("[" * 10**5, "nested too deeply"),
    ],
    ids=range(6),
)
def test_json_that_could_be_misread_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_detections(saved(text, "a.json"))


def test_yolo_labels(saved, tmp_path, caplog):
    saved("1 0.5 0.5 0.25 0.5 0.75 4\n", "labels/clip_10.txt")
    saved("0 0.25 0.25 0.5 0.5 0.5 3\n\n", "labels/clip_9.txt")
    saved("ant\nbee\n", "labels/classes.txt")
    tracks = read_tracks(tmp_path / "labels")
    assert (tracks.frame.tolist(), tracks.id.tolist(), tracks.score.tolist()) == ([9, 10], [3, 4], [0.5, 0.75])
    assert tracks.class_names == ("ant", "bee") and "stay fractions" in caplog.text
    saved("[Sequence]\nimWidth=80\nimHeight=40\n", "seqinfo.ini")
    assert read_detections(tmp_path / "labels").box.tolist() == [[0, 0, 40, 20], [30, 10, 50, 30]]
    saved("0 0.5 0.5 0.1 0.1\n0 50 50 10 10\n", "labels/clip_11.txt")
    with pytest.raises(InputError, match=r"clip_11\.txt, line 2: .*fractions"):
        read_detections(tmp_path / "labels")


def test_yolo_labels_follow_their_pictures(saved, tmp_path):
    cv2 = pytest.importorskip("cv2")
    saved("0 0.5 0.5 0.5 0.5\n", "labels/0105.txt")
    for name in ("0100", "0105"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.zeros((40, 80), np.uint8))
    table = read_detections(tmp_path / "labels", video=tmp_path)
    assert (table.frame.tolist(), table.box.tolist()) == ([2], [[20, 10, 60, 30]])


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files with setrlimit")
def test_a_full_disk_is_one_error_in_every_format(tmp_path):
    program = """if True:
        import importlib.util, resource, sys, numpy, trackline
        folder = sys.argv[1]
        tracks = trackline.Tracks.of(range(1, 2001), numpy.random.rand(2000, 4), id=[1] * 2000)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        for name in ["a.parquet", "a.csv", "a.jsonl", "a.txt"] + ["a.slp"] * bool(importlib.util.find_spec("sleap_io")):
            try:
                trackline.write_tracks(tracks, f"{folder}/{name}")
                print("wrote", name)
            except OSError as error:
                assert str(error).startswith(f"cannot write {folder}/{name}: File too large"), error
    """
    run = subprocess.run([sys.executable, "-B", "-c", program, tmp_path], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr, list(tmp_path.iterdir())) == (0, "", "", [])
