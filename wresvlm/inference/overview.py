"""Giving tiles the context that they lack.

A network judges haze from the whole picture, so a tile of bare sky comes out in a tone of its own, and blending only
turns the seam into a blotch. So the whole picture is restored once at a reduced size, and each tile keeps its own
detail but takes its brightness, colour and contrast from that overview.
"""

import math
from collections.abc import Callable

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

from wresvlm.data.images import Image, to_tensor

_CELLS = 64  # along a tile's side: tones are compared at this resolution
_WINDOW = 9  # cells over which one gain and one offset are fitted
_RIDGE = 1e-4  # a window flatter than about 2.5 grey levels says little about gain


def _cells(x: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(x, (min(_CELLS, x.shape[2]), min(_CELLS, x.shape[3])))


def _local_mean(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, _WINDOW, 1, _WINDOW // 2, count_include_pad=False)


class Overview:
    def __init__(self, forward: Callable[[Image], Tensor], image: Image, most_pixels: int) -> None:
        self._image = image
        scale = math.sqrt(most_pixels / (image.shape[0] * image.shape[1]))
        size = [max(1, int(side * scale)) for side in image.shape[1::-1]]
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        self._change = forward(small)[:, :3].cpu() - to_tensor([small])

    def _change_at(self, rows: slice, columns: slice) -> Tensor:
        change = self._change
        for axis, part in enumerate((rows, columns)):
            centres = 2 * torch.arange(part.start, part.stop) + 1
            change = change.index_select(2 + axis, centres * change.shape[2 + axis] // (2 * self._image.shape[axis]))
        return change

    def adjust(self, tile: Tensor, rows: slice, columns: slice) -> Tensor:
        """A guided filter (He et al.) of what the tile's colours lack, with the tile as the guide."""
        colours = tile[:, :3]
        have = _cells(colours)
        lack = _cells(to_tensor([self._image[rows, columns]]) + self._change_at(rows, columns)) - have
        mean_have, mean_lack = _local_mean(have), _local_mean(lack)
        variance = _local_mean(have * have) - mean_have * mean_have
        gain = (_local_mean(have * lack) - mean_have * mean_lack) / (variance + _RIDGE)
        fitted = _local_mean(torch.cat([gain, mean_lack - gain * mean_have], 1))
        gain, offset = F.interpolate(fitted, tile.shape[2:], mode="bilinear").chunk(2, 1)
        return torch.cat([colours + gain * colours + offset, tile[:, 3:]], 1)
