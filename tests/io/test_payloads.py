import numpy as np
import pytest

from trackline import InputError, Tracks, read_detections, read_tracks, rle, write_tracks
from trackline.boxes import obb_corners
from trackline.tables import Evidence, Footage, Skeleton

NAN = np.nan
KEYPOINTS = np.array([[[1, 2, 0.5], [5, 5, 1]], [[NAN] * 3, [7.25, 8, 0.75]], [[NAN] * 3] * 2])
MASKS = np.zeros((3, 4, 6), bool)
MASKS[0, 1:3, 3:5] = MASKS[1, 0, 4] = True  # their text starts with = and @, as a formula does


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "to_polars", "to_pandas"])
def test_payloads_come_back_from_every_format_with_room(tmp_path, form):
    extra = {"keypoints": KEYPOINTS, "obb": np.array([[3, 3, 4, 2, 0.5], [7, 8, 2, 1, -1], [NAN] * 5])}
    extra |= {"mask": np.append(rle.encode(MASKS[:2]), None), "mask_size": np.array([[4, 6]] * 3)}
    tracks = Tracks.of([1, 2, 3], [[0, 0, 4, 4]] * 3, id=[1] * 3, extra=extra, skeleton=Skeleton(("nose", "tail tip")))
    if form.startswith("to_"):
        back = read_tracks(getattr(tracks, form)())
    else:
        write_tracks(tracks, tmp_path / f"out.{form}")
        back = read_tracks(tmp_path / f"out.{form}")
    assert (back.extra.keys(), back.keypoint_names) == (extra.keys(), ("nose", "tail tip"))
    np.testing.assert_array_equal(back.keypoints, KEYPOINTS)
    np.testing.assert_array_equal(back.obb, extra["obb"])
    assert np.array_equal(list(map(rle.decode, back.masks, back["mask_size"])), MASKS)
    assert (back.box.tolist(), back["nose.x"][0]) == (tracks.box.tolist(), 1)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_payloads_alone_give_the_boxes(form):
    obb = np.array([[10, 20, 8, 2, np.pi / 2]])
    assert read_detections({"frame": [1], "obb": form(obb)}).box == pytest.approx(np.array([[9, 16, 11, 24]]))
    assert obb_corners(obb)[0] == pytest.approx(np.array([[11, 16], [11, 24], [9, 24], [9, 16]]))
    assert read_detections({"frame": [1], "mask": form(MASKS[:1])}).box.tolist() == [[3, 1, 5, 3]]
    poses = read_detections({"frame": [1, 2], "keypoints": form(KEYPOINTS[:2, :, :2])})
    assert poses.box.tolist() == [[1, 1.5, 5, 5.5], [5.25, 6, 9.25, 10]]
    assert (poses.keypoint_names, poses.keypoints[0, :, 2].tolist()) == (("kp0", "kp1"), [1, 1])


def test_a_users_column_with_a_payloads_name_is_no_payload():
    table = read_detections({"frame": [1], "x": [1], "y": [1], "mask": ["yes"], "keypoints": [17], "obb": [1]})
    assert (table.masks, table.keypoints, table.obb, table["mask"][0]) == (None, None, None, "yes")


def test_a_mask_of_another_size_is_refused():
    with pytest.raises(InputError, match="row 0: mask is '123'"):
        read_detections({"frame": [1], "mask": ["123"], "mask_height": [4], "mask_width": [6]})


def test_tracks_end_in_their_centres_which_are_never_stale(tmp_path):
    tracks = Tracks.of([1], [[0.1, 0, 0.2, 4]], id=[1], extra={"cx": np.array([7]), "id_confidence": np.array([0.5])})
    write_tracks(tracks, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "frame,id,x,y,w,h,score,source,row,input_cx,id_confidence,cx,cy",
        "1,1,0.1,0,0.1,4,1,detected,-1,7,0.5,0.15,2",
    ]
    back = read_tracks(tracks.to_polars().drop("score"))
    assert (list(back.extra), back.score.tolist()) == (["input_cx", "id_confidence"], [1])


def test_tracks_as_one_array():
    tracks = Tracks.of([2, 2, 3], [[1, 2], [3, 4], [5, 6]], id=[9, 4, 9], footage=Footage(length=4))
    nothing = [[NAN] * 2] * 2
    np.testing.assert_array_equal(tracks.to_array(), [nothing, [[3, 4], [1, 2]], [[NAN, NAN], [5, 6]], nothing])
    assert tracks.to_array(KEYPOINTS).shape == (4, 2, 2, 3)
    with pytest.raises(InputError, match="1,000,000,000,000 frames"):
        Tracks.of([10**12], [[1, 2]], id=[1]).to_array()


def test_evidence_outlives_a_sort_but_not_the_loss_of_a_row():
    evidence = object.__new__(Evidence)
    tracks = Tracks.of([1, 2], [[1, 2]] * 2, id=[1, 1], evidence=evidence)
    assert [tracks.take(np.array(rows)).evidence for rows in ([1, 0], [0], [0, 0])] == [evidence, None, None]
