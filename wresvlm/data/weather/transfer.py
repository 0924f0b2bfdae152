"""Weather transfer: what separates a real photo from its restoration is laid on a clear photo, which is then a true
ground truth. A flaw of the restoration only makes the weather a little wrong, and is not learned as a target.

The model is photo = transmission * scene + light + particles. Images are N x 3 x H x W, and the randomness is torch's.
"""

from typing import Annotated, NamedTuple, Self

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from wresvlm.core.schema import Section
from wresvlm.data.weather.ranges import Fraction, Range

Strength = Range[Annotated[float, Field(gt=0, le=10)]]

_CELLS = 12  # a side, of a veil's maps
_FLAT = 1e-4  # a variance this small says little about the transmission
_WIDEST_PARTICLE = 25
_MISFIT = 0.02  # what the veil leaves unexplained in an image without particles
_BOXES_TRIED = 4
_TEXTURE_PENALTY = 200


def _uniform(bounds: tuple[float, float], like: Tensor) -> Tensor:
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(*bounds)


def _box_mean(x: Tensor, window: int) -> Tensor:
    for kernel in (window, 1), (1, window):
        x = F.avg_pool2d(x, kernel, 1, (kernel[0] // 2, kernel[1] // 2), count_include_pad=False)
    return x


def _regional_mean(x: Tensor) -> Tensor:
    return _box_mean(F.adaptive_avg_pool2d(x, _CELLS), 3)


def _stretched(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


class Veil(NamedTuple):
    """Haze, as coarse maps that stretch over an image of any size."""

    transmission: Tensor
    light: Tensor

    @classmethod
    def between(cls, weathered: Tensor, restored: Tensor) -> Self:
        """By regression in each region. A flat one takes the whole image's transmission."""
        mean_weathered, mean_restored = _regional_mean(weathered), _regional_mean(restored)
        covariance = (_regional_mean(weathered * restored) - mean_weathered * mean_restored).mean(1, keepdim=True)
        variance = (_regional_mean(restored * restored) - mean_restored**2).mean(1, keepdim=True)
        overall = (covariance.mean((2, 3), keepdim=True) + 1e-6) / (variance.mean((2, 3), keepdim=True) + 1e-6)
        transmission = ((covariance + _FLAT * overall) / (variance + _FLAT)).clamp(0.05, 1.3)
        return cls(transmission, mean_weathered - transmission * mean_restored)

    def thickened(self, power: Tensor) -> "Veil":
        """With the same airlight, and `power` times the depth."""
        transmission, opacity = self.transmission**power, 1 - self.transmission
        growth = torch.where(opacity.abs() > 0.02, (1 - transmission) / opacity, power)
        return Veil(transmission, self.light * growth)

    def over(self, scene: Tensor) -> Tensor:
        return _stretched(self.transmission, scene) * scene + _stretched(self.light, scene)


def _floor(difference: Tensor) -> Tensor:
    """The grey level between its streaks and flakes. It is found at half size, which costs far less."""
    negated, window = F.max_pool2d(-difference.mean(1, keepdim=True), 2, ceil_mode=True), _WIDEST_PARTICLE // 2 | 1
    for kernel in (window, 1), (1, window):
        negated = F.max_pool2d(negated, kernel, 1, (kernel[0] // 2, kernel[1] // 2))
    return -_stretched(_box_mean(negated, window), difference)


def particles_between(weathered: Tensor, scene: Tensor) -> Tensor:
    """Streaks and flakes, as grey light. Whatever is wider than they are is left out, or brightness would drift."""
    removed = (weathered - scene).mean(1, keepdim=True).clamp(min=0)
    return (removed - _floor(removed)).clamp(min=0)


def separate(weathered: Tensor, restored: Tensor) -> tuple[Veil, Tensor, Tensor]:
    """The veil, the particles, and the veiled scene behind them."""
    veil = Veil.between(weathered, restored)
    unexplained = (weathered - veil.over(restored)).mean(1, keepdim=True)
    particles = (unexplained - _floor(unexplained) - _MISFIT).clamp(min=0)
    veil = Veil(veil.transmission, veil.light - _regional_mean(particles))  # the regression took their mean for light
    return veil, particles, veil.over(restored)


def _telling_boxes(particles: Tensor, scene: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """A box of each, rich in particles and calm behind them: on a busy scene they come mixed with its texture."""
    count, device = len(scene), scene.device
    layers = torch.cat([particles, scene.mean(1, keepdim=True)], 1).movedim(1, 3)
    rows, columns = (
        torch.randint(side - wanted + 1, (count, _BOXES_TRIED, 1), device=device) + torch.arange(wanted, device=device)
        for side, wanted in zip(scene.shape[2:], (height, width), strict=True)
    )
    images = torch.arange(count, device=device)
    boxes = layers[images[:, None, None, None], rows[..., None], columns[..., None, :]]
    texture = boxes[..., 1].diff(dim=2).abs().mean((2, 3))
    best = (boxes[..., 0].mean((2, 3)) / (1 + _TEXTURE_PENALTY * texture)).argmax(1)
    chosen = boxes[images, best].movedim(3, 1)
    return chosen[:, :1], chosen[:, 1:]


class WeatherTransfer(Section):
    """The ranges lean high, since a restoration leaves some of the weather behind."""

    particles: Strength = (0.9, 1.9)  # times the brightness of streaks and flakes
    haze: Strength = (0.8, 1.3)  # times the depth of the haze
    screened: Fraction = 0.25  # how often particles cover the scene, rather than add their light to it

    def with_particles(self, particles: Tensor, behind: Tensor, clear: Tensor) -> Tensor:
        """They keep their size in pixels, so they must be no smaller than `clear`. `behind` is their own scene."""
        particles, brightness = _telling_boxes(particles, behind, *clear.shape[2:])
        added = particles * _uniform(self.particles, clear)
        covering = (added / (1 - brightness).clamp(min=0.4)).clamp(max=1) * (1 - clear)
        return (clear + torch.where(_uniform((0, 1), clear) < self.screened, covering, added)).clamp(0, 1)

    def with_haze(self, veil: Veil, clear: Tensor) -> Tensor:
        return veil.thickened(_uniform(self.haze, clear)).over(clear).clamp(0, 1)

    def pairs(self, weathered: Tensor, restored: Tensor, clear: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and ground truths: each clear image under the weather of one of the photos, which take turns."""
        clear = clear[..., : weathered.shape[2], : weathered.shape[3]]
        veil, particles, behind = separate(weathered, restored)
        turns = torch.arange(len(clear), device=clear.device) % len(weathered)
        hazy = self.with_haze(Veil(*(each[turns] for each in veil)), clear)
        return self.with_particles(particles[turns], behind[turns], hazy), clear


class TransferOptions(WeatherTransfer):
    """`train:transfer`"""

    weight: PositiveFloat = 1  # of the pixel loss on these pairs
    share: Annotated[float, Field(gt=0, le=1)] = 0.5  # of the batch's ground truths, which serve as the clear photos

    def pairs_for(self, weathered: Tensor, restored: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
        return self.pairs(weathered, restored, truths[: max(1, round(self.share * len(truths)))])
