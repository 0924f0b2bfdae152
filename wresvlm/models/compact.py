"""Supervised training of CompactNet's two parts, each on pairs of its own.

Trained end to end, the part for particles also learns some dehazing, at the scale of the crops. That costs it
capacity, and on whole photos it shows as halos.
"""

from typing import ClassVar

from torch import Tensor

from wresvlm.archs.compact import CompactNet
from wresvlm.core.registry import MODELS
from wresvlm.data.sampling import CropStream
from wresvlm.models.base import Batch, Phase, Run
from wresvlm.models.options import TrainOptions
from wresvlm.models.supervised import SupervisedModel
from wresvlm.utils.errors import UserError


class CompactOptions(TrainOptions):
    roles: ClassVar[tuple[str, ...]] = (*TrainOptions.roles, "haze")
    required_roles: ClassVar[tuple[str, ...]] = ("train", "haze")


@MODELS.register
class CompactModel(SupervisedModel):
    """The `train` sets hold rain and snow, and the `haze` sets haze."""

    Options = CompactOptions
    net_g: CompactNet

    def __init__(self, options: CompactOptions, run: Run) -> None:
        super().__init__(options, run)
        if not isinstance(run.net_g, CompactNet):
            raise UserError("CompactModel trains only a CompactNet; for another network_g use SupervisedModel")
        self.streams["haze"] = CropStream("haze", run.sets["haze"], options.manual_seed)

    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        net, falling, hazy = self.net_g, batch["train"], batch["haze"]
        without_particles = net.crop(net.without_particles(net.pad(falling["lq"])), falling["lq"])
        return {
            "l_particles": self.pixel_loss(without_particles, falling["gt"]),
            "l_haze": self.pixel_loss(net.without_haze(hazy["lq"]), hazy["gt"]),
        }

    def first_alike(self, phase: Phase, step: int) -> int:
        return 0
