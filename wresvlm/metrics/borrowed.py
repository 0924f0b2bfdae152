"""BasicSR's own metrics, NIQE among them, behind our interface."""

import math
import warnings
from importlib.metadata import version
from typing import Any

import numpy as np

from wresvlm.core.basicsr_bridge import BorrowedMetric
from wresvlm.data.images import Image, to_tensor
from wresvlm.metrics.base import Case, Formula, Metric

_NIQE_BLOCK = 96


def _niqe_can_score(image: Image, border: int) -> bool:
    """It takes a covariance over blocks with texture."""
    blocks = math.prod(max(side - 2 * border, 0) // _NIQE_BLOCK for side in image.shape[:2])
    return blocks > 1 and bool((image != image[0, 0]).any())


def adopt(borrowed: BorrowedMetric) -> Metric:
    function, options, needs_truth = borrowed
    name = function.__name__
    is_niqe = name == "calculate_niqe"
    if is_niqe:  # it leaves out flat blocks, such as a white sky, but warns of each; threads rule out a local filter
        warnings.filterwarnings("ignore", "Mean of empty slice")

    def as_expected(image: Image) -> Any:
        """Its `_pt` functions take RGB tensors in 0..1, and the others BGR arrays."""
        return to_tensor([image]) if name.endswith("_pt") else np.ascontiguousarray(image[..., ::-1])

    def score(case: Case) -> float:
        if is_niqe and not _niqe_can_score(case.image, options["crop_border"]):
            return math.nan
        images = [case.image, case.gt] if needs_truth else [case.image]
        try:
            with np.errstate(invalid="ignore"):
                return float(function(*(as_expected(image) for image in images if image is not None), **options))
        except np.linalg.LinAlgError:  # NIQE of an image without texture
            return math.nan

    settings = ", ".join(f"{key} {value}" for key, value in options.items())
    protocol = f"{name} of BasicSR {version('basicsr')}; {settings}"
    return Formula(score, protocol, "lower" if is_niqe else "higher", "gt" if needs_truth else None)
