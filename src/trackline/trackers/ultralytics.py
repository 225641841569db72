"""Makes an Ultralytics model's ``track`` use trackline. It works through the model's callbacks, and imports nothing."""

import warnings
from typing import Any, TypeVar

import numpy as np

from trackline.errors import InputError
from trackline.trackers.settings import Settings
from trackline.trackers.tracker import Tracker

M = TypeVar("M")


def attach(model: M, preset: str | Settings = "auto", **settings: Any) -> M:
    """Make ``model.track(...)`` use trackline, and return the model.

    Its results have their ids in ``boxes.id`` or ``obb.id``, and hold only the detections that have one.

    Parameters
    ----------
    model
        An Ultralytics model that detects, segments, or finds poses or oriented boxes.
    preset, **settings
        As for `Tracker`. Left out, `fps` is the video's.
    """
    target: Any = model
    if not (hasattr(target, "callbacks") and hasattr(target, "predict")):
        raise InputError(f"model must be an Ultralytics model, such as YOLO(...), not {type(model).__name__}")
    Tracker(preset, **settings)  # a wrong setting is refused now, not at the first frame
    hook = _Hook(target, preset, settings)
    for event, own in (("on_predict_start", hook.start), ("on_predict_postprocess_end", hook.label)):
        others = [callback for callback in target.callbacks[event] if not _is_tracker(callback)]
        target.callbacks[event] = [*others, own]
    target.track = hook.track
    return model


def _is_tracker(callback: Any) -> bool:
    module = getattr(getattr(callback, "func", callback), "__module__", None) or ""
    return module.startswith(("ultralytics.trackers", __name__))


class _Hook:
    """One model's trackers: one for each live stream, or one for its files."""

    def __init__(self, model: Any, preset: str | Settings, settings: dict[str, Any]) -> None:
        self._model, self._preset, self._settings, self._persist = model, preset, settings, False
        self._trackers: dict[int, tuple[str, Tracker]] = {}

    def track(self, source: Any = None, stream: bool = False, persist: bool = False, **options: Any) -> Any:
        """Ultralytics' ``track``. With `persist`, the tracks carry on from the call before."""
        if options.pop("tracker", None):
            warnings.warn("tracker= is ignored, since trackline is attached: give attach() a preset", stacklevel=2)
        self._persist = persist
        given = {name: value for name, value in options.items() if value is not None}
        # Low-scoring boxes keep a track alive through an occlusion.
        return self._model.predict(source=source, stream=stream, **{"conf": 0.1, **given, "mode": "track"})

    def start(self, predictor: Any) -> None:
        if predictor.args.mode == "track" and not self._persist:
            self._trackers.clear()

    def label(self, predictor: Any) -> None:
        for place, result in enumerate(predictor.results if predictor.args.mode == "track" else ()):
            tracker = self._tracker(predictor, place if predictor.dataset.mode == "stream" else 0, result.path)
            image = result.orig_img[:, :, 0] if result.orig_img.shape[2:] != (3,) else result.orig_img
            ids = tracker.update(result, image=image if tracker.settings.uses_camera else None)
            tracked = predictor.results[place] = result[np.flatnonzero(ids > 0)]
            kind = "obb" if tracked.boxes is None else "boxes"
            data = getattr(tracked, kind).data.float()  # half precision has no room for ids
            labelled = data.new_empty((len(data), data.shape[1] + 1))
            labelled[:, :-3], labelled[:, -2:] = data[:, :-2], data[:, -2:]
            labelled[:, -3] = data.new_tensor(ids[ids > 0])
            tracked.update(**{kind: labelled})

    def _tracker(self, predictor: Any, stream: int, path: str) -> Tracker:
        """A stream's tracker. Without `persist`, each file gets a new one."""
        if stream not in self._trackers or not (self._persist or self._trackers[stream][0] == path):
            fps = getattr(predictor.dataset, "fps", None)
            fps = fps[stream] if isinstance(fps, list) else fps
            given = self._settings.get("fps") or getattr(self._preset, "fps", None)
            rate = {"fps": fps / predictor.args.vid_stride} if fps and not given else {}
            self._trackers[stream] = path, Tracker(self._preset, **self._settings | rate)
        return self._trackers[stream][1]
