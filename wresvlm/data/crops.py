"""Square crops, from images of any size."""

from collections.abc import Sequence

import numpy as np

from wresvlm.data.images import Image


def random_corner(height: int, width: int, size: int, rng: np.random.Generator) -> tuple[int, int]:
    return int(rng.integers(max(height - size, 0) + 1)), int(rng.integers(max(width - size, 0) + 1))


def crop(image: Image, top: int, left: int, size: int) -> Image:
    """An image smaller than the crop is mirrored to fill it."""
    part = image[top : top + size, left : left + size]
    return np.pad(part, ((0, size - part.shape[0]), (0, size - part.shape[1]), (0, 0)), mode="symmetric")


def random_crop(images: Sequence[Image], size: int, rng: np.random.Generator) -> list[Image]:
    """The same box from each image."""
    top, left = random_corner(images[0].shape[0], images[0].shape[1], size, rng)
    return [crop(image, top, left, size) for image in images]
