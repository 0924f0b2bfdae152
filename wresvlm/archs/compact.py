"""A small U-Net that trains on a CPU: plain convolutions, none of them at full resolution."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from wresvlm.archs.base import Network
from wresvlm.core.registry import NETWORKS

_GRID = 6  # cells a side in which the whole image is summarised


def _conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def _zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _enlarged(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


def _cell_weights(length: int, device: torch.device) -> Tensor:
    """_GRID x length: overlapping triangular windows, each adding up to 1. Adaptive pooling would not export."""
    positions = (torch.arange(length, device=device) + 0.5) * _GRID / length
    centres = torch.arange(_GRID, device=device)[:, None] + 0.5
    weights = (1 - (positions - centres).abs()).clamp(min=1e-6)
    return weights / weights.sum(1, keepdim=True)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class _Context(nn.Module):
    """Scales and shifts features by what the whole image shows. It works on a grid of fixed size, so a photo
    looks to it as a scaled-down training crop does, and its receptive field is the same share of both."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.describe = _conv(width, width, 1)
        self.whole = nn.Sequential(_conv(2 * width, 2 * width, 1), nn.ReLU(), _conv(2 * width, width, 1))
        self.nearby = _Residual(width)
        self.modulation = _zeroed(_conv(width, 2 * width, 1))

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = _cell_weights(x.shape[2], x.device), _cell_weights(x.shape[3], x.device)
        cells = torch.einsum("ih,nchw,jw->ncij", rows, self.describe(x).relu_(), columns)
        summary = torch.cat([cells.mean((2, 3), keepdim=True), cells.amax((2, 3), keepdim=True)], 1)
        cells = self.nearby(cells + self.whole(summary))
        scale, shift = _enlarged(self.modulation(cells), x).chunk(2, 1)
        return x * (2 * scale.sigmoid()) + shift


@NETWORKS.register
class CompactNet(Network):
    """K (x + R) + B, and the identity at first. R, at full resolution, takes out streaks and flakes. K and B invert
    the scattering model; they are smooth, so they cannot damage detail.

    `width` is the channels at half resolution, doubled at 1/4 and again at 1/8; `depth` the blocks at each of those two.
    """

    size_multiple = 8

    def __init__(self, width: PositiveInt = 24, depth: NonNegativeInt = 1) -> None:
        super().__init__()
        half, quarter, eighth = width, 2 * width, 4 * width
        self.to_half = nn.Sequential(_conv(15, half), nn.ReLU(inplace=True))
        self.to_quarter = nn.Sequential(nn.Conv2d(half, quarter, 2, 2), *(_Residual(quarter) for _ in range(depth)))
        self.to_eighth = nn.Sequential(
            nn.Conv2d(quarter, eighth, 2, 2), *(_Residual(eighth) for _ in range(depth)), _Context(eighth)
        )
        self.veil = nn.Sequential(_conv(eighth, eighth, 1), nn.ReLU(inplace=True), _zeroed(_conv(eighth, 4, 1)))
        self.from_eighth = nn.ConvTranspose2d(eighth, quarter, 2, 2)
        self.from_quarter = nn.Sequential(
            *(_Residual(quarter) for _ in range(depth)), nn.ConvTranspose2d(quarter, half, 2, 2)
        )
        self.particles = nn.Sequential(_conv(half, half), nn.ReLU(inplace=True), _zeroed(_conv(half, 12)))

    def restore(self, x: Tensor) -> Tensor:
        x = x.contiguous()  # with three channels, arithmetic is quicker on planes
        blocks = F.pixel_unshuffle(x, 2).contiguous(memory_format=torch.channels_last)
        # Streaks are faint beside the scene's colours. Unless detail is amplified, they are learnt late.
        colour = _enlarged(F.avg_pool2d(x, 4).contiguous(memory_format=torch.channels_last), blocks)
        detail = blocks - colour.repeat_interleave(4, 1)
        half = self.to_half(torch.cat([10 * detail, 3 * colour - 1.5], 1))
        quarter = self.to_quarter(half)
        eighth = self.to_eighth(quarter)
        particles = self.particles(half + self.from_quarter(quarter + self.from_eighth(eighth)))
        # In float32 from here on: bfloat16 cannot tell neighbouring 8-bit levels apart.
        x = x + F.pixel_shuffle(particles.contiguous(), 2).float() / 10
        gain, offset = _enlarged(self.veil(eighth).float(), x).contiguous().split([1, 3], 1)
        return x + gain * (x - 0.8) + offset / 4
