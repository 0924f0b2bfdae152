"""A pixel loss for mixed weather."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from wresvlm.core.registry import LOSSES


@LOSSES.register
class RMSELoss(nn.Module):
    """Each image's root mean squared error, averaged. Within an image it is L2, which sparse streaks move where
    they leave L1's median alone. Across images it is L1, so thick haze does not outweigh light rain."""

    def __init__(self, loss_weight: NonNegativeFloat = 1.0, eps: PositiveFloat = 1e-5) -> None:
        super().__init__()
        self.loss_weight, self.eps = loss_weight, eps

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.loss_weight * ((output - target).square().mean((1, 2, 3)) + self.eps).sqrt().mean()
