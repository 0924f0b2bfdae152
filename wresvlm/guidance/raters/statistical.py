"""A rater that needs no model: how far are a few statistics of an image from those of clear photos?"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat

from wresvlm.core.registry import RATERS
from wresvlm.data.images import Image
from wresvlm.guidance.context import GuidanceContext
from wresvlm.guidance.raters.base import Rater

_GRID = 72
_WINDOW = np.ones((15, 15), np.uint8)
# Of clear outdoor photos, with pixels in 0..1.
_CONTRAST, _DARK_CHANNEL, _BRIGHTNESS = 0.62, 0.25, 0.43
_LEAST_WHITE = 0.7  # nearly every photo has some spot this bright
_BLANK = 100  # the penalty of an image without contrast


def _grid(image: Image) -> NDArray[np.float32]:
    return cv2.resize(image, (_GRID, _GRID), interpolation=cv2.INTER_NEAREST_EXACT) / np.float32(255)


def black_level(image: Image) -> float:
    """The lower quartile of the dark channel. Haze lifts it; a bright sky alone does not."""
    return float(np.quantile(cv2.erode(_grid(image).min(axis=2), _WINDOW), 0.25))


def tone_penalty(image: Image) -> float:
    """For haze, and for the ways to hide it: darkening, and crushing the shadows.

    Most of it fades as the local contrast nears a clear photo's, since a clear scene may be light or dark by nature.
    """
    grid = _grid(image)
    dark_channel, brightest = cv2.erode(grid.min(axis=2), _WINDOW), grid.max(axis=2)
    flatness = np.clip((_CONTRAST - (cv2.dilate(brightest, _WINDOW) - dark_channel).mean()) / 0.2, 0, 1)
    haze = max(dark_channel.mean() - _DARK_CHANNEL, 0) + 0.5 * (grid.mean(axis=2) > 0.85).mean()
    exposure = 3 * max(abs(grid.mean() - _BRIGHTNESS) - 0.05, 0) + 2 * max((brightest < 0.04).mean() - 0.03, 0)
    dimness = 10 * max(_LEAST_WHITE - np.quantile(brightest, 0.995), 0)
    return float(flatness * (0.02 + haze + exposure) + dimness)


def detail_penalty(image: Image) -> float:
    """For particles, which make even the calmer parts busy, and for the way to hide them: smoothing."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    blurred = {sigma: cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2, 3, 6)}
    calm = np.quantile(cv2.blur(np.abs(grey - blurred[3]), (15, 15)), 0.4) / (blurred[6].std() + 0.1)
    # A sharp photo has at least as much in its finest octave as in the next, with particles or without.
    softness = np.log(((blurred[1] - blurred[2]).std() + 0.1) / ((grey - blurred[1]).std() + 0.1))
    return float(np.log(calm + 0.02) + 3 * max(softness, 0))


@RATERS.register
class StatisticalRater(Rater):
    """It knows nothing of what a scene shows, so its scores compare only restorations of one image."""

    def __init__(self, context: GuidanceContext, /, tone: NonNegativeFloat = 1, detail: NonNegativeFloat = 0.1) -> None:
        self._terms = [(tone, tone_penalty), (detail, detail_penalty)]
        self.identity = ["StatisticalRater", 2, tone, detail]

    def score(self, images: Sequence[Image]) -> list[float]:
        return [-self._penalty(image) for image in images]

    def _penalty(self, image: Image) -> float:
        blankness = max(1 - float(cv2.meanStdDev(image)[1].max()), 0)
        return _BLANK * blankness + sum(weight * penalty(image) for weight, penalty in self._terms if weight)
