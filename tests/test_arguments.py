"""A wrongly typed argument to any public function gets an `InputError`, not a failure from deep inside."""

import inspect

import numpy as np
import pytest

import trackline
from trackline.demo.insects import simulate
from trackline.metrics.truth import Truth


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """For each function, arguments that work."""
    folder = tmp_path_factory.mktemp("arguments")
    tracks = simulate(video := folder / "video.mp4", count=2, frames=4, size=(96, 64))
    trackline.write_tracks(tracks, table := folder / "tracks.csv")
    return {
        "anonymize": {"video": video, "out": folder / "hidden.mp4", "masks": tracks, "overwrite": True},
        "evaluate": {"truth": tracks, "tracks": tracks},
        "measure": {"tracks": tracks},
        "plan_masks": {"source": tracks},
        "read_detections": {"source": table},
        "read_tracks": {"source": table},
        "refine": {"tracks": tracks},
        "render": {"video": video, "tracks": tracks, "out": folder / "drawn.mp4"},
        "report": {"tracks": tracks, "out": folder / "report.html"},
        "track": {"source": tracks},
        "track_files": {"inputs": table, "out": folder / "out.csv"},
        "write_tracks": {"tracks": tracks, "path": folder / "copy.csv"},
    }


@pytest.mark.parametrize("wrong", [object(), np.zeros((2, 3, 4))], ids=["an object", "an array"])
def test_every_argument_is_checked(calls, wrong):
    unchecked = []
    for name, arguments in calls.items():
        function = getattr(trackline, name)
        for parameter in inspect.signature(function).parameters.values():
            try:
                if parameter.kind != parameter.VAR_KEYWORD:
                    function(**arguments | {parameter.name: wrong})
                    unchecked.append((name, parameter.name, "accepted"))
            except trackline.InputError:
                pass
            except Exception as error:
                unchecked.append((name, parameter.name, repr(error)))
    assert not unchecked


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("measure", {"scale": "4"}, "scale must be a number of pixels per unit above 0, up to 1e+12, not '4'"),
        ("refine", {"max_gap": -1}, "max_gap must be a number of seconds from 0 to 1e+12, not -1"),
        ("render", {"sound": "no"}, "sound must be true or false, not 'no'"),
        ("report", {"out": None}, "out must be a path, not None"),
        ("plan_masks", {"hold_frames": 2.5}, "hold_frames must be a whole number from 0 to 1e+06, not 2.5"),
    ],
)
def test_the_message_names_the_argument_and_its_range(calls, name, wrong, message):
    with pytest.raises(trackline.InputError) as refusal:
        getattr(trackline, name)(**calls[name] | wrong)
    assert str(refusal.value) == message


def test_numpy_numbers_pass(calls):
    tracks = calls["measure"]["tracks"]
    assert trackline.read_tracks(tracks, fps=np.float32(10)).time.max() == pytest.approx(0.3)
    assert Truth(tracks, distance=np.int64(5)).score(tracks, hota_only=np.True_)["HOTA"] == pytest.approx(100)
