"""Small filmed scenes, and how closely tracks follow them."""

import numpy as np

from benchmarks.animal_scenes import Species, film, ground, paint

SIZE = (192, 128)
BUG = Species(18, 8, 40)
FLOOR = ground(SIZE)


def line(start, end, frames):
    """(frames, 2) places at a steady pace."""
    return np.linspace(start, end, frames)


def loop(centre, radius, frames, turns=1.0, phase=0.0):
    angle = phase + np.linspace(0, 2 * np.pi * turns, frames)
    return centre + radius * np.column_stack([np.cos(angle), np.sin(angle)])


def pictures(paths, species=BUG, floor=FLOOR):
    """One picture per frame of animals that face the way they walk. A NaN place hides an animal."""
    kinds = species if isinstance(species, list) else [species] * len(paths)
    headings = [0.0] * len(paths)
    for frame in range(len(paths[0])):
        picture = floor.copy()
        for index, (path, kind) in enumerate(zip(paths, kinds)):
            step = path[frame] - path[frame - 1] if frame else path[1] - path[0]
            if np.hypot(*step) > 0:
                headings[index] = np.arctan2(step[1], step[0])
            if np.isfinite(path[frame]).all():
                paint(picture, kind, *path[frame], headings[index], 0.5 * frame)
        yield picture


def clip(folder, frames, seed=0):
    return film(folder / "clip.mp4", frames, seed=seed)


def followers(tracks, paths, within=3.0, share=0.95):
    """For each path, the one id that is within reach of it in at least `share` of the frames that show it."""
    ids = []
    for path in paths:
        near = np.hypot(*(tracks.centre - path[tracks.frame - 1]).T) <= within
        counts = np.bincount(tracks.id[near], minlength=1)
        assert counts.max() >= share * np.isfinite(path[:, 0]).sum(), f"frames per id: {counts}"
        ids.append(int(counts.argmax()))
    return ids


def assert_one_id_each(tracks, paths, **limits):
    assert sorted(followers(tracks, paths, **limits)) == np.unique(tracks.id).tolist()
