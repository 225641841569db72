from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.privacy.scenes import B, is_painted, moved, played, save, scene, table, texture
from trackline import Tracks, anonymize, plan_masks
from trackline.privacy.mask_file import read_masks
from trackline.privacy.review import risky_moments, write_review
from trackline.tables import Footage


@pytest.mark.parametrize(
    "text",
    [
        "frame,id,x,y,w,h,source\n2,1,10.5,20,30,40,detected\n1,1,5,6,7,8,filled\n",
        "\ufeffMy masks\r\nFrame;ID;X;Y;W;H;Source\r\n\r\n2;1;10,5;20;30;40;detected\r\n1.0;;5;6;7;8;by hand\r\n",
        "h\tw\ty\tx\tframe\n40\t30\t20\t10.5\t2\n8\t7\t6\t5\t1\n",
        "frame,id,x,y,w,h,source,time\n2,-1,10.5,20,30,40,detected,0\n1,extra,5,6,7,8,detected,\n",
    ],
)
def test_every_row_of_an_edited_file_is_a_mask(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    masks = read_masks(tmp_path / "m.csv")
    assert masks.frame.tolist() == [1, 2]
    assert masks.box.tolist() == [[5, 6, 12, 14], [10.5, 20, 40.5, 60]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("1,1,10,10,20,20,0.9\n", "--detections"),
        ("frame,x,y,w,h\n1,5,5,9,9\n2,,,,\n", "line 3"),
        ("frame,x,y,w,h\n1,5,5,-9,9\n", "line 2: w is '-9'"),
        ("frame,x,y,w,h\n0,5,5,9,9\n", "count from 1"),
        ("frame,x,y,w,h\n03-Jan,5,5,9,9\n", "line 2"),
        ("frame,x,y,w,h\n3-1,5,5,9,9\n", "line 2: frame is '3-1': the range ends before"),
        ("frame,x,y,w,h\n1-999999999999,5,5,9,9\n", "may hold"),
        ("frame,x,y,w,h\n2-4,5,5,9,9\n", "has 3 frames"),
        ("frame,x,y,w,h,source\n1,900,700,90,90,follow\n", "line 2: the rectangle to follow"),
        ("frame,x,y\n1,5,5\n", "rectangle"),
        ("frame,x,y,w,h\n4,5,5,9,9\n", "has 3 frames"),
        ("frame,x,y,w,h\n1,0.2,0.2,0.1,0.1\n", "multiply"),
        ("frame,x,y,w,h\n1,900,700,90,90\n", "outside"),
    ],
)
def test_a_doubtful_file_is_refused(cli, tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    video = save(tmp_path / "in.mp4", [scene()] * 3)
    result = cli("anonymize", video, "-o", tmp_path / "o.mp4", "--masks", tmp_path / "m.csv")
    assert result.status == 2 and message in result.err
    assert not (tmp_path / "o.mp4").exists()


def test_a_written_file_reads_back_and_is_not_replaced_unasked(cli, tmp_path):
    (tmp_path / "d.txt").write_text("".join(f"{f},-1,{100 + f},100,40,80,0.9\n" for f in range(3, 9)))
    command = ("masks", tmp_path / "d.txt", "-o", tmp_path / "m.csv")
    assert [cli(*command).status, cli(*command).status] == [0, 2]
    assert (tmp_path / "m.csv").read_text().startswith("frame,id,x,y,w,h,source")
    assert np.allclose(read_masks(tmp_path / "m.csv").box, plan_masks(tmp_path / "d.txt").box, atol=0.011)


def test_masks_planned_without_the_video_may_coast_past_its_end(cli, tmp_path):
    (tmp_path / "d.txt").write_text("".join(f"{f},-1,100,100,40,80,0.9\n" for f in (1, 2, 3)))
    cli("masks", tmp_path / "d.txt", "-o", tmp_path / "m.csv")
    video = save(tmp_path / "in.mp4", [scene()] * 3)
    assert read_masks(tmp_path / "m.csv").frame.max() > 3
    assert cli("anonymize", video, "-o", tmp_path / "o.mp4", "--masks", tmp_path / "m.csv").status == 0
    assert all(is_painted(image, B) for image in played(tmp_path / "o.mp4"))


def test_the_review_lists_long_bridges_first_and_keeps_names_as_text(tmp_path):
    masks = plan_masks(table([(f, B) for f in (*range(1, 31), *range(61, 91))], length=200), bridge=2)
    bridge, end = risky_moments(masks)
    assert (bridge.frame, bridge.reason) == (45, "is not detected for 1.0 s")
    assert end.frame == masks.frame.max() + 1 and "mid-picture" in end.reason
    write_review(masks, None, tmp_path / "r.html", title="<script>")
    page = (tmp_path / "r.html").read_text()
    assert "0:01.47" in page and "<script>" not in page


def test_a_file_of_format_1_is_painted(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/masks-format-1.csv"
    masks = anonymize(save(tmp_path / "in.mp4", [scene()] * 8), tmp_path / "o.mp4", masks=stored)
    assert masks.source.tolist() == [1, 0, 0, 0, 1, 0, 1, 1] and set(masks.id) == {1}
    assert masks.box[[0, 7]].tolist() == [[96, 86, 161, 194], [116, 86, 179, 194]]
    assert all(is_painted(image, box) for image, box in zip(played(tmp_path / "o.mp4"), masks.box))


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y,w,h\n2-4,5,6,7,8\n3,1,1,2,2\n",
        "Frame;X;Y;W;H\n2 to 4;5;6;7;8\n3;1;1;2;2\n",
        "frame,last_frame,x,y,w,h\n2,4,5,6,7,8\n3,,1,1,2,2\n",
    ],
)
def test_a_row_may_cover_a_range_of_frames(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    masks = read_masks(tmp_path / "m.csv")
    assert list(zip(masks.frame, masks.box[:, 0])) == [(2, 5), (3, 5), (3, 1), (4, 5)]


@pytest.mark.parametrize(("frames", "covered"), [("20", range(1, 41)), ("20-25", range(20, 26))])
def test_one_rectangle_is_followed_as_the_object_turns_and_grows(tmp_path, frames, covered):
    images, boxes, plate = [], [], texture(60, 24, 1)
    for f in range(1, 41):
        place = cv2.getRotationMatrix2D((30, 12), 1.5 * (f - 20), 1.02 ** (f - 20)) + [[0, 0, 70 + 3 * f], [0, 0, 100]]
        images.append(cv2.warpAffine(plate, place, (320, 240), scene(), borderMode=cv2.BORDER_TRANSPARENT))
        corners = np.array([[0, 0, 1], [60, 0, 1], [0, 24, 1], [60, 24, 1]]) @ place.T
        boxes.append(np.append(corners.min(axis=0), corners.max(axis=0)))
    (tmp_path / "m.csv").write_text(f"frame,id,x,y,w,h,source\n1,7,0,0,9,9,detected\n{frames},,130,100,60,24,Follow\n")
    masks = anonymize(save(tmp_path / "in.mp4", images + [scene()] * 20), tmp_path / "o.mp4", masks=tmp_path / "m.csv")
    shown = played(tmp_path / "o.mp4")
    assert [f for f in range(1, 41) if is_painted(shown[f - 1], boxes[f - 1])] == list(covered)
    assert set(masks.id) == {7, 8} and masks.frame.max() <= 50


def test_the_review_shows_a_crowded_cut_once_and_last():
    rows = [(f, 10 * (f > 30) + k) for f in range(1, 61) for k in range(1, 6) if (f, k) < (45, 0) or k > 1]
    frame, id = np.array(rows).T
    masks = Tracks.of(frame, [moved(B, 50 * (k % 10)) for k in id], id=id, footage=table([]).footage)
    end, cut = risky_moments(masks)
    assert (end.frame, end.id) == (45, 11) and cut.reason.endswith("at a cut")


def test_two_tracks_that_end_together_in_different_places_are_both_listed():
    frames, boxes = np.repeat(np.arange(1, 31), 3), [[50, 50, 80, 80], [60, 50, 90, 80], [300, 50, 330, 80]] * 30
    masks = Tracks.of(frames, boxes, id=[1, 2, 3] * 30, footage=Footage(fps=30, length=90, size=(640, 360)))
    assert [(moment.frame, moment.id) for moment in risky_moments(masks)] == [(31, 1), (31, 3)]
