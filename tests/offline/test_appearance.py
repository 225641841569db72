from dataclasses import replace

import numpy as np
import pytest

from trackline import InputError, Tracks, refine
from trackline.tables import Footage


def scene(*stretches, size=(1000, 1000), noise=0.03):
    """Tracks and embeddings from (id, first frame, last frame, x in frame 0, y, look) of walkers going right."""
    rows = np.array(
        [(id, f, x + f, y, look) for id, first, last, x, y, look in stretches for f in range(first, last + 1)]
    )
    rows = rows[np.argsort(rows[:, 1], kind="stable")]
    random = np.random.default_rng(0)
    box = np.tile(rows[:, 2:4], 2) + (0, 0, 40, 80) + random.normal(0, 0.5, (len(rows), 4))
    footage = Footage(fps=30, size=size)
    tracks = Tracks.of(
        rows[:, 1], box, id=rows[:, 0], row=np.arange(len(rows)), score=[0.9] * len(rows), footage=footage
    )
    return tracks, np.eye(16)[rows[:, 4]] + random.normal(0, noise, (len(rows), 16))


def groups(tracks, embeddings, **options):
    """For each resulting id, the ids and looks that its rows had."""
    result = refine(tracks, embeddings=embeddings, **options)
    found = result.take(result.row >= 0)
    was = np.column_stack([tracks.id, np.nan_to_num(embeddings).argmax(axis=1)])[found.row]
    return sorted(np.unique(was[found.id == id], axis=0).tolist() for id in np.unique(found.id))


BYSTANDER = (9, 1, 700, 100, 800, 9)


def test_a_track_is_split_where_its_look_changes():
    tracks, embeddings = scene((1, 1, 60, 100, 100, 1), (1, 61, 120, 100, 100, 2), BYSTANDER)
    assert groups(tracks, embeddings) == [[[1, 1]], [[1, 2]], [[9, 9]]]


def test_a_change_of_light_splits_nothing():
    stretches = [
        (id, 1 + 60 * half, 60 + 60 * half, 100, 200 * id, id + 4 * half) for id in (1, 2, 3) for half in (0, 1)
    ]
    assert groups(*scene(*stretches)) == [[[id, id], [id, id + 4]] for id in (1, 2, 3)]


def test_tracks_are_joined_by_look_across_long_absences():
    away = (1, 1, 60, 100, 100, 1), (2, 1, 60, 100, 300, 2), (3, 400, 460, 100, 100, 2), (4, 400, 460, 100, 300, 1)
    newcomer = (5, 400, 460, 100, 500, 5)
    expected = [[[1, 1], [4, 1]], [[2, 2], [3, 2]], [[5, 5]], [[9, 9]]]
    assert groups(*scene(*away, newcomer, BYSTANDER)) == expected


def test_look_alikes_are_not_joined():
    alike = (1, 1, 60, 100, 100, 1), (2, 1, 60, 100, 300, 1), (3, 400, 460, 100, 500, 1)
    others = [(id, 1, 460, 150 * id - 700, 700, id) for id in (6, 7, 8)]
    assert len(groups(*scene(*alike, *others))) == 6


def test_whoever_leaves_the_picture_returns_as_new_unless_asked():
    tracks, embeddings = scene((1, 1, 60, 900, 100, 1), (2, 400, 460, -400, 100, 1), BYSTANDER)
    assert len(groups(tracks, embeddings)) == 3
    assert groups(tracks, embeddings, reentry=True) == [[[1, 1], [2, 1]], [[9, 9]]]


def test_meaningless_embeddings_change_nothing():
    tracks, noise = scene((1, 1, 60, 100, 100, 1), (2, 70, 120, 100, 100, 1), (9, 1, 120, 100, 800, 1), noise=5)
    plain = refine(tracks)
    for embeddings in (noise, np.zeros_like(noise), np.ones_like(noise), np.where(noise > 9, np.nan, noise)):
        np.testing.assert_array_equal(refine(tracks, embeddings=embeddings).id, plain.id)


def test_embeddings_must_cover_the_rows():
    tracks, embeddings = scene((1, 1, 20, 100, 100, 1))
    with pytest.raises(InputError, match=r"shape \(19, 16\) for 20 detections"):
        refine(tracks, embeddings=embeddings[1:])
    with pytest.raises(InputError, match="no row numbers"):
        refine(replace(tracks, row=np.full(20, -1)), embeddings=embeddings)


def test_embeddings_of_the_background_split_no_one_who_darts_across_it():
    frame, id = np.divmod(np.arange(4 * 600), 4)
    x = 100 + 60 * id + np.cumsum((np.arange(600) % 150 > 140) * 12.0)[frame]
    random = np.random.default_rng(0)
    box = np.column_stack([x, 0 * x, x + 40, 0 * x + 80]) + random.normal(0, 0.5, (len(x), 4))
    tracks = Tracks.of(frame + 1, box, id=id + 1, row=np.arange(len(x)), footage=Footage(fps=30))
    ground = np.sin(np.outer(x, random.normal(size=32)) / 60 + random.uniform(0, 7, 32))
    result = refine(tracks, embeddings=ground + random.normal(0, 0.1, ground.shape))
    assert len(set(zip(result.id, id[result.row]))) == len(set(result.id)) == 4
