"""Losses that need no ground truth: what haze-free photos have in common."""

from torch import Tensor
from torch.nn import functional as F


def dark_channel(images: Tensor, window: int) -> Tensor:
    """The mean size of the darkest value over RGB and an odd `window`, which haze lifts above zero."""
    negated = -images.amin(1, keepdim=True)
    for kernel in ((window, 1), (1, window)):  # two passes cost 2 * window per pixel, and one would cost its square
        negated = F.max_pool2d(negated, kernel, stride=1, padding=(kernel[0] // 2, kernel[1] // 2))
    return negated.abs().mean()


def total_variation(images: Tensor) -> Tensor:
    """Absolute differences of neighbours, summed per image: it grows with the crop's area."""
    return (images.diff(dim=2).abs().sum() + images.diff(dim=3).abs().sum()) / len(images)
