"""Drawing the features of real photos towards those of synthetic ones."""

from torch import Tensor


def embedding_divergence(real: Tensor, synthetic: Tensor) -> Tensor:
    """Semi-UFormer's Eq. 15: KL(real || synthetic) of the softmax over channels, as a mean over all elements."""
    log_real, log_synthetic = real.float().log_softmax(1), synthetic.detach().float().log_softmax(1)
    return (log_real.exp() * (log_real - log_synthetic)).mean()
