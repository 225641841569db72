import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.pipeline.jobs import shout_all
from trackline import InputError
from trackline.batch import runner
from trackline.batch.inputs import find_inputs

SCRIPT = [sys.executable, "-m", "tests.pipeline.jobs"]
ROOT = Path(__file__).parents[2]


def write(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)


def results(folder):
    """Every file and folder among the outputs, hidden ones included, but for the records."""
    paths = (path for path in (folder / "out").iterdir() if path.name != ".trackline")
    return {path.name.removesuffix(".txt"): path.is_file() and path.read_text() for path in paths}


def redone(folder, *arguments, **options):
    before = {path: path.stat().st_ino for path in (folder / "out").glob("*.txt")}
    held = [path.open() for path in before]  # so that no inode is used again
    shout_all(folder, *arguments, workers=1, **options)
    changed = sorted(path.stem for path in (folder / "out").glob("*.txt") if before.get(path) != path.stat().st_ino)
    for file in held:
        file.close()
    return changed


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", process], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def test_a_bad_file_is_named_at_the_end_and_stops_no_other(tmp_path):
    write(tmp_path, a="bad", b="fine")
    with pytest.raises(InputError, match=r"1 of 2 files failed:\n  .*a.txt: .*out/a.txt cannot be made") as failure:
        shout_all(tmp_path, workers=1)
    assert "partial" not in str(failure.value)
    assert results(tmp_path) == {"b": "FINE!"}
    write(tmp_path, a="bug")
    with pytest.raises(ChildProcessError, match=r"a\.txt: KeyError"):
        shout_all(tmp_path, workers=1)


def test_a_second_batch_is_refused_until_the_first_has_ended(tmp_path):
    write(tmp_path, a="hang once", b="fine")
    with subprocess.Popen([*SCRIPT, tmp_path], cwd=ROOT) as first:
        try:
            wait_until((tmp_path / "a.tried").exists)
            with pytest.raises(InputError, match="another batch is writing to"):
                shout_all(tmp_path, workers=1)
            assert ".a.txt.partial" in {path.name for path in (tmp_path / "out").iterdir()}
        finally:
            first.kill()
    shout_all(tmp_path, workers=1)
    assert results(tmp_path) == {"a": "HANG ONCE!", "b": "FINE!"}


def test_a_second_run_redoes_only_what_changed(tmp_path):
    write(tmp_path, a="one", b="two", c="three", d="four")
    assert redone(tmp_path) == ["a", "b", "c", "d"]
    assert redone(tmp_path) == []
    write(tmp_path, a="longer")
    (tmp_path / "out/b.txt").unlink()
    (tmp_path / "out/c.txt").write_text("THR")
    assert redone(tmp_path) == ["a", "b", "c"]
    assert redone(tmp_path, "?") == redone(tmp_path, "?", overwrite=True) == ["a", "b", "c", "d"]
    (tmp_path / "out/.trackline/d.txt.done").write_text("{")
    assert redone(tmp_path, "?") == ["d"]
    assert results(tmp_path) == {"a": "LONGER?", "b": "TWO?", "c": "THREE?", "d": "FOUR?", "c.txt.1.bak": "THR"}


def test_a_corrected_output_is_protected(tmp_path):
    write(tmp_path, a="one", b="two")
    shout_all(tmp_path, workers=1, protect=True)
    (tmp_path / "out/a.txt").write_text("corrected")
    with pytest.raises(InputError, match=r"a\.txt exists.*--overwrite"):
        shout_all(tmp_path, "?", workers=1, protect=True)
    assert results(tmp_path) == {"a": "corrected", "b": "TWO?"}


@pytest.mark.parametrize(("providers", "workers"), [([], [2]), (["CUDAExecutionProvider"], [])])
def test_only_one_process_loads_a_model_onto_a_gpu(tmp_path, monkeypatch, providers, workers):
    onnxruntime, started = pytest.importorskip("onnxruntime"), []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*providers, "CPUExecutionProvider"])
    monkeypatch.setattr(runner, "usable_cores", lambda: 8)
    monkeypatch.setattr(runner, "run_on_workers", lambda tasks, count: started.append(count) or runner.run_here(tasks))
    write(tmp_path, a="one", b="two")
    shout_all(tmp_path, models=["objects"])
    assert (started, results(tmp_path)) == (workers, {"a": "ONE!", "b": "TWO!"})


def test_a_killed_worker_is_replaced_and_a_deadly_file_fails_alone(tmp_path):
    write(tmp_path, a="crash once", b="deadly", c="fine")
    with pytest.raises(ChildProcessError, match=r"1 of 3 files failed:\n.*b\.txt: its worker died 3 times"):
        shout_all(tmp_path, workers=2)
    assert results(tmp_path) == {"a": "CRASH ONCE!", "c": "FINE!"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_takes_its_workers_along_and_resumes_clean(tmp_path, number):
    write(tmp_path, a="hang once", b="fine")
    tried = tmp_path / "a.tried"
    hears = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*SCRIPT, tmp_path], cwd=ROOT, stderr=subprocess.DEVNULL, **hears) as run:
        wait_until(lambda: tried.exists() and tried.read_text() and (tmp_path / "out/b.txt").exists())
        run.send_signal(number)
        run.wait(30)
    wait_until(lambda: not is_running(tried.read_text()))
    assert not (tmp_path / "out/a.txt").exists()
    assert redone(tmp_path) == ["a"]
    assert results(tmp_path) == {"a": "HANG ONCE!", "b": "FINE!"}


def test_ray_gives_the_same_output_and_retries_a_lost_worker(tmp_path, mot_text, cli):
    pytest.importorskip("ray", reason="needs the cluster extra")
    from benchmarks.loopback import ray_cluster

    write(tmp_path, a="crash once", b="fine", c="models")
    (tmp_path / "boxes").mkdir()
    write(tmp_path / "boxes", one=mot_text, two=mot_text[: mot_text.index("30,-1")])
    arguments = ["track", tmp_path / "boxes", "--tracker", "bytetrack", "-o"]
    assert cli(*arguments, tmp_path / "here").status == 0
    with ray_cluster(ROOT) as (address, environment):
        models = {"TRACKLINE_MODELS": str(tmp_path / "boxes")}  # which the workers were not started with
        subprocess.run([*SCRIPT, tmp_path, address], cwd=ROOT, env=environment | models, check=True)
        command = [sys.executable, "-m", "trackline", *arguments, "there", "--ray", address]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert results(tmp_path) == {"a": "CRASH ONCE!", "b": "FINE!", "c": str(tmp_path / "boxes")}
    for name in ("one.txt", "two.txt"):
        assert (tmp_path / "there" / name).read_text() == (tmp_path / "here" / name).read_text() != ""


def test_a_cluster_that_is_not_there_is_refused_at_once(tmp_path):
    pytest.importorskip("ray", reason="needs the cluster extra")
    write(tmp_path, a="fine")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Ray cluster answers"):
            shout_all(tmp_path, ray=f"127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize(
    ("files", "named", "expected"),
    [
        ("a.mp4 b.MOV notes.txt .hidden.mp4 day2/a.mp4 out/a.mp4", "", "a b day2/a"),
        ("a.mp4 a.avi d/b.mp4 d/b.mov", "", "a.avi a.mp4 d/b.mov d/b.mp4"),
        ("x/video.mp4 y/video.mp4 y/other.mp4", "x/video.mp4 y/video.mp4 y/other.mp4", "other x/video y/video"),
        ("s1/det/det.txt s2/det/det.txt", "s1/det/det.txt s2/det/det.txt", "s1 s2"),
        ("train/s1/det/det.txt train/s1/img1/1.jpg test/s2/seqinfo.ini", "", "test/s2 train/s1"),
        ("w1/1.png w1/2.png w1/notes.txt w2/1.png", "", "w1 w2"),
        ("a.txt b.csv plot.png", "", "a b"),
        ("a.mp4", "a.mp4 a.mp4", "a"),
    ],
)
def test_inputs_are_found_and_named_apart(tmp_path, files, named, expected):
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = find_inputs([tmp_path / name for name in named.split()] or [tmp_path], leave=[tmp_path / "out"])
    assert sorted(item.name for item in found) == expected.split()


@pytest.mark.parametrize(
    ("stills", "skipped"), [(True, "b.dng d/c.insv notes.txt"), (False, "b.dng d/c.insv e.jpg notes.txt")]
)
def test_whatever_a_folder_holds_is_taken_or_named(tmp_path, caplog, stills, skipped):
    (tmp_path / "d").mkdir()
    for name in (names := ["a.mp4", "b.dng", "d/c.insv", "e.jpg", "notes.txt"]):
        (tmp_path / name).touch()
    taken = [item.path for item in find_inputs([tmp_path], stills=stills)]
    assert [name for name in names if str(tmp_path / name) in caplog.text] == skipped.split()
    assert [name for name in names if tmp_path / name not in taken] == skipped.split()


def test_a_link_back_up_is_followed_once(tmp_path):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/up").symlink_to(tmp_path)
    assert [item.name for item in find_inputs([tmp_path])] == ["a"]
