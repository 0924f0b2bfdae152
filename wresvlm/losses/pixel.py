"""Pixel losses, with BasicSR's names and options."""

from collections.abc import Callable
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from wresvlm.core.registry import LOSSES

Reduction = Literal["mean", "sum"]


class _PixelLoss(nn.Module):
    penalty: Callable[[Tensor], Tensor]

    def __init__(self, loss_weight: NonNegativeFloat = 1.0, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.loss_weight, self.reduction = loss_weight, reduction

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        penalty = self.penalty(output - target)
        return self.loss_weight * (penalty.mean() if self.reduction == "mean" else penalty.sum())


@LOSSES.register
class L1Loss(_PixelLoss):
    penalty = staticmethod(Tensor.abs)


@LOSSES.register
class MSELoss(_PixelLoss):
    penalty = staticmethod(Tensor.square)


@LOSSES.register
class CharbonnierLoss(_PixelLoss):
    def __init__(
        self, loss_weight: NonNegativeFloat = 1.0, reduction: Reduction = "mean", eps: PositiveFloat = 1e-12
    ) -> None:
        super().__init__(loss_weight, reduction)
        self.penalty = lambda error: (error.square() + eps).sqrt()
