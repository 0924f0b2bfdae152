"""Running a network on overlapping tiles, for images too large to pass whole."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wresvlm.data.images import Image, to_images


def spans(length: int, most: int, overlap: int) -> list[slice]:
    """The fewest equal spans of at most `most` that cover `length` and share at least `overlap` with the next."""
    if length <= most:
        return [slice(0, length)]
    count = math.ceil((length - overlap) / (most - overlap))
    size = math.ceil((length - overlap) / count) + overlap
    starts = [index * (length - size) // (count - 1) for index in range(count)]
    return [slice(start, start + size) for start in starts]


def blend_weights(parts: list[slice]) -> list[Tensor]:
    """Each span fades where it overlaps a neighbour, never at the image's border. The weights sum to 1 everywhere."""
    total = torch.zeros(parts[-1].stop)
    weights = []
    for index, part in enumerate(parts):
        position = torch.arange(part.start, part.stop) + 0.5
        ramp = torch.ones_like(position)
        if index > 0:
            ramp *= ((position - part.start) / (parts[index - 1].stop - part.start)).clamp(max=1)
        if index < len(parts) - 1:
            ramp *= ((part.stop - position) / (part.stop - parts[index + 1].start)).clamp(max=1)
        weights.append(torch.sin(ramp * math.pi / 2).square())  # a linear ramp's ends show as lines in a sky
        total[part] += weights[-1]
    return [weight / total[part] for weight, part in zip(weights, parts, strict=True)]


def run_tiled(tile_at: Callable[[slice, slice], Tensor], height: int, width: int, tile_size: int) -> Image:
    """`tile_at(rows, columns)` gives 1 x C x H x W in 0..1. Only one row of tiles is held in floating point."""
    overlap = tile_size // 8
    rows, columns = spans(height, tile_size, overlap), spans(width, tile_size, overlap)
    column_weights = blend_weights(columns)
    finished: list[Image] = []
    carried = None
    ends = [*(row.start for row in rows[1:]), height]
    for row, row_weight, end in zip(rows, blend_weights(rows), ends, strict=True):
        strip = None
        for column, column_weight in zip(columns, column_weights, strict=True):
            tile = tile_at(row, column)
            if strip is None:
                strip = torch.zeros(*tile.shape[:3], width)
            strip[..., column].addcmul_(tile, row_weight[:, None] * column_weight)
        assert strip is not None
        if carried is not None:
            strip[:, :, : carried.shape[2]] += carried
        finished += to_images(strip[:, :, : end - row.start])
        carried = strip[:, :, end - row.start :].clone()
    return np.concatenate(finished)
