"""PSNR and SSIM against ground truth, with BasicSR's names, options and conventions."""

import math
from collections.abc import Callable
from typing import Any, Literal

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from wresvlm.core.registry import METRICS
from wresvlm.metrics.base import Case, Formula, Metric, MetricContext

Pixels = NDArray[Any]  # height x width x channels, 0..255

_WINDOW = 11
_MARGIN = _WINDOW // 2
_GAUSSIAN = cv2.getGaussianKernel(_WINDOW, 1.5, cv2.CV_32F)
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_STRIP_PIXELS = 2**16  # SSIM's temporaries stay in the processor's cache, and small for any photo
_LUMA = np.array([[65.481 / 255, 128.553 / 255, 24.966 / 255, 16]])


def psnr(image: Pixels, truth: Pixels) -> float:
    if image.size == 0:
        return math.nan
    error = cv2.norm(image, truth, cv2.NORM_L2SQR) / image.size
    return 10 * math.log10(255**2 / error) if error else math.inf


def _local_mean(values: Pixels) -> Pixels:
    """Of the valid rows, and still of all columns: arithmetic on whole rows is quicker."""
    return np.asarray(cv2.sepFilter2D(values, -1, _GAUSSIAN, _GAUSSIAN)[_MARGIN:-_MARGIN])


def _ssim_map(image: Pixels, truth: Pixels) -> Pixels:
    """Centred, and written with the variance of the difference, so that float32 loses nothing that matters."""
    x, y = np.subtract(image, 128, dtype=np.float32), np.subtract(truth, 128, dtype=np.float32)
    mean_x, mean_y = _local_mean(x), _local_mean(y)
    shift = np.square(mean_x - mean_y)
    variances = _local_mean(x * x + y * y) - mean_x * mean_x - mean_y * mean_y
    structure = 1 - (_local_mean(np.square(x - y)) - shift) / (variances + _C2)
    luminance = 1 - shift / (np.square(mean_x + 128) + np.square(mean_y + 128) + _C1)
    return (luminance * structure)[:, _MARGIN:-_MARGIN]


def ssim(image: Pixels, truth: Pixels) -> float:
    height, width = (side - _WINDOW + 1 for side in image.shape[:2])
    if min(height, width) < 1:
        return math.nan
    step = max(64, _STRIP_PIXELS // width)
    strips = [slice(top, top + step + _WINDOW - 1) for top in range(0, height, step)]
    total = sum(_ssim_map(image[strip], truth[strip]).sum(dtype=np.float64) for strip in strips)
    return float(total) / (height * width * image.shape[2])


def _reduced(image: Pixels) -> Pixels:
    factor = max(1, round(min(image.shape[:2]) / 256))
    size = image.shape[0] // factor, image.shape[1] // factor
    planes = torch.from_numpy(image.astype(np.float32)).permute(2, 0, 1)
    return torch.nn.functional.adaptive_avg_pool2d(planes, size).permute(1, 2, 0).numpy()


def _against_truth(compare: Callable[[Pixels, Pixels], float], name: str, border: int, y_channel: bool) -> Metric:
    def score(case: Case) -> float:
        assert case.gt is not None
        if min(case.gt.shape[:2]) <= 2 * border:
            return math.nan
        images: list[Pixels] = [
            each[border : -border or None, border : -border or None] for each in (case.image, case.gt)
        ]
        if y_channel:
            images = [cv2.transform(each.astype(np.float32), _LUMA)[..., None] for each in images]
        return compare(*images)

    colours = "Y of BT.601 (16..235, not rounded)" if y_channel else "RGB"
    return Formula(score, f"{name}; {colours}; {border} px cut from each border", needs="gt")


@METRICS.register
def calculate_psnr(
    context: MetricContext,
    /,
    crop_border: NonNegativeInt = 0,
    test_y_channel: bool = False,
    input_order: Literal["HWC"] = "HWC",
) -> Metric:
    return _against_truth(psnr, "PSNR in dB, as in BasicSR", crop_border, test_y_channel)


@METRICS.register
def calculate_ssim(
    context: MetricContext,
    /,
    crop_border: NonNegativeInt = 0,
    test_y_channel: bool = False,
    input_order: Literal["HWC"] = "HWC",
    reduced: bool = False,
) -> Metric:
    name = "SSIM, 11 x 11 Gaussian window of sigma 1.5, valid region"
    if reduced:
        name += ", after averaging down to a short side near 256, as in DehazeFormer"
        return _against_truth(lambda *pair: ssim(*map(_reduced, pair)), name, crop_border, test_y_channel)
    return _against_truth(ssim, f"{name}, as in BasicSR", crop_border, test_y_channel)
