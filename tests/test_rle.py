import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline.rle import Runs, decode, encode


def blobs(seed):
    """Six masks of one size, among them an empty and a full one."""
    random = np.random.default_rng(seed)
    coarse = random.random((6, *random.integers(1, 7, 2))) < np.array([0, 1, 0.1, 0.3, 0.5, 0.9])[:, None, None]
    return coarse.repeat(random.integers(1, 40), axis=1).repeat(random.integers(1, 40), axis=2)


@given(st.integers(0, 10**6))
def test_masks_come_back_with_their_areas_and_overlaps(seed):
    masks = blobs(seed)
    texts = encode(masks)
    runs, (a, b) = Runs.parse(texts), np.indices((6, 6)).reshape(2, -1)
    assert np.array_equal([decode(text, masks.shape[1:]) for text in texts], masks)
    assert all(map(np.array_equal, runs, Runs.of(masks)))
    assert runs.areas().tolist() == masks.sum(axis=(1, 2)).tolist()
    assert runs.intersections(a, runs, b).tolist() == (masks[a] & masks[b]).sum(axis=(1, 2)).tolist()


@given(st.integers(0, 10**6))
def test_text_and_boxes_equal_those_of_pycocotools(seed):
    coco = pytest.importorskip("pycocotools.mask")
    masks = blobs(seed)
    theirs = coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
    assert encode(masks).tolist() == [each["counts"].decode() for each in theirs]
    box = np.nan_to_num(Runs.of(masks).boxes(masks.shape[1]))
    assert np.hstack([box[:, :2], box[:, 2:] - box[:, :2]]).tolist() == coco.toBbox(theirs).tolist()


def test_damaged_text_is_marked_and_spoils_no_neighbour():
    runs = Runs.parse([None, "12 3", "123", "1P", "", "1é", "11O", "o" * 30 + "0", "123"])
    assert runs.pixels.tolist() == [0, -1, 6, -1, 0, -1, -1, -1, 6]
    assert runs.areas().tolist() == [0, 0, 2, 0, 0, 0, 0, 0, 2]
    assert Runs.parse([]).boxes(5).shape == (0, 4)
