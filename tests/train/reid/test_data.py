import numpy as np
import pytest

from trackline import InputError, Tracks
from trackline.train.reid.crops import Crops, rank, thin

cv2 = pytest.importorskip("cv2")

from trackline.train.reid.sources import read_folder  # noqa: E402


def table(identity, camera=0, span=(0, 0)):
    count = len(identity)
    images = np.zeros((count, 1, 1, 3), np.uint8)
    return Crops(images, np.array(identity), np.broadcast_to(camera, count), np.broadcast_to(span, (count, 2)))


def pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), np.full((32, 16, 3), 99, np.uint8))


def test_market_folders(tmp_path):
    root = tmp_path / "Market-1501-v15.09.15"
    pictures(root / "bounding_box_train", "0002_c1s1_000451_03.jpg", "0007_c2s3_070952_01.jpg")
    pictures(root / "query", "0001_c1s1_001051_00.jpg")
    pictures(root / "bounding_box_test", "-1_c1s1_000401_03.jpg", "0000_c6s1_000151_01.jpg", "0001_c5s1_1_0.jpg.jpg")
    (root / "query/Thumbs.db").write_bytes(b"not a picture")
    training, (queries, gallery) = read_folder(tmp_path)
    assert training.images.shape == (2, 128, 64, 3)
    assert (training.identity.tolist(), training.camera.tolist()) == ([2, 7], [1, 2])
    assert (queries.identity.tolist(), gallery.identity.tolist(), gallery.camera.tolist()) == ([1], [0, 1], [6, 5])


def test_mars_tracklets_are_thinned(tmp_path):
    frames = [f"0001/0001C1T0001F{frame:03}.jpg" for frame in range(1, 21)]
    pictures(tmp_path / "bbox_train", *frames, "0001/0001C3T0002F001.jpg", "0003/0003C2T0001F001.jpg")
    training, test = read_folder(tmp_path)
    assert (training.identity.tolist(), training.camera.tolist(), test) == ([1] * 9 + [3], [1] * 8 + [3, 2], None)


@pytest.mark.parametrize("content", [b"", b"\xff\xd8\xff\xe0 cut short"])
def test_an_unreadable_picture_is_named(tmp_path, content):
    pictures(tmp_path, "ann/1.png", "bob/1.png")
    assert read_folder(tmp_path)[0].identity.tolist() == [1, 2]
    (tmp_path / "bob/2.jpg").write_bytes(content)
    with pytest.raises(InputError, match=r"2\.jpg is not a readable picture"):
        read_folder(tmp_path)


def test_crops_are_cut_where_no_other_track_covers_them(tmp_path):
    pytest.importorskip("av")
    from trackline.train.reid.sources import cut_crops

    for frame in range(1, 11):
        cv2.imwrite(str(tmp_path / f"{frame:02}.png"), np.full((40, 80, 3), 10 * frame, np.uint8))
    frames = np.tile(np.arange(1, 11), 2)
    boxes = [[0, 0, 20, 40]] * 10 + [[40, 0, 60, 40]] * 8 + [[5, 0, 25, 40]] * 2
    crops = cut_crops(tmp_path, Tracks.of(frames, boxes, id=np.repeat([7, 9], 10)))
    assert crops.images[crops.identity == 1, 0, 0, 0].tolist() == list(range(10, 90, 10))
    assert crops.camera[crops.identity == 1].tolist() == [0] * 5 + [1] * 3
    with pytest.raises(InputError, match="has 10 frames"):
        cut_crops(tmp_path, Tracks.of(frames + 5, boxes, id=np.repeat([7, 9], 10)))


def test_batches_are_balanced_among_tracks_seen_together():
    identity = np.repeat([0, 1, 2, 3, 4], [9, 2, 5, 5, 5])
    crops = table(identity, span=np.array([[1, 10], [5, 20], [30, 40], [40, 50], [90, 99]])[identity])
    assert crops.rivals(np.array([0, 3])).tolist() == [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]]
    for seed in range(10):
        rows, classes = crops.draw_batch(2, 4, np.random.default_rng(seed))
        assert sorted(identity[rows]) == sorted(classes) in ([0] * 4 + [1] * 4, [2] * 4 + [3] * 4)


def test_thinning_is_even():
    assert thin(np.array([5] * 9 + [2] * 2), 3).tolist() == [0, 3, 6, 9, 10]


def test_ranking_follows_markets_protocol():
    gallery, similarity = table([1, 0, 1, 2, 1], [1, 2, 2, 2, 3]), np.array([[0.9], [0.8], [0.7], [0.6], [0.5]])
    # For identity 1 the first picture is from its own camera, leaving wrong, right, wrong, right. 3 has no match.
    assert rank(table([1, 3], 1), np.ones((2, 1)), gallery, similarity) == (0, (1 / 2 + 2 / 4) / 2 * 100, 1)
    assert rank(table([1], 2), np.ones((1, 1)), gallery, similarity) == (100, (1 + 2 / 4) / 2 * 100, 1)
    assert rank(table([1], 2), np.ones((1, 1)), gallery, np.ones((5, 1))).rank1 == 0
