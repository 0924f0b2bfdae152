"""Rain and snow: layers of particles, each layer at its own distance and so of its own size and blur."""

import math
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from wresvlm.core.schema import Section
from wresvlm.data.weather.fields import Floats, in_colour, resized, smooth_noise
from wresvlm.data.weather.haze import Thickness
from wresvlm.data.weather.ranges import Range, log_uniform

Pixels = Annotated[float, Field(ge=0.5, le=500)]
Degrees = Annotated[float, Field(ge=-90, le=90)]
Coverage = Annotated[float, Field(gt=0, le=5)]
Opacity = Annotated[float, Field(gt=0, le=1)]
Layers = Annotated[int, Field(ge=1, le=20)]


class Rain(Section):
    layers: Range[Layers] = (1, 3)
    length: Range[Pixels] = (5, 70)
    width: Range[Pixels] = (0.6, 3)
    angle: Range[Degrees] = (-40, 40)  # from the vertical; the middle is the likelier
    coverage: Range[Coverage] = (0.06, 1.5)  # the streaks' summed area over the picture's
    opacity: Range[Opacity] = (0.15, 0.9)
    veil: Range[Thickness] = (0.08, 0.8)
    crossing: Annotated[float, Field(ge=0, le=90)] = 4  # the most spread of the layers' angles
    # The streaks are drawn small and enlarged by this: broad, soft ones at a fraction of the cost.
    magnification: Range[Annotated[float, Field(ge=1, le=20)]] | None = None

    def __call__(self, picture: Floats, rng: np.random.Generator) -> Floats:
        layers = int(rng.integers(*self.layers, endpoint=True))
        wind = self.angle[0] + (self.angle[1] - self.angle[0]) * rng.beta(2.5, 2.5)
        coverage, opacity = log_uniform(self.coverage, rng), log_uniform(self.opacity, rng)
        exposure, gusts = log_uniform(self.length, rng), rng.uniform(0, self.crossing)
        scale = log_uniform(self.magnification, rng) if self.magnification else 1
        alpha = np.zeros([math.ceil(side / scale) for side in picture.shape[:2]], np.float32)
        for _ in range(layers):
            length = float(np.clip(exposure * log_uniform((0.6, 1.6), rng), *self.length))
            width = min(log_uniform(self.width, rng), max(length / 5, self.width[0]))
            streak = _sprite(length, width, wind + gusts * rng.standard_normal(), rng.uniform(0.8, 1.5), rng)
            alpha += _scatter(streak, alpha.shape, coverage / layers, rng)
        if self.magnification:
            alpha = resized(alpha, picture.shape, cv2.INTER_CUBIC)
        # Where streaks crowd, only the brightest stand out from the rest.
        alpha = np.maximum(alpha - rng.random() * float(alpha.mean()), 0)
        return _overlay(picture, alpha * (opacity / max(1, coverage) ** 0.5), rng)


class Snow(Section):
    layers: Range[Layers] = (2, 4)
    size: Range[Pixels] = (1.2, 14)  # the layers divide this range, from far specks to near blurs
    stretch: Range[Annotated[float, Field(ge=1, le=20)]] = (1, 3)  # motion blur: length over width
    angle: Range[Degrees] = (-70, 70)
    coverage: Range[Coverage] = (0.015, 0.3)
    opacity: Range[Opacity] = (0.3, 1.0)
    veil: Range[Thickness] = (0.1, 1.0)

    def __call__(self, picture: Floats, rng: np.random.Generator) -> Floats:
        layers = int(rng.integers(*self.layers, endpoint=True))
        wind, stretch = rng.uniform(*self.angle), log_uniform(self.stretch, rng)
        coverage, opacity = log_uniform(self.coverage, rng), log_uniform(self.opacity, rng)
        smallest, largest = self.size
        steps = np.geomspace(smallest, smallest * (largest / smallest) ** rng.uniform(0.4, 1), layers + 1)
        alpha = np.zeros(picture.shape[:2], np.float32)
        for layer in range(layers):
            size = log_uniform((steps[layer], steps[layer + 1]), rng)
            length = size * stretch ** rng.uniform(0.3, 1)
            flake = _sprite(length, size, wind + 15 * rng.standard_normal(), rng.uniform(1, 2.5), rng)
            alpha += _scatter(flake, alpha.shape, coverage / layers * 2 / (1 + size / 4), rng)
        ragged = resized(rng.random([side // 3 + 1 for side in picture.shape[:2]], np.float32), alpha.shape)
        return _overlay(picture, alpha * (1.3 * opacity) * (1 + rng.random() * (ragged - 0.5)), rng)


def _sprite(length: float, width: float, angle: float, hardness: float, rng: np.random.Generator) -> Floats:
    """One particle's trace, at most 1. A `hardness` of 1 is a Gaussian blur, and more is a disc."""
    sin, cos = float(np.sin(np.radians(angle))), float(np.cos(np.radians(angle)))
    reach_x, reach_y = (int(np.hypot(length * a, width * b)) + 1 for a, b in ((sin, cos), (cos, sin)))
    x = np.arange(-reach_x, reach_x + 1, dtype=np.float32)
    y = np.arange(-reach_y, reach_y + 1, dtype=np.float32)[:, None]
    along, across = (x * sin + y * cos) / (0.55 * length), (x * cos - y * sin) / (0.6 * width + 0.15)
    # A falling drop oscillates and a flake tumbles, so the trace flickers along its length.
    flicker = 1 - rng.uniform(0, 0.25) * (1 + np.sin(rng.uniform(2, 10) * along + rng.uniform(0, 7)))
    return np.exp(-np.minimum((along**2 + across**2) ** hardness, 20)) * flicker


def _scatter(sprite: Floats, shape: tuple[int, ...], coverage: float, rng: np.random.Generator) -> Floats:
    """Copies of `sprite` at random places, some partly out of frame, and most of them faint."""
    top, left = sprite.shape[0] // 2, sprite.shape[1] // 2
    canvas = np.zeros((shape[0] + 2 * top, shape[1] + 2 * left), np.float32)
    count = rng.poisson(coverage * canvas.size / float(sprite.sum()))
    canvas.flat[rng.integers(canvas.size, size=count)] = 0.2 + 0.8 * rng.random(count) ** 1.5
    return cv2.filter2D(canvas, -1, sprite, borderType=cv2.BORDER_CONSTANT)[top:-top, left:-left]


def _overlay(picture: Floats, alpha: Floats, rng: np.random.Generator) -> Floats:
    """Particles show the light of the sky. They hide part of what is behind them, or only add to it."""
    gusts = np.exp(rng.uniform(0, 0.35) * smooth_noise(alpha.shape, 4, rng))
    light, hiding = rng.uniform(0.85, 1), min(rng.uniform(0.2, 3), 1)
    return picture + in_colour(np.clip(alpha * gusts, 0, 1)) * np.maximum(light - hiding * picture, 0)
