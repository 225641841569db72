from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.scenes import scene, straight
from trackline import InputError, Source, edit, read_tracks, write_tracks
from trackline.analysis.measure import add_units

ROWS = {1: straight(range(1, 5), (0, 10), (1, 0)), 2: straight(range(1, 5), (0, 20), (1, 0)), 5: {6: (0, 30)}}


def ids_by_height(tracks):
    return {y: tracks.id[tracks.centre[:, 1] == y].tolist() for y in (10, 20, 30)}


@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        (["swap 1 2 from 3"], {10: [1, 1, 2, 2], 20: [2, 2, 1, 1]}),
        (["Swap", "1,", "2", "from", "2", "to", "3"], {10: [1, 2, 2, 1], 20: [2, 1, 1, 2]}),
        (["join 1 5"], {30: [1]}),
        (["split 2 from 4"], {20: [2, 2, 2, 6]}),
        (["delete 1 from 3", "join 1 2 from 3"], {10: [1, 1], 20: [2, 2, 1, 1]}),
    ],
)
def test_edits_change_only_what_they_name(edits, changed):
    tracks = scene(ROWS)
    assert ids_by_height(edit(tracks, *edits)) == ids_by_height(scene(ROWS)) | changed
    assert ids_by_height(tracks) == ids_by_height(scene(ROWS))


def test_a_join_keeps_the_detection_over_an_estimate():
    tracks = scene(ROWS, source={(1, 3): Source.PREDICTED, (1, 4): Source.FILLED})
    assert ids_by_height(edit(tracks, "join 1 2 from 3")) == {10: [1, 1], 20: [2, 2, 1, 1], 30: [5]}


def test_speeds_are_worked_out_again():
    swapped = add_units(edit(scene(ROWS), "swap 1 2 from 3"), scale=10)
    assert swapped["speed_mm_per_s"][4] > 10
    assert edit(swapped, "swap 1 2 from 3")["speed_mm_per_s"][2:8] == pytest.approx([1] * 6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("join 1 2", "both tracks are detected in 4 frames"),
        ("swap 1 9", "no track 9"),
        ("delete 1 from 50", "runs from frame 1 to 4"),
        *((text, "is not an edit") for text in ("swap 1", "swap 1 1", "split 1", "merge 1 2", "delete 1 2", "")),
    ],
)
def test_a_wrong_edit_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        edit(scene(ROWS), text)


def test_the_command_writes_a_copy_and_never_its_input(cli, tmp_path):
    write_tracks(scene(ROWS), tmp_path / "t.csv")
    assert cli("edit", tmp_path / "t.csv", "join", 1, 5, "delete 2", "-o", tmp_path / "u.csv").status == 0
    assert read_tracks(tmp_path / "u.csv").id.tolist() == [1] * 5
    assert cli("edit", tmp_path / "t.csv", "delete 2", "-o", tmp_path / "t.csv").status == 2
    assert cli("edit", tmp_path / "t.csv", "delete 2", "-o", tmp_path / "v.csv", "--format", "dlc").status == 0
    assert (tmp_path / "v.csv").read_text().startswith("scorer,")


def test_keypoints_masks_and_oriented_boxes_stay_with_their_row():
    tracks = scene(ROWS)
    extra = {
        "keypoints": np.repeat(tracks.box[:, None, :3], 2, axis=1),
        "obb": np.column_stack([tracks.box, tracks.frame]),
    }
    extra |= {"mask": np.array([str(y) for y in tracks.box[:, 1]], object), "mask_size": np.full((len(tracks), 2), 9)}
    edited = edit(replace(tracks, extra=extra), "swap 1 2 from 3", "delete 2 to 1", "join 1 5")
    assert (edited.keypoints[:, 1] == edited.box[:, :3]).all()
    assert (edited.obb[:, :4] == edited.box).all()
    assert edited.masks.tolist() == [str(y) for y in edited.box[:, 1]]
