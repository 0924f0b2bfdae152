"""An object detector of transformers, such as DETR."""

from typing import NamedTuple

import torch

from wresvlm.data.images import Image
from wresvlm.pretrained.hub import load_frozen, loading, locate

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels from the image's corner


class Detection(NamedTuple):
    label: str
    score: float
    box: Box


def detector_labels(model: str) -> list[str]:
    from transformers import AutoConfig

    with loading(model):
        return list(AutoConfig.from_pretrained(locate(model), trust_remote_code=False).id2label.values())


class Detector:
    def __init__(self, model: str, device: torch.device) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        # In float32: bfloat16 would place a box's edge only to 1/256 of the image.
        self._network = load_frozen(AutoModelForObjectDetection, model, device, "fp32")
        with loading(model):
            self._processor = AutoImageProcessor.from_pretrained(locate(model), trust_remote_code=False)

    @torch.no_grad()
    def __call__(self, image: Image, least_score: float) -> list[Detection]:
        inputs = self._processor(images=image, input_data_format="channels_last", return_tensors="pt")
        outputs = self._network(**inputs.to(self._network.device))
        [found] = self._processor.post_process_object_detection(outputs, least_score, [image.shape[:2]])
        names = self._network.config.id2label
        rows = zip(found["labels"].tolist(), found["scores"].tolist(), found["boxes"].tolist(), strict=True)
        return [Detection(names[label], score, tuple(box)) for label, score, box in rows]
