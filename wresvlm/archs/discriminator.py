"""The PatchGAN of the adversarial loss. It restores nothing, so it is not among the registered networks."""

from itertools import pairwise

from torch import nn


class PatchDiscriminator(nn.Sequential):
    """RGB to a map of scores, one per overlapping patch. Laid out as in Li et al., Semi-Supervised Image Dehazing."""

    def __init__(self, width: int = 64) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 2), nn.LeakyReLU(0.2)]
        for (inputs, outputs), stride in zip(pairwise(width << level for level in range(4)), (2, 2, 1), strict=True):
            layers += [nn.Conv2d(inputs, outputs, 4, stride, 2), nn.InstanceNorm2d(outputs), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(8 * width, 1, 4, 1, 2))
