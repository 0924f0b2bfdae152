"""Smooth random maps, the raw material of uneven weather."""

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]  # a map, or an RGB picture in 0..1

_SKETCH = 48  # pixels a side at which a scene's depth is made up


def resized(field: Floats, shape: tuple[int, ...], interpolation: int = cv2.INTER_LINEAR) -> Floats:
    return cv2.resize(field, (shape[1], shape[0]), interpolation=interpolation)


def smooth_noise(shape: tuple[int, ...], cells: int, rng: np.random.Generator) -> Floats:
    """About unit variance, with `cells` bumps a side."""
    return resized(rng.standard_normal((cells, cells), np.float32), shape, cv2.INTER_CUBIC)


def in_colour(field: Floats) -> Floats:
    """Three equal channels: NumPy is several times slower to broadcast over a last axis this short."""
    return cv2.merge([field] * 3)


def _follow_edges(field: Floats, guide: Floats, sharp_guide: Floats) -> Floats:
    """He and Sun's fast guided filter: enlarges `field`, and moves its steps onto the guide's edges."""
    mean_guide, mean_field, product, square = (
        cv2.blur(each, (7, 7)) for each in (guide, field, guide * field, guide * guide)
    )
    slope = (product - mean_guide * mean_field) / (square - mean_guide**2 + 0.01)
    offset = mean_field - slope * mean_guide
    slope, offset = (resized(cv2.blur(each, (3, 3)), sharp_guide.shape) for each in (slope, offset))
    return slope * sharp_guide + offset


def plausible_depth(picture: Floats, rng: np.random.Generator) -> Floats:
    """A map of mean 0 and about unit spread, larger for farther. It is no estimate, but it has the habits of real
    depth: the ground recedes to a horizon, streets to a point, sky is far, and steps fall on the picture's edges."""
    shape = (_SKETCH, _SKETCH)
    blue = np.ascontiguousarray(picture[..., 2])
    small_blue = resized(blue, shape, cv2.INTER_AREA)
    across = np.linspace(0, 1, _SKETCH, dtype=np.float32)
    down = across[:, None]

    horizon, vanishing_point = rng.uniform(0, 0.65), rng.uniform(0.1, 0.9)
    ground = -np.sqrt(np.maximum(down - horizon, 0) + 0.02)
    street = -np.abs(across - vanishing_point)
    texture = cv2.blur(np.abs(cv2.Laplacian(small_blue, -1)), (3, 3))
    sky = np.clip(4 * small_blue - 2, 0, 1) * np.clip(1.3 - 10 * texture, 0, 1) * np.clip(2 - 3 * down, 0, 1)
    objects = np.tanh(3 * smooth_noise(shape, int(rng.integers(3, 7)), rng))

    cues = (ground, street, sky, objects)
    depth = sum(rng.uniform(0, most) * cue for most, cue in zip((5, 2, 1.5, 0.4), cues, strict=True))
    depth = np.asarray(depth, np.float32)
    return _follow_edges((depth - depth.mean()) / (depth.std() + 0.1), small_blue, blue)
