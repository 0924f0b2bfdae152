"""Sigma and HCC of Semi-UFormer's Table 2. Both compare a result with its input, so doing nothing is perfect."""

import cv2
import numpy as np

from wresvlm.core.registry import METRICS
from wresvlm.data.images import Image
from wresvlm.metrics.base import Case, Formula, Metric, MetricContext


def _saturated(image: Image) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return np.asarray((grey == 0) | (grey == 255))


def _sigma(case: Case) -> float:
    return float(np.mean(_saturated(case.image) & ~_saturated(case.lq)))


def _histograms(image: Image) -> np.ndarray:
    return np.concatenate([cv2.calcHist([image], [channel], None, [256], [0, 256]).ravel() for channel in range(3)])


def _hcc(case: Case) -> float:
    with np.errstate(invalid="ignore"):  # a level histogram correlates with nothing
        return float(np.corrcoef(_histograms(case.image), _histograms(case.lq))[0, 1])


@METRICS.register
def calculate_sigma(context: MetricContext, /) -> Metric:
    protocol = "share (0..1) of grey pixels that are black or white and were not in the input, whose own score is 0"
    return Formula(_sigma, protocol, "lower")


@METRICS.register
def calculate_hcc(context: MetricContext, /) -> Metric:
    return Formula(_hcc, "correlation of the joined R, G and B histograms with the input's, whose own score is 1")
