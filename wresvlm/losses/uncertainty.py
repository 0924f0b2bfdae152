"""Semi-UFormer's uncertainty losses, after Ning et al., Uncertainty-Driven Loss, NeurIPS 2021."""

from torch import Tensor


def uncertainty_estimation(output: Tensor, target: Tensor, log_theta: Tensor) -> Tensor:
    """Eq. 6: a Laplace likelihood under Jeffreys' prior. It is least where theta is half the absolute error."""
    return ((output - target).abs() * (-log_theta).exp() + 2 * log_theta).mean()


def uncertainty_guided(output: Tensor, target: Tensor, log_theta: Tensor, floor: float) -> Tensor:
    """Eq. 7 and 8: L1, weighted up where theta is large. The surest pixel of an image and colour weighs `floor`."""
    log_theta = log_theta.detach()
    return ((log_theta - log_theta.amin((2, 3), keepdim=True) + floor) * (output - target).abs()).mean()
