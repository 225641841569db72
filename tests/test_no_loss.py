"""No command destroys a file, other than its own unchanged output for the same input."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trackline
from tests.pipeline.jobs import shout_all
from trackline.cli.main import _COMMANDS
from trackline.demo.walks import walk

FIXTURES = Path(__file__).parent / "pipeline/fixtures"
SORT = "--tracker bytetrack"
WRITERS = {
    f"track a.csv {SORT} -o": "out.txt",
    f"track a.csv {SORT} --save-config": "out.toml",
    f"track a.mp4 --detections a.csv {SORT} --render": "out.mp4",
    "track a.mp4 --preview": "out.png",
    "refine a.csv -o": "out.parquet",
    "edit a.csv 'delete 1' -o": "out.csv",
    "measure a.csv -o": "out.csv",
    "measure a.csv --frames": "out.csv",
    "render a.mp4 a.csv -o": "out.mp4",
    "report a.csv -o": "out.html",
    "masks a.csv --policy hold --overwrite -o": "out.csv",
    "masks a.csv --policy hold --review": "out.html",
    f"tune set {SORT} --trials 1 -o": "out.toml",
    "train rnn --steps 1 --batch 1 --frames 3 --hidden 4 --lstm-hidden 4 -o": "out.npz",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed, name in enumerate("ab"):
        truth = walk(seed=seed, count=2, frames=12, size=(160, 120)).truth()
        for path in (f"{name}.csv", f"set/{name}/gt/gt.txt", f"set/{name}/det/det.txt"):
            trackline.write_tracks(truth, folder / path)
    return folder


@pytest.fixture
def run(inputs, tmp_path, monkeypatch, cli):
    """Runs a command line in a folder with the tables a.csv and b.csv, and the video a.mp4 if the line names it."""
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        if "a.mp4" in line and not Path("a.mp4").exists():
            pytest.importorskip("av")
            from trackline.demo.insects import simulate

            simulate("a.mp4", count=2, frames=12, size=(160, 120))
        outcome = cli(*shlex.split(line))
        if "this needs" in outcome.err:
            pytest.skip(outcome.err)
        assert outcome.status == status, outcome.err
        return outcome.err

    return run


def kept(folder="."):
    return [path.read_bytes() for path in sorted(Path(folder).glob("*.bak"))]


def test_every_command_that_writes_is_tried_here():
    names = {command.__name__.removesuffix("_command") for command in _COMMANDS}
    assert names - {line.split()[0] for line in WRITERS} <= {"eval", "anonymize", "demo", "review"}


@pytest.mark.parametrize("line", WRITERS)
def test_a_foreign_file_is_set_aside_and_an_own_one_replaced(run, line):
    out = Path(WRITERS[line])
    out.write_bytes(b"mine")
    out.chmod(0o640)
    assert f"kept as {out}.1.bak" in run(f"{line} {out}")
    assert "kept as" not in run(f"{line} {out}")
    assert kept() == [b"mine"]
    assert out.read_bytes() != b"mine"
    assert out.stat().st_mode & 0o777 == 0o640


def test_the_demo_keeps_a_file_of_the_same_name(run, monkeypatch):
    monkeypatch.setattr("trackline.errors.find_spec", lambda name: None)
    Path("insects-tracks.csv").write_bytes(b"mine")
    run("demo -o . --frames 30")
    run("demo -o . --frames 30 --seed 1")
    assert kept() == [b"mine"]


def test_new_settings_and_a_corrected_table_are_the_same_input_but_another_table_is_not(run):
    run(f"track a.csv {SORT} -o out.csv")
    run(f"track a.csv {SORT} -o out.csv --end 5")
    Path("a.csv").write_text("frame,x,y,w,h\n1,5,5,9,9\n")
    trackline.track_files("a.csv", "out.csv", tracker="bytetrack")
    assert kept() == []
    first = Path("out.csv").read_bytes()
    trackline.track_files("b.csv", "out.csv", tracker="bytetrack")
    assert kept() == [first]


def test_an_empty_or_equal_file_is_no_loss(run):
    Path("out.csv").touch()
    run(f"track a.csv {SORT} -o out.csv")
    shutil.rmtree(".trackline")
    run(f"track a.csv {SORT} -o out.csv")
    assert kept() == []


def test_records_that_cannot_be_written_stop_nothing(run):
    Path(".trackline").write_text("in the way")
    run(f"track a.csv {SORT} -o out.csv")
    run(f"track a.csv {SORT} -o out.csv --end 5")
    assert len(kept()) == 1
    assert not list(Path().glob("*.partial"))


def test_a_same_length_edit_in_the_middle_of_a_batch_output_is_kept(tmp_path):
    (tmp_path / "a.txt").write_text("a" * 3_000_000)
    shout_all(tmp_path, workers=1)
    out = tmp_path / "out/a.txt"
    written = out.stat()
    out.write_bytes(edited := b"A" * 1_500_000 + b"x" + b"A" * 1_499_999 + b"!")
    os.utime(out, ns=(written.st_atime_ns, written.st_mtime_ns))
    out.chmod(0o600)
    shout_all(tmp_path, workers=1)
    assert kept(tmp_path / "out") == [edited]
    assert (b"x" in out.read_bytes(), out.stat().st_mode & 0o777) == (False, 0o600)


@pytest.mark.parametrize("second", ["card1", "card2"])
def test_a_second_card_s_photo_of_the_same_name_does_not_replace_the_first(run, second):
    cv2 = pytest.importorskip("cv2")
    Path("m.csv").write_text("frame,id,x,y,w,h\n1,1,2,2,8,8\n")

    def anonymize(card, grey, *more, status=0):
        Path(card).mkdir(exist_ok=True)
        cv2.imwrite(f"{card}/IMG_0001.bmp", np.full((32, 32, 3), grey, np.uint8))
        os.utime(f"{card}/IMG_0001.bmp", (0, 0))
        said = run(" ".join([f"anonymize {card} -o pub --masks m.csv", *more]), status)
        return said, cv2.imread("pub/IMG_0001.bmp")[-1, -1, 0]

    assert anonymize("card1", 50)[1] == anonymize("card1", 50, "--style blur")[1] == 50
    said, grey = anonymize(second, 200, status=2)
    assert "another input" in said and grey == 50
    assert anonymize(second, 200, "--overwrite")[1] == 200
    assert kept("pub") == []  # a spare copy in a folder to be published could be a leak


def test_masks_are_not_painted_on_another_card_s_photo_of_the_same_name(run):
    cv2 = pytest.importorskip("cv2")
    Path("boxes.csv").write_text("frame,x,y,w,h\n1,2,2,8,8\n")
    for card, grey in (("card1", 50), ("card2", 200)):
        Path(card).mkdir()
        cv2.imwrite(f"{card}/IMG_0001.bmp", np.full((32, 32, 3), grey, np.uint8))
    run("masks card1 --detections boxes.csv -o m/")
    Path("m/IMG_0001.csv").write_text("frame,x,y,w,h\n1,2,2,9,9\n")  # corrected by hand
    assert "other footage" in run("anonymize card2 --masks m/ -o pub/", status=2)
    assert not Path("pub").exists()
    Path("card1").rename("moved")
    run("anonymize moved --masks m/ -o pub/")
    assert cv2.imread("pub/IMG_0001.bmp")[[5, 20], 5, 0].tolist() == [128, 50]
    run("anonymize card2 --masks m/IMG_0001.csv -o named/")


def test_a_batch_plans_masks_again_unless_they_were_corrected(run):
    run("masks a.csv --policy hold -o m/")
    run("masks a.csv --policy hold -o m/ --margin 0.5")
    Path("m/a.csv").write_bytes(b"corrected")
    assert "was changed" in run("masks a.csv --policy hold -o m/", status=2)
    run("masks a.csv --policy hold -o m/ --overwrite")
    assert kept("m") == [b"corrected"]


@pytest.mark.parametrize("line", [f"track ants.csv {SORT}", "masks ants.csv --policy hold"])
def test_a_batch_with_records_of_format_1_runs_again_and_loses_nothing(run, line):
    shutil.copytree(FIXTURES / "batch-1", ".", dirs_exist_ok=True)
    before = Path("out/ants.csv").read_bytes()
    run(f"{line} -o out")
    assert before in [*kept("out"), Path("out/ants.csv").read_bytes()]
    assert "1 already finished" in run(f"{line} -o out")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_stdout_that_is_cut_short_is_an_error(tmp_path, unbuffered):
    resource = pytest.importorskip("resource")
    script = (
        "import resource, sys; from trackline.cli import main;"
        f"resource.setrlimit({resource.RLIMIT_FSIZE}, (100, 100));"
        "say = lambda: sys.stdout.write('x' * 1000); say.__name__ = 'edit_command'; main._COMMANDS = (say,);"
        "sys.argv[1:] = ['edit']; main.run()"
    )
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    with (tmp_path / "out.csv").open("wb") as file:
        done = subprocess.run([sys.executable, "-c", script], stdout=file, stderr=subprocess.PIPE, env=environment)
    assert (done.returncode, done.stderr.decode().splitlines()) == (1, ["error: [Errno 27] File too large"])
