"""The three jobs, from start to export, in a browser."""

import numpy as np
import polars as pl
import pytest

av, cv2, *_ = (pytest.importorskip(name) for name in ("av", "cv2", "fastapi", "uvicorn", "jinja2"))

from tests.analysis.scenes import scene, straight  # noqa: E402
from tests.review.serving import Screen, Server  # noqa: E402
from trackline import read_tracks, write_tracks  # noqa: E402
from trackline.io.video import Video  # noqa: E402
from trackline.pipeline.config import read_config  # noqa: E402

SIZE = (320, 200)
HOSTILE = "<img src=x onerror=console.error(1)>'&"


def film(path, paths, frames=40, radius=7):
    """Patterned discs on a light ground, at 10 frames a second. The corner's grey is five times the frame's number."""
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", rate=10, width=SIZE[0], height=SIZE[1], options={"crf": "12", "g": "12"})
        for frame in range(1, frames + 1):
            image = np.full((SIZE[1], SIZE[0], 3), 200, np.uint8)
            image[:16, :16] = 5 * frame
            for x, y in (np.round(each[frame]).astype(int).tolist() for each in paths.values() if frame in each):
                cv2.circle(image, (x, y), radius, (20, 20, 20), -1)
                cv2.circle(image, (x + radius // 3, y - radius // 3), radius // 3, (70, 70, 70), -1)
            out.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        out.mux(stream.encode())
    return path


def test_set_up_a_plate_track_it_and_export(browser, tmp_path):
    every = range(1, 41)
    video = film(
        tmp_path / "plate.mp4", {1: straight(every, (40, 100), (2, 0)), 2: straight(every, (240, 50), (0, 2.5))}
    )
    with Server(video) as server:
        screen = Screen(browser, server.address, SIZE)
        screen.press("Grid")
        screen.drag((20, 20), (300, 180))
        screen.type("Columns", 2)
        screen.type("Rows", 4)
        assert screen.page.get_by_label("Shape").input_value() == "rectangle"
        screen.type("Rows", 1)
        screen.type("Animals in each arena", 1)
        screen.press("Scale")
        screen.drag((60, 190), (160, 190))
        screen.type("Length", "12,5")
        screen.press("Line")
        screen.drag((80, 150), (80, 50))
        screen.press("Zone")
        screen.press("Polygon")
        for corner in ((210, 100), (270, 100), (270, 170), (210, 170), (210, 100)):
            screen.click(*corner)
        screen.type("Zone name", HOSTILE)
        screen.press("See what the detector sees")
        screen.page.get_by_alt_text("The detector's view").wait_for()
        screen.press("Close")
        screen.press("Track the video")
        screen.press("Export the results")
        screen.see("Saved in")
        assert not screen.errors
        assert "sandbox" in server.ask("exports/plate-report.html")[1]["content-security-policy"]
    folder = tmp_path / "plate-review"
    options = read_config(folder / "settings.toml")
    assert [(arena.name, arena.count) for arena in options.arenas] == [("A1", 1), ("A2", 1)]
    assert options.arenas[1].numbers == pytest.approx((230, 100, 66.5), abs=1)
    assert (options.scale, options.zones[0].name) == (pytest.approx(8, rel=0.01), HOSTILE)
    measured = pl.read_csv(folder / "plate-per-track.csv").sort("arena")
    assert measured["distance_mm"].to_list() == pytest.approx([78 / 8, 97.5 / 8], rel=0.05)
    assert measured.select("crossings_line_1_in", f"visits_{HOSTILE}").rows() == [(1, 0), (0, 1)]
    assert {path.suffix for path in tmp_path.rglob("*.*") if path.is_file() and path != video} <= {
        *(".toml", ".json", ".parquet", ".csv", ".html", ".done")
    }


def test_correct_tracks_through_a_reload_a_second_tab_and_a_killed_server(browser, tmp_path):
    every = range(1, 41)
    truth = {
        1: straight(every, (60, 60), (4, 0)),
        2: straight(every, (220, 62), (-4, 0)),
        3: straight(every, (60, 150), (4, 0)),
    }
    video = film(tmp_path / f"{HOSTILE}.mp4", truth)

    def part(id, first, last):
        return {frame: truth[id][frame] for frame in range(first, last + 1)}

    found = {
        1: part(1, 1, 20) | part(2, 21, 40),
        2: part(2, 1, 20) | part(1, 21, 40),
        3: part(3, 1, 14),
        4: part(3, 17, 40),
    }
    write_tracks(scene(found | {5: dict.fromkeys(every, (280, 110))}, side=16), table := tmp_path / "tracks.csv")
    original = table.read_bytes()
    with Server(video, table, "-o", tmp_path / "out") as server:
        screen = Screen(browser, server.address, SIZE, window=(600, 800))
        page = screen.page
        assert page.locator("h1").text_content().endswith(f"{HOSTILE}.mp4")
        for frame in (30, 7):
            screen.go_to(frame)
            assert screen.colour(6, 6)[0] == pytest.approx(5 * frame - 2, abs=2.4)  # the quick conversion is darker
        page.keyboard.press("ArrowLeft")
        page.wait_for_selector('#stage[data-frame="6"]')
        assert screen.colour(6, 6)[0] == pytest.approx(28, abs=2.4)
        page.keyboard.press("Shift+ArrowRight")
        screen.click(280, 110)
        page.keyboard.press("Delete")
        screen.see("Done: delete 5")
        screen.press("Start checking")
        screen.see("1 and 2 meet")
        screen.press("Pause")
        page.keyboard.press("f")
        screen.see("3 ends, and 4 begins nearby")
        page.keyboard.press("Control+z")
        screen.see("Undone: swap 1 and 2 from frame 21 on")
        screen.see("1 and 2 meet")
        screen.press("Swap 1 and 2")
        screen.see("1 of 2 checked")
        page.reload()
        screen.see("1 of 2 checked")
        other = Screen(browser, server.address, SIZE)
        other.go_to(10)
        other.click(96, 150)
        other.go_to(40)
        other.click(216, 150)
        other.press("Join")
        screen.see("2 of 2 checked")
        screen.press("Undo")
        other.see("1 of 2 checked")
        server.process.kill()
        screen.see("trackline has stopped")
        assert not screen.errors + other.errors
    with Server(video, table, "-o", tmp_path / "out") as server:
        screen = Screen(browser, server.address, SIZE)
        screen.see("1 of 2 checked")
        screen.page.keyboard.press("Control+y")
        screen.see("All checked")
        screen.press("Export the results")
        screen.see("Saved in")
    corrected = read_tracks(tmp_path / f"out/{HOSTILE}-tracks.csv")
    assert len(corrected) == 118
    assert corrected.centre == pytest.approx(
        np.array([truth[id][frame] for id, frame in zip(corrected.id, corrected.frame)])
    )
    assert table.read_bytes() == original


def test_correct_masks_and_export_what_was_shown(browser, tmp_path):
    every = range(1, 21)
    faces = {id: straight(every, (50 + 80 * id, 60), (1, 1)) for id in (0, 1, 2)}
    video = film(tmp_path / "street.mp4", faces, frames=20, radius=15)
    boxes = [(frame, id + 1, *np.subtract(faces[id][frame], 20)) for frame in every for id in (0, 1)]
    boxes += [(frame, 3, 30, 140) for frame in range(5, 15)]
    rows = "".join(f"{frame},{id},{x},{y},40,40,320x200x20\n" for frame, id, x, y in boxes)
    (tmp_path / "masks.csv").write_text(f"frame,id,x,y,w,h,footage\n{rows}")
    with Server(video, tmp_path / "masks.csv") as server:
        screen = Screen(browser, server.address, SIZE)
        page = screen.page
        page.get_by_alt_text("Mask 3").wait_for()
        screen.press("Go to the riskiest moments")
        page.wait_for_selector('#stage[data-frame="4"], #stage[data-frame="15"]')
        page.keyboard.press("Escape")
        screen.press("False alarm", page.get_by_role("group", name="Mask 3"))
        screen.press("Leave visible", page.get_by_role("group", name="Mask 2"))
        screen.go_to(10)
        screen.press("Follow a box")
        screen.drag((203, 53), (235, 85))
        screen.see("Followed from frame 1 to 20")
        screen.go_to(11)
        spots = [faces[0][11], faces[1][11], faces[2][11], (50, 160)]
        assert [screen.colour(x - 4, y + 4)[1] for x, y in spots] == pytest.approx([128, 20, 128, 200], abs=6)
        screen.press("Export the anonymised copy")
        screen.see("Saved in")
        screen.press("Hide", page.get_by_role("group", name="Mask 2"))
        screen.see("These files lack your latest changes")
        screen.press("Undo")
        screen.see("Saved in")
        page.get_by_label("Paint with").select_option("mosaic")
        page.get_by_label("Keep sound and voices").uncheck()
        screen.see("These files lack your latest changes")
        screen.see("All saved")
        page.reload()
        assert page.get_by_label("Paint with").input_value() == "mosaic"
        assert not page.get_by_label("Keep sound and voices").is_checked()
        assert not screen.errors
    for frame in Video(tmp_path / "street-review/street-anonymised.mp4").frames():
        spots = [*(faces[id][frame.number] for id in faces), (50, 160)]
        assert [int(frame.bgr()[y + 4, x - 4, 1]) for x, y in spots] == pytest.approx([128, 20, 128, 200], abs=6)
    assert pl.read_csv(tmp_path / "street-review/street-masks.csv")["id"].unique().sort().to_list() == [1, 4]


def test_a_damaged_file_and_a_failed_run_are_explained_in_the_page(browser, tmp_path):
    video = film(tmp_path / "a.mp4", {}, frames=5)
    (tmp_path / "t.csv").write_text("frame,id,x,y,w,h\n1,1,5,5,9,9\n2,1,oops,5,9,9\n")
    with Server(video, tmp_path / "t.csv") as server:
        screen = Screen(browser, server.address, SIZE)
        screen.see("t.csv, line 3")
        video.write_bytes(b"no video")
        screen.press("Track the video")
        screen.see("a.mp4 cannot be read")
        screen.see("Nothing was lost")
        assert not screen.errors
