"""Models on the Hugging Face hub, or in a folder saved from it, run through Transformers."""

from typing import Any

import numpy as np

from trackline.detect.found import names_in_order
from trackline.detect.neural.layouts import MIN_SCORE
from trackline.detect.neural.models import ModelUnavailableError, first_line
from trackline.detect.neural.preprocess import in_colour
from trackline.errors import require
from trackline.types import Float32s, Image

PREFIX = "hf:"
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


def load_pretrained(name: str, kind: str) -> tuple[Any, Any]:
    """The image processor and the model, of the Transformers auto class `kind`, for ``NAME`` or ``NAME@REVISION``.

    Only safetensors weights are read, and no code from the hub is run.
    """
    require("transformers", "torch", "PIL")
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    repository, _, revision = name.partition("@")
    options = {"revision": revision or "main", "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(repository, **options)
        renaming = _do_without_timm(config)
        model, loaded = getattr(transformers, kind).from_pretrained(
            repository, config=config, key_mapping=renaming, use_safetensors=True, output_loading_info=True, **options
        )
        processor = transformers.AutoImageProcessor.from_pretrained(repository, **options)
    except (OSError, ValueError, ImportError) as error:
        raise ModelUnavailableError(
            f"cannot load {PREFIX}{name} as {kind} ({first_line(error)}): check the name and the network, "
            f"or download it from https://huggingface.co/{repository} and give {PREFIX}FOLDER"
        ) from error
    # Transformers fills missing weights at random, which would give nonsense without a word.
    if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
        raise ModelUnavailableError(f"{PREFIX}{name} has no weights for {missing[0]}: choose a model trained as {kind}")
    return processor, model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _do_without_timm(config: Any) -> dict[str, str] | None:
    """Swap a timm ResNet backbone for Transformers' own, and return the renaming of its weights.

    The original DETR names a timm backbone, and timm would bring torchvision, which must match torch's exact build.
    """
    import transformers

    backbone = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(backbone, "backbone", ""))
    if config.model_type != "detr" or config.dilation or not depths:
        return None
    config.backbone_config = transformers.ResNetConfig(depths=depths, out_indices=[1, 2, 3, 4])
    renaming = {r"model\.conv1": "model.embedder.embedder.convolution"}
    renaming[r"model\.bn1"] = "model.embedder.embedder.normalization"
    parts = {r"downsample\.0": "shortcut.convolution", r"downsample\.1": "shortcut.normalization"}
    for step in range(3):
        parts |= {f"conv{step + 1}": f"layer.{step}.convolution", f"bn{step + 1}": f"layer.{step}.normalization"}
    for stage in range(4):
        for old, new in parts.items():
            renaming[rf"layer{stage + 1}\.(\d+)\.{old}"] = rf"encoder.stages.{stage}.layers.\1.{new}"
    return renaming


class HubDetector:
    """Any object-detection model that Transformers can load, such as ``facebook/detr-resnet-50``."""

    def __init__(self, name: str, *, min_score: float = MIN_SCORE) -> None:
        self._processor, self._model = load_pretrained(name, "AutoModelForObjectDetection")
        self.class_names = names_in_order(self._model.config.id2label)
        self.min_score = min_score

    def __call__(self, image: Image) -> Float32s:
        import torch

        rgb = np.ascontiguousarray(in_colour(image)[:, :, ::-1])
        inputs = self._processor(images=rgb, return_tensors="pt", input_data_format="channels_last")
        with torch.inference_mode():
            outputs = self._model(**inputs.to(self._model.device))
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=self.min_score, target_sizes=[image.shape[:2]]
        )
        return np.column_stack([found[key].float().cpu().numpy() for key in ("boxes", "scores", "labels")])
