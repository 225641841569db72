import numpy as np
import pytest

from trackline import InputError, Tracks, measure
from trackline.analysis.measure import add_units
from trackline.ground import read_ground
from trackline.tables import Footage

WORLD = np.array([[-4, 10], [4, 10], [4, 30], [-4, 30], [0, 15], [2, 22]], float)


def seen(world):
    """A level camera 5 m up, with a focal length of 800 pixels and its horizon at y = 100."""
    x, y = np.transpose(world)
    return np.column_stack([640 + 800 * x / y, 100 + 800 * 5 / y])


GROUND = {"picture": seen(WORLD).tolist(), "world": WORLD.tolist()}


def walker(world, noise=0.0):
    feet, height = seen(world), 800 * 1.7 / np.array(world)[:, 1:]
    boxes = np.hstack([feet - height * (0.2, 1), feet + height * (0.2, 0)])
    boxes += np.random.default_rng(0).normal(0, noise, boxes.shape)
    return Tracks.of(np.arange(len(feet)) + 1, boxes, id=np.ones(len(feet)), footage=Footage(fps=25))


def test_a_walk_towards_the_camera_has_its_true_positions_and_speed():
    world = np.linspace((1, 28), (-2, 24), 101)
    measured = measure(walker(world), ground=GROUND)
    assert measured.frames.select("x_m", "y_m").to_numpy() == pytest.approx(world)
    assert measured.frames["speed_km_per_h"][1:].to_numpy() == pytest.approx(4.5)
    assert measured.tracks.select("distance_m", "heading_deg").row(0) == pytest.approx((5, 233.13), abs=0.01)
    assert add_units(walker(world), ground=GROUND)["speed_m_per_s"][1:] == pytest.approx(1.25)


def test_jitter_does_not_become_distance():
    standing, walking = (walker(np.linspace((0, 20), end, 500), noise=1.5) for end in ((0, 20), (12, 36)))
    assert measure(standing, ground=GROUND, smooth=False).tracks["distance_m"][0] > 50
    assert measure(standing, ground=GROUND).tracks["distance_m"][0] < 0.5
    assert measure(walking, ground=GROUND).tracks["distance_m"][0] == pytest.approx(20, rel=0.03)


def test_what_lies_beyond_the_horizon_is_left_out(caplog):
    tracks = walker(np.linspace((0, 20), (0, 24), 101))
    tracks.box[50, [1, 3]] = 40, 90
    measured = measure(tracks, ground=GROUND)
    assert measured.frames["x_m"].is_null().arg_true().to_list() == [50]
    assert measured.tracks["max_speed_m_per_s"][0] == pytest.approx(1)
    assert "1 of 101 rows" in caplog.text
    with pytest.raises(InputError, match="horizon"):
        measure(tracks.take(tracks.frame == 51), ground=GROUND)


def test_places_test_the_feet_when_there_is_a_ground():
    zones = {"kerb": {"rectangle": [0, 290, 1280, 310]}}
    assert measure(walker([(0, 20)] * 25), ground=GROUND, zones=zones).tracks["time_in_kerb_s"][0] == pytest.approx(1)


def test_the_fit_reports_its_error_and_takes_map_coordinates():
    offset = WORLD + (500_000, 5_400_000)
    ground = read_ground({"picture": GROUND["picture"], "world": offset.tolist()})
    assert ground.to_world(seen([(1, 12)])) - (500_000, 5_400_000) == pytest.approx(np.array([[1, 12]]), abs=1e-4)
    assert read_ground(ground.to_table()) == ground
    moved = read_ground(GROUND | {"world": [*WORLD[:5].tolist(), [2.5, 22]]})
    assert ground.error < 1e-4 < 0.1 < moved.error < 0.3
    assert moved.errors.argmax() == 5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"picture": [[k, 2 * k] for k in range(6)]}, "picture has its places in a line"),
        ({"world": [[0, 0], [1, 0], [2, 0], [3, 0], [4, 0], [1, 5]]}, "world has its places in a line"),
        ({"picture": GROUND["picture"][:4], "world": WORLD[[0, 1, 3, 2]].tolist()}, "same order"),
        ({"world": WORLD[[0, 1, 2, 3, 5, 4]].tolist()}, "their order"),
        ({"world": WORLD[:5].tolist()}, "6 places in picture and 5 in world"),
        ({"world": WORLD[:3].tolist()}, "give 4 to"),
        ({"units": "m"}, "did you mean 'unit'"),
        ({"anchor": "feet"}, "did you mean 'bottom'"),
    ],
)
def test_a_wrong_ground_is_refused_by_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        read_ground(GROUND | change)
