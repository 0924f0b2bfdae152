"""Pascal VOC's annotation files and its average precision.

pycocotools and the libraries built on it have no `difficult`: their crowd boxes match by another overlap measure.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from wresvlm.core.errors import UserError
from wresvlm.pretrained.detector import Box, Detection

# VOC's names for classes that COCO also has.
_COCO_NAMES = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "diningtable": "dining table",
    "pottedplant": "potted plant",
}


class Truth(NamedTuple):
    label: str
    difficult: bool
    box: Box


def class_name(text: str) -> str:
    name = text.strip().lower()
    return _COCO_NAMES.get(name, name)


def read_annotation(path: Path) -> list[Truth]:
    def truth(element: ElementTree.Element) -> Truth:
        left, top, right, bottom = (
            float(element.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
        )
        difficult = (element.findtext("difficult") or "").strip() == "1"
        # VOC counts pixels from 1, and includes both ends.
        return Truth(class_name(element.findtext("name", "")), difficult, (left - 1, top - 1, right, bottom))

    try:
        return [truth(element) for element in ElementTree.parse(path).findall("object")]
    except (ElementTree.ParseError, ValueError, OSError) as error:
        raise UserError(f"{path} is not a Pascal VOC annotation: {error}") from error


def _overlap(a: Box, b: Box) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def match(detections: Iterable[Detection], truths: Sequence[Truth], iou: float) -> tuple[list[float], list[float]]:
    """For one class in one image: the scores of the hits, and of the false alarms. A difficult box gives neither."""
    hits, false_alarms, taken = [], [], set()
    for detection in sorted(detections, key=lambda each: -each.score):
        overlaps = [_overlap(detection.box, truth.box) for truth in truths]
        nearest = int(np.argmax(overlaps)) if overlaps and max(overlaps) >= iou else None
        if nearest is not None and truths[nearest].difficult:
            continue
        if nearest is None or nearest in taken:
            false_alarms.append(detection.score)
        else:
            hits.append(detection.score)
            taken.add(nearest)
    return hits, false_alarms


def average_precision(is_hit: NDArray[np.bool_], counts: NDArray[np.float64], objects: float) -> float:
    """Of detections in order of falling score, each counted `counts` times: the area under VOC's envelope (2010 on)."""
    hits = counts * is_hit
    precision = hits.cumsum() / np.maximum(counts.cumsum(), 1)
    return float(hits @ np.maximum.accumulate(precision[::-1])[::-1] / objects)
