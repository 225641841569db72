import json
from contextlib import closing

import numpy as np
import pytest

av, cv2, *_ = (pytest.importorskip(name) for name in ("av", "cv2", "fastapi", "uvicorn", "jinja2"))

from tests.analysis.scenes import scene, straight  # noqa: E402
from tests.io.clips import make_clip  # noqa: E402
from tests.review.serving import Server  # noqa: E402
from trackline import edit, read_tracks, write_tracks  # noqa: E402
from trackline.io.video import Video  # noqa: E402
from trackline.pipeline.config import read_config  # noqa: E402
from trackline.review.frames import Frames  # noqa: E402
from trackline.review.journal import Edit, Journal, Move, Result, Settings  # noqa: E402
from trackline.review.session import Session  # noqa: E402
from trackline.review.tracks import TrackDocument, first_rows  # noqa: E402

SETTINGS = "# mine\nmax_speed = 500\n[zones.nest]\ncircle = [20, 20, 10]\n"
SHUTTLE = {
    1: [(x, 30) for x in (*range(10, 71, 5), *range(65, 9, -5))],
    2: [(40, 31)] * 25,
    3: straight(range(1, 26), (9, 60), (1, 0)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    make_clip(folder / "a.mp4", count=25, rate=10)
    write_tracks(scene(SHUTTLE), folder / "t.csv")
    (folder / "s.toml").write_text(SETTINGS)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder / "a.mp4", folder / "t.csv", "--config", folder / "s.toml") as running:
        yield running


def test_only_its_own_page_with_the_token_is_answered(server):
    assert server.address.startswith("http://127.0.0.1:")
    assert server.ask("frame/1", origin=f"http://127.0.0.1:{server.port}")[0] == 200
    assert server.ask(server.root[:-1])[1]["location"] == server.root
    for path in ("/", "/state", "/frame/1", f"{server.root[:-2]}/state", "/%C3%A9/state"):
        assert server.ask(path)[0] == 403
    for headers in ({"host": f"other.test:{server.port}"}, {"origin": "http://other.test"}, {"origin": "null"}):
        assert server.ask("frame/1", **headers)[0] == server.ask("cancel", {}, **headers)[0] == 403


@pytest.mark.parametrize(
    "path",
    ["../server.py", "..%2Fserver.py", "tsconfig.json", "exports/..%2Ft.csv", "exports/work", "a.mp4", "openapi.json"],
)
def test_no_other_file_is_served(server, path):
    assert server.ask(path)[0] == 404


def test_a_frame_comes_with_its_marks_and_is_never_cached(server):
    server.settled()
    _, headers, body = server.ask("frame/3")
    marks, picture = body.split(b"\n", 1)
    assert json.loads(marks)["rows"][0] == [1, 15, 25, 25, 35, 0]
    assert cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR).shape[2] == 3
    assert headers["cache-control"] == server.ask("")[1]["cache-control"] == "no-store"
    assert "no frame 26" in server.ask("frame/26")[2].decode()


def test_a_refused_or_stale_step_changes_nothing(server):
    before = server.settled()
    assert "both tracks are detected" in server.post("do", do="edit", text="join 1 2")["error"]
    assert "no area" in server.post("do", do="settings", table={"zones": {"z": {"circle": [1, 1, 0]}}})["error"]
    assert server.ask(f"do?revision={before['revision'] - 1}", {"do": "edit", "text": "delete 1"})[0] == 409
    after = server.settled()
    assert (after["revision"], after["tracks"]) == (before["revision"], before["tracks"])


def test_saving_settings_keeps_the_other_options_and_the_original_file(server, folder):
    table = server.settled()["settings"]["table"]
    in_line = {"picture": [[k, k] for k in range(4)], "world": [[0, 0], [1, 0], [1, 1], [0, 1]]}
    assert (
        "in a line"
        in server.post("do", do="settings", table=table | {"count": 3, "ground": in_line})["settings"]["ground"]
    )
    options = read_config(folder / "s.toml")
    assert (options.count, options.max_speed, options.zones[0].name, options.ground) == (3, 500, "nest", None)
    assert (folder / "s.toml.1.bak").read_text() == SETTINGS
    server.post("do", do="undo")
    assert read_config(folder / "s.toml").count is None


def test_a_cancelled_run_changes_nothing(server, folder):
    before = server.settled()
    assert json.loads(server.ask(f"start/track?revision={before['revision']}", {})[2])["job"]["state"] == "running"
    assert json.loads(server.ask("cancel", {})[2])["job"]["state"] == "cancelled"
    assert server.settled()["tracks"] == before["tracks"]
    assert not list(folder.rglob("*.parquet"))


def test_edits_equal_those_of_the_library_and_later_doubts_follow_them(folder):
    document = TrackDocument(folder / "t.csv", Video(folder / "a.mp4"))
    document.find_doubts()
    texts = ["swap 1 3 from 12", "split 2 from 23", "delete 1 from 20", "join 1 4"]
    for count in (4, 1):
        document.apply([Edit(text=text) for text in texts[:count]])
        expected = edit(read_tracks(folder / "t.csv"), *texts[:count])
        kept = document.ids >= 0
        found = np.column_stack([document.table.frame, document.ids, document.table.box])[kept]
        assert sorted(found.tolist()) == np.column_stack([expected.frame, expected.id, expected.box]).tolist()
    assert sorted(doubt["edit"] for doubt in document.summary()["doubts"]) == ["swap 1 2 from 7", "swap 3 2 from 19"]


@pytest.mark.parametrize("source", [("a.mp4", {"turn": (90, False)}), ("a.ts", {}), ("a.mkv", {})], ids=str)
def test_any_order_of_frames_gives_those_of_plain_reading(tmp_path, source):
    path = make_clip(tmp_path / source[0], count=28, **source[1])
    plain, frames = [frame.bgr() for frame in Video(path).frames()], Frames(Video(path))
    frames._room = 6
    for number in (1, 2, 27, 26, 25, 21, 20, 9, 10, 11, 28, 3):
        assert (frames.get(number).bgr() == plain[number - 1]).all()
    frames.close()


def test_fast_playing_after_a_jump_reads_on_and_does_not_seek_each_frame(folder, monkeypatch):
    video, sought = Video(folder / "a.mp4"), []
    monkeypatch.setattr(video, "key_frames", lambda: [1, 13])
    monkeypatch.setattr(video, "pick", lambda numbers: sought.extend(numbers) or Video.pick(video, numbers))
    with closing(Frames(video)) as frames:
        assert [frames.get(number).number for number in (5, 9, 13, 17)] == [5, 9, 13, 17]
    assert sought == [5]


@pytest.mark.parametrize("name", ["t.csv", "t.txt", "t.parquet"])
def test_the_first_screen_of_a_long_table_needs_only_its_first_rows(folder, tmp_path, monkeypatch, name):
    for constant, value in {"_LONG_BYTES": 0, "_FIRST_BYTES": 600, "_FIRST_ROWS": 12}.items():
        monkeypatch.setattr(f"trackline.review.tracks.{constant}", value)
    monkeypatch.setattr("trackline.review.session._FIRST_SCREEN_SECONDS", 60)
    monkeypatch.setattr(TrackDocument, "find_doubts", lambda self: None)
    write_tracks(scene(SHUTTLE), table := tmp_path / name)
    with closing(Session(folder / "a.mp4", table, masks=False, config=None, folder=tmp_path)) as session:
        assert session.status(-1)["state"]["loading"]
        assert 9 <= len(first_rows(table, session.video)) < 75
        assert session.frame(3, 64, "tracks", None)[0]["rows"][0] == [1, 15, 25, 25, 35, 0]
    (damaged := tmp_path / f"damaged-{name}").write_text("no,table\n" * 99)
    assert first_rows(damaged, session.video) is None


def test_a_damaged_journal_is_kept_and_a_stored_one_opens(tmp_path):
    (path := tmp_path / "j.json").write_text('{"format": 1, "steps": [{"do": "sett')
    assert Journal.read(path).done == 0
    assert (tmp_path / "j.json.1.bak").exists()
    steps = [{"do": "settings", "table": {}}, {"do": "tracks", "file": "a.parquet"}, {"do": "edit", "text": "delete 1"}]
    path.write_text(json.dumps({"format": 1, "revision": 3, "done": 3, "steps": steps}))
    assert Journal.read(path).history("tracks") == ("a.parquet", [Edit(text="delete 1")])


def test_a_review_reopens_at_the_job_that_was_worked_on_last():
    journal = Journal().after(Settings(table={}))
    assert journal.latest_kind() is None
    journal = journal.after(Result(do="tracks", file="a.csv")).after(Result(do="masks", file="b.csv"))
    assert journal.after(Settings(table={})).latest_kind() == "masks"
    assert journal.after(Move(do="undo")).latest_kind() == "tracks"


def test_a_missing_input_stops_the_command(cli, folder):
    assert cli("review", folder / "none.mp4", "--no-browser").status == 2
    assert "none.csv is no file" in cli("review", folder / "a.mp4", folder / "none.csv", "--no-browser").err
