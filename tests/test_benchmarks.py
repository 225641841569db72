"""The benchmarks' own scorers give known answers, and their command takes the data's folder."""

import subprocess
import sys
from pathlib import Path

import pytest

from trackline import Tracks


def test_a_label_leaks_when_under_nine_tenths_of_it_is_masked(tmp_path):
    pytest.importorskip("PIL")
    from benchmarks.coverage import Labels

    (tmp_path / "gt").mkdir()
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nseqLength=4\nimWidth=200\nimHeight=100\n")
    rows = [f"{frame},1,0,0,40,40,1,1,{visibility}" for frame, visibility in enumerate((1, 1, 1, 0.4), 1)]
    (tmp_path / "gt/gt.txt").write_text("\n".join(rows))
    masks = Tracks.of([1, 1, 2], [[0, 0, 20, 40], [16, 0, 40, 40], [0, 0, 32, 40]], id=[1, 2, 1])
    labels = Labels(tmp_path)
    assert labels.covered(masks).tolist() == [1, 0.8, 0]
    assert (labels.leaks(masks), labels.area(masks)) == (2, pytest.approx((40 + 32) * 40 / (4 * 200 * 100)))


def test_the_data_is_looked_for_in_the_folder_that_is_given(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--data", tmp_path, "analysis"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode and str(tmp_path / "boxes/mot15") in result.stderr
