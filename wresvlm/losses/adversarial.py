"""Least-squares GAN losses. Each reaches one network only, so their sum can take a single backward pass."""

from torch import Tensor, nn
from torch.func import functional_call


def generator_loss(discriminator: nn.Module, fake: Tensor) -> Tensor:
    constants = {name: weight.detach() for name, weight in discriminator.named_parameters()}
    return (functional_call(discriminator, constants, fake).float() - 1).square().mean()


def discriminator_loss(discriminator: nn.Module, fake: Tensor, real: Tensor) -> Tensor:
    return (
        (discriminator(real).float() - 1).square().mean() + discriminator(fake.detach()).float().square().mean()
    ) / 2
