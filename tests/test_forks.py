"""A forked worker either works or says at once why it cannot."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, polars, trackline

def count(source):
    return len(trackline.track(source, tracker="sort"))

def in_worker(source):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(count, [source]).get(120)
        except RuntimeError as error:
            return error

print(in_worker("det.txt"))
table = trackline.read_detections("det.txt")
print(in_worker(table))
print(in_worker("det.txt"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_worker_forked_after_a_file_was_read_names_the_cure(tmp_path):
    (tmp_path / "det.txt").write_text("1,-1,10,10,40,80,0.9\n2,-1,12,10,40,80,0.9\n")
    run = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, check=True)
    before_reading, from_a_table, after_reading = run.stdout.splitlines()
    assert (before_reading, from_a_table) == ("2", "2")
    assert 'get_context("spawn")' in after_reading
