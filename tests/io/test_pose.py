import pickle

import numpy as np
import pytest

from trackline import InputError, Tracks, errors, read_detections, read_tracks, track, write_tracks
from trackline.tables import Footage, Skeleton

NAN = np.nan
KEYPOINTS = np.array([[[1, 2, 0.5], [5, 5, 1]], [[NAN] * 3, [7.25, 8, 0.75]], [[2, 2, 0.5], [6, 5, 1]]])
TRACKS = Tracks.of(
    [2, 2, 4],
    [[0, 0, 4, 4]] * 3,
    id=[1, 2, 1],
    extra={"keypoints": KEYPOINTS},
    skeleton=Skeleton(("nose", "=tail"), ((0, 1),)),
    footage=Footage(fps=25),
)


@pytest.fixture
def sleap_io():
    return pytest.importorskip("sleap_io")


@pytest.mark.parametrize("name", ["flies-pair.predictions.slp", "two-flies-noisy.slp"])
def test_a_sleap_file_is_written_again_with_all_that_it_held(shared, sleap_io, tmp_path, name):
    def content(path):
        labels = sleap_io.load_slp(str(path), open_videos=False)
        instances = [(frame.frame_idx, each) for frame in labels for each in frame if not each.is_empty]
        kinds = [
            (frame, each.track and each.track.name, type(each), getattr(each, "score", 0)) for frame, each in instances
        ]
        skeleton, video = labels.skeleton, labels.video
        about = skeleton.node_names, skeleton.edge_inds, skeleton.symmetry_inds, video.filename, video.backend_metadata
        return kinds, about, [each.numpy() for _, each in instances]

    source = shared / "data/formats" / name
    tracks = read_tracks(source)
    write_tracks(tracks, tmp_path / "out.slp")
    kinds, about, points = content(source)
    tracked = [place for place, kind in enumerate(kinds) if kind[1]]
    np.testing.assert_equal(
        content(tmp_path / "out.slp"), ([kinds[k] for k in tracked], about, [points[k] for k in tracked])
    )
    assert (tracks.frame[0], len(read_detections(source))) == (1, len(kinds))


@pytest.mark.parametrize(("name", "format"), [("a.slp", None), ("a.h5", None), ("a.csv", "dlc")])
def test_poses_come_back(tmp_path, request, name, format):
    if format is None:
        request.getfixturevalue("sleap_io")
    write_tracks(TRACKS, tmp_path / name, format=format)
    back = read_tracks(tmp_path / name)
    np.testing.assert_array_equal(back.keypoints, KEYPOINTS)
    assert (back.frame.tolist(), back.id.tolist(), back.keypoint_names) == ([2, 2, 4], [1, 2, 1], ("nose", "=tail"))
    write_tracks(Tracks.of([1], [[0, 0, 4, 2]], id=[1]), tmp_path / name, format=format)
    assert read_tracks(tmp_path / name).keypoints.tolist() == [[[2, 1, 1]]]


def test_the_command_gives_a_sleap_file_new_identities(shared, sleap_io, cli, tmp_path):
    source = shared / "data/formats/two-flies-noisy.slp"
    assert cli("track", source, "-o", tmp_path / "out.slp", "--count", 2).status == 0
    given, written = (sleap_io.load_slp(str(path), open_videos=False) for path in (source, tmp_path / "out.slp"))
    np.testing.assert_array_equal(
        *(labels.numpy()[:, np.argsort(labels.numpy()[0, :, 0, 0])] for labels in (written, given))
    )
    assert len(track(read_tracks(source), count=2)) == 256


def test_sleaps_analysis_files(shared):
    table = read_detections(shared / "data/formats/sleap.analysis.csv")
    assert (table.frame.tolist(), table.score.tolist(), list(table.extra)) == ([1], [1], ["keypoints"])
    assert table["B.x"] == pytest.approx([278.6352145])
    pytest.importorskip("sleap_io")
    table = read_detections(shared / "data/formats/sleap.analysis.h5")
    assert (table.frame.tolist(), table.score.tolist()) == ([1, 2, 3], pytest.approx([1, 2.8002987, 1]))
    assert (table.keypoint_names, table["top.x"][0]) == (("top", "front", "rear"), pytest.approx(322.8760098))


def test_deeplabcuts_labels(shared):
    one, several = (read_tracks(shared / f"data/formats/deeplabcut-{kind}.csv") for kind in ("one", "several"))
    assert (one.frame.tolist(), several.frame.tolist()) == ([1, 2, 4], [1, 1, 2, 2, 4])
    assert several["track_name"].tolist() == ["Animal1", "Animal2", "Animal1", "Animal2", "Animal1"]
    np.testing.assert_array_equal(several.keypoints[3], [[17, 18, 1], [NAN] * 3, [20, 21, 1]])


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_deeplabcuts_predictions(tmp_path, suffix):
    names = [("net", "a", part, coord) for part in ("nose", "tail", "ear") for coord in ("x", "y", "likelihood")]
    values, path = [[0, 0, 0.9, 4, 4, 0.8, 90, 90, 0.1], [-1] * 9], tmp_path / f"poses{suffix}"
    if suffix == ".csv":
        titles = ("scorer", "individuals", "bodyparts", "coords")
        rows = [*zip(titles, *names), *((frame, *row) for frame, row in enumerate(values, 5))]
        path.write_text("".join(";".join(map(str, row)).replace(".", ",") + "\n" for row in rows))
    else:
        pytest.importorskip("sleap_io")
        with pytest.importorskip("h5py").File(path, "w") as file:  # as pandas stores a table
            rows = np.array(list(enumerate(values, 5)), [("index", "i8"), ("values_block_0", "f8", 9)])
            table = file.create_dataset("df_with_missing/table", data=rows)
            table.attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(names, protocol=0))
    table = read_detections(path)
    assert (table.frame.tolist(), table.box.tolist(), table.score) == ([6], [[0, 0, 4, 4]], pytest.approx([0.6]))
    assert (table.keypoint_names, table.keypoints.ravel().tolist()) == (("nose", "tail", "ear"), values[0])


def test_a_damaged_file_and_several_videos_are_named(sleap_io, tmp_path):
    (tmp_path / "bad.slp").write_text("not HDF5")
    with pytest.raises(InputError, match=r"bad\.slp is damaged"):
        read_detections(tmp_path / "bad.slp")
    pose = sleap_io.Instance.from_numpy(np.ones((1, 2)), sleap_io.Skeleton(["nose"]))
    frames = [sleap_io.LabeledFrame(sleap_io.Video(name, open_backend=False), 0, [pose]) for name in ("a.mp4", "b.mp4")]
    sleap_io.save_slp(sleap_io.Labels(frames), str(tmp_path / "two.slp"))
    with pytest.raises(InputError, match="holds 2 videos"):
        read_detections(tmp_path / "two.slp")


def test_without_the_extra_the_error_names_the_format_and_the_command(monkeypatch, tmp_path):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    (tmp_path / "a.slp").touch()
    for act in (read_detections, lambda path: write_tracks(TRACKS, path)):
        with pytest.raises(errors.MissingExtraError, match=r"SLEAP's \.slp .*pip install .*\[pose\]"):
            act(tmp_path / "a.slp")


def test_movement_takes_the_tracks_and_opens_their_files(sleap_io, tmp_path):
    load = pytest.importorskip("movement.io.load_poses")
    for name, format in (("a.slp", None), ("a.h5", None), ("a.csv", "dlc")):
        write_tracks(TRACKS, tmp_path / name, format=format)
    opened = load.from_sleap_file(tmp_path / "a.slp"), load.from_sleap_file(tmp_path / "a.h5")
    for poses in (TRACKS.to_movement(), *opened, load.from_dlc_file(tmp_path / "a.csv")):
        assert poses.position.values[-1, :, :, 0].T.tolist() == KEYPOINTS[2, :, :2].tolist()
