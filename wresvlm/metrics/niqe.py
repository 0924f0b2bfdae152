"""NIQE (Mittal et al., 2013): how far an image's local statistics are from those of pristine photos."""

import io
import math
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from wresvlm.core.registry import METRICS
from wresvlm.core.schema import UserPath
from wresvlm.data.images import Image
from wresvlm.metrics.base import Case, Formula, Metric, MetricContext
from wresvlm.metrics.sseq import HALVING
from wresvlm.pretrained.published import published_file

Array = NDArray[Any]

_MODEL_IN_BASICSR = "metrics/niqe_pris_params.npz"
MODEL_URL = f"https://raw.githubusercontent.com/XPixelGroup/BasicSR/v1.4.2/basicsr/{_MODEL_IN_BASICSR}"
MODEL_SHA256 = "2a7c182a68c9e7f1b2e2e5ec723279d6f65d912b6fcaf37eb2bf03d7367c4296"
_BLOCK = 96
_NEIGHBOURS = (0, 1), (1, 0), (1, 1), (1, -1)
_LUMA = np.array([65.481, 128.553, 24.966]) / 255


@cache
def _shapes() -> tuple[Array, Array, Array, Array]:
    """Generalised Gaussians: each shape, with its E[|x|]^2 / E[x^2], scale per deviation, and E[|x|] per scale."""
    from scipy.special import gamma

    shapes = np.arange(0.2, 10.001, 0.001)
    first, second, third = (gamma(order / shapes) for order in (1, 2, 3))
    return shapes, second**2 / (first * third), np.sqrt(first / third), second / first


def _fit(blocks: Array) -> tuple[Array, Array, Array, Array]:
    """Each block's asymmetric generalised Gaussian, by its moments: shape, mean, left and right scale."""
    values = blocks.reshape(len(blocks), -1)
    sides = np.minimum(values, 0), np.maximum(values, 0)
    below, above = (np.einsum("ij,ij->i", side, side).astype(np.float64) for side in sides)
    counts = (values < 0).sum(axis=1, dtype=np.int32), (values > 0).sum(axis=1, dtype=np.int32)
    left, right = np.sqrt(below / counts[0]), np.sqrt(above / counts[1])
    skew = left / right
    ratio = np.abs(values).sum(axis=1) ** 2 / ((below + above) * values.shape[1])
    ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shapes, ratios, scales, means = _shapes()
    nearest = np.searchsorted((ratios[:-1] + ratios[1:]) / 2, np.nan_to_num(ratio))  # the ratios rise with the shape
    left, right = left * scales[nearest], right * scales[nearest]
    return shapes[nearest], (right - left) * means[nearest], left, right


def _local_mean(values: Array, window: Array) -> Array:
    """Summed in float64, so that a flat region equals its mean exactly. The window is a Gaussian, and so separable."""
    kernels = window.sum(axis=0), window.sum(axis=1)
    mean = cv2.sepFilter2D(values.astype(np.float64), -1, *kernels, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(mean, np.float32)


def _features(grey: Array, window: Array, side: int) -> Array:
    """18 numbers for each block, some of them NaN if it is flat."""
    mean, power = _local_mean(grey, window), _local_mean(np.square(grey), window)
    contrast = (grey - mean) / (np.sqrt(np.abs(power - np.square(mean))) + 1)
    blocks = contrast.reshape(len(grey) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side, side)
    shape, _, left, right = _fit(blocks)
    products = [each for shift in _NEIGHBOURS for each in _fit(blocks * np.roll(blocks, shift, (1, 2)))]
    return np.stack([shape, (left + right) / 2, *products], axis=1)


def _halved(grey: Array) -> Array:
    from scipy.ndimage import correlate1d

    for _ in range(2):
        grey = correlate1d(grey, HALVING, axis=0, origin=-1)[::2].T
    return grey


def niqe(grey: Array, model: Mapping[str, Array]) -> float:
    """NaN for an image with fewer than two textured blocks, since a covariance is taken over them."""
    height, width = (side // _BLOCK * _BLOCK for side in grey.shape)
    if not height * width:
        return math.nan
    grey, window = grey[:height, :width].astype(np.float32), model["gaussian_window"]
    with np.errstate(invalid="ignore", divide="ignore"):
        features = np.hstack([_features(grey, window, _BLOCK), _features(_halved(grey), window, _BLOCK // 2)])
    textured = features[~np.isnan(features).any(axis=1)]
    if len(textured) < 2:
        return math.nan
    gap = model["mu_pris_param"].ravel() - np.nanmean(features, axis=0)
    spread = (model["cov_pris_param"] + np.cov(textured, rowvar=False)) / 2
    return float(np.sqrt(gap @ np.linalg.pinv(spread) @ gap))


def _grey(image: Image, convert_to: str) -> Array:
    """`gray` is in float32 and in BGR order, as BasicSR's is, so that halves round to the same side."""
    if convert_to == "gray":
        return np.asarray(cv2.cvtColor(image[..., ::-1].astype(np.float32) / 255, cv2.COLOR_BGR2GRAY) * 255)
    return image @ _LUMA + 16


def _copy_in_basicsr() -> Path | None:
    spec = find_spec("basicsr")
    path = Path(spec.origin).parent / _MODEL_IN_BASICSR if spec and spec.origin else None
    return path if path and path.is_file() else None


@METRICS.register
def calculate_niqe(
    context: MetricContext,
    /,
    crop_border: NonNegativeInt = 0,
    input_order: Literal["HWC"] = "HWC",
    convert_to: Literal["y", "gray"] = "y",
    model: UserPath | None = None,
) -> Metric:
    """The options are BasicSR's, and so is the model of pristine photos."""
    pristine = dict(np.load(io.BytesIO(published_file("NIQE", MODEL_URL, MODEL_SHA256, model or _copy_in_basicsr()))))

    def score(case: Case) -> float:
        inner = slice(crop_border, -crop_border or None)
        return niqe(np.round(_grey(case.image, convert_to)[inner, inner]), pristine)

    return Formula(score, f"NIQE on {convert_to}, with BasicSR's model; crop_border {crop_border}", "lower")
