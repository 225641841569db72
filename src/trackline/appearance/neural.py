"""Embeddings from a network: a user's ONNX file, or a model on the Hugging Face hub."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.detect.neural.hub import PREFIX, load_pretrained
from trackline.detect.neural.network import Network
from trackline.detect.neural.preprocess import IMAGENET, Pixels, in_colour, resize
from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.types import Float32s, Floats, Image, Size

FORMAT_KEY, FORMAT = "trackline_reid_format", "1"
"""The metadata by which a model from ``trackline train reid`` states its input conventions."""

_BATCH = 32
_UPRIGHT = (128, 256)
_ANY_SIZE = ("convnext", "convnextv2", "dinov2", "dinov2_with_registers", "resnet")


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
        elif features.ndim == 3:  # a transformer's tokens, of which the first sums up the picture
            features = features[:, 0]
        return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12))


def from_onnx(path: PathLike) -> NeuralEmbedder:
    """A model that takes (batch, 3, height, width) RGB with ImageNet's normalisation, and gives (batch, E)."""
    network = Network(path)
    if (version := network.metadata.get(FORMAT_KEY, FORMAT)) != FORMAT:
        raise InputError(f"{path} has format {version} and this version reads {FORMAT}: upgrade trackline")
    shape = next(iter(network.output_shapes.values()))
    if len(network.input_shape) != 4 or not (len(shape) == 2 or shape[2:] == (1, 1) or not shape):
        raise InputError(f"{path} gives shape {shape}: an appearance model must give (batch, width) for a batch")
    return NeuralEmbedder(
        lambda batch: network(batch)[0], network.size or _UPRIGHT, IMAGENET, network.input_shape[0] or _BATCH
    )


def from_hub(name: str) -> NeuralEmbedder:
    """Any image encoder that Transformers can load, such as ``facebook/dinov2-small``."""
    processor, model = load_pretrained(name, "AutoModel")
    import torch

    encoder = getattr(model, "vision_model", model)
    if encoder.main_input_name != "pixel_values":
        raise InputError(f"{PREFIX}{name} does not take pictures: choose an image encoder")

    def run(batch: Float32s) -> NDArray[Any]:
        with torch.inference_mode():
            outputs = encoder(pixel_values=torch.from_numpy(batch).to(model.device, model.dtype))
        return np.asarray((outputs.last_hidden_state if encoder is model else outputs.pooler_output).float().cpu())

    side = getattr(encoder.config, "image_size", 224)
    size = (84, 168) if model.config.model_type in _ANY_SIZE else (side, side) if isinstance(side, int) else side[::-1]
    mean, deviation = (tuple(255 * np.broadcast_to(part, 3)) for part in (processor.image_mean, processor.image_std))
    return NeuralEmbedder(run, size, Pixels(mean=mean, deviation=deviation))
