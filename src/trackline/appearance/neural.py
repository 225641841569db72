"""Embeddings from a network: a user's ONNX file, or a model on the Hugging Face hub."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.detect.neural.hub import PREFIX, load_pretrained
from trackline.detect.neural.network import Network
from trackline.detect.neural.preprocess import IMAGENET, RAW_BGR, UNIT_RGB, Pixels, in_colour, resize
from trackline.errors import InputError, unknown
from trackline.io.kinds import split_model_name
from trackline.types import Float32s, Floats, Image, Size

FORMAT_KEY, FORMAT = "trackline_reid_format", "1"
"""The metadata by which a model from ``trackline train reid`` states its input conventions."""

_BATCH = 32
_UPRIGHT = (128, 256)
_ANY_SIZE = ("convnext", "convnextv2", "dinov2", "dinov2_with_registers", "resnet")
_PIXELS = {"imagenet": IMAGENET, "rgb-1": UNIT_RGB, "rgb-255": Pixels(deviation=(1.0, 1.0, 1.0)), "bgr-255": RAW_BGR}

_log = logging.getLogger(__name__)


def cut_out(image: Image, box: Floats, size: Size) -> Image | None:
    """The part of a box inside the picture, stretched to (width, height) in BGR; None if it has no pixels."""
    if not np.isfinite(box).all():
        return None
    left, top, right, bottom = np.rint(box.clip(0, (image.shape[1], image.shape[0]) * 2)).astype(np.int64)
    return resize(in_colour(image[top:bottom, left:right]), size) if right > left and bottom > top else None


class NeuralEmbedder:
    """Call it with an image and (N, 4) boxes for (N, E) unit vectors; zeros for a box with no pixels."""

    def __init__(
        self, run: Callable[[Float32s], NDArray[Any]], size: Size, pixels: Pixels, batch: int = _BATCH
    ) -> None:
        self._run, self._size, self._pixels, self._batch = run, size, pixels, batch
        self.width = self._embed([np.zeros((size[1], size[0], 3), np.uint8)]).shape[1]

    def __call__(self, image: Image, boxes: ArrayLike) -> Float32s:
        corners = np.asarray(boxes, np.float64).reshape(-1, 4)
        out = np.zeros((len(corners), self.width), np.float32)
        for start in range(0, len(corners), self._batch):
            cut = {row: cut_out(image, corners[row], self._size) for row in range(len(out))[start:][: self._batch]}
            if crops := {row: crop for row, crop in cut.items() if crop is not None}:
                out[list(crops)] = self._embed(list(crops.values()))
        return out

    def _embed(self, crops: list[Image]) -> Float32s:
        features = self._run(self._pixels.batch(crops))[: len(crops)].astype(np.float32)
        if features.ndim == 4:  # a feature map
            features = features.mean(axis=(2, 3))
        return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12))


def from_onnx(name: str) -> NeuralEmbedder:
    """A model from (batch, 3, H, W) pictures to (batch, E). `name` is ``FILE.onnx`` or ``PIXELS:FILE.onnx``."""
    prefix, path = split_model_name(name)
    if (kind := prefix.removesuffix(":").lower()) and kind not in _PIXELS:
        raise unknown("kind of pixel values", kind, _PIXELS)
    network = Network(path)
    if (version := network.metadata.get(FORMAT_KEY, FORMAT)) != FORMAT:
        raise InputError(f"{path} has format {version} and this version reads {FORMAT}: upgrade trackline")
    shape = next(iter(network.output_shapes.values()))
    if len(network.input_shape) != 4 or not (len(shape) == 2 or shape[2:] == (1, 1) or not shape):
        raise InputError(f"{path} gives shape {shape}: an appearance model must give (batch, width) for a batch")
    pixels = _PIXELS[kind or ("imagenet" if FORMAT_KEY in network.metadata else _infer_pixels(network.path))]
    size, batch = network.size or _UPRIGHT, network.input_shape[0] or _BATCH
    return NeuralEmbedder(lambda batch: network(batch)[0], size, pixels, batch)


def _infer_pixels(path: Path) -> str:
    """The key in `_PIXELS` for a model. One that holds ImageNet's mean normalises by itself, as fast-reid's do."""
    content, kind = path.read_bytes(), "imagenet"
    for candidate, scale in (("rgb-255", 1), ("rgb-1", 255)):
        if any(np.divide(IMAGENET.mean, scale).astype(dtype).tobytes() in content for dtype in ("<f4", "<f2")):
            kind = candidate
    _log.info(
        "%s is given %s pixel values. For others, put %s before its name.", path.name, kind, ": or ".join(_PIXELS) + ":"
    )
    return kind


def from_hub(name: str) -> NeuralEmbedder:
    """Any image encoder that Transformers can load, such as ``facebook/dinov2-small``."""
    processor, model = load_pretrained(name, "AutoModel")
    import torch

    encoder = getattr(model, "vision_model", model)
    if encoder.main_input_name != "pixel_values":
        raise InputError(f"{PREFIX}{name} does not take pictures: choose an image encoder")

    has_class_token = any(key.endswith(("cls_token", "class_embedding")) for key, _ in encoder.named_parameters())

    def run(batch: Float32s) -> NDArray[Any]:
        with torch.inference_mode():
            outputs = encoder(pixel_values=torch.from_numpy(batch).to(model.device, model.dtype))
        features = outputs.last_hidden_state if encoder is model else outputs.pooler_output
        if features.ndim == 3:  # tokens. Without a class token, as in Swin, the first is just the top left patch.
            features = features[:, 0] if has_class_token else features.mean(dim=1)
        return np.asarray(features.float().cpu())

    side = getattr(encoder.config, "image_size", 224)
    size = (84, 168) if model.config.model_type in _ANY_SIZE else (side, side) if isinstance(side, int) else side[::-1]
    mean, deviation = (tuple(255 * np.broadcast_to(part, 3)) for part in (processor.image_mean, processor.image_std))
    return NeuralEmbedder(run, size, Pixels(mean=mean, deviation=deviation))
