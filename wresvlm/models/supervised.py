"""A pixel loss on pairs: the baseline of both papers."""

from torch import Tensor

from wresvlm.core.registry import LOSSES, MODELS
from wresvlm.data.sampling import CropStream
from wresvlm.models.base import Batch, Method, Phase, Run
from wresvlm.models.options import TrainOptions


@MODELS.register
class SupervisedModel(Method):
    def __init__(self, options: TrainOptions, run: Run) -> None:
        super().__init__(options, run)
        self.streams["train"] = CropStream("train", run.sets["train"], options.manual_seed)
        self.pixel_loss = LOSSES.build(options.train.pixel_opt).to(run.device)

    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        pairs = batch["train"]
        return {"l_sup": self.pixel_loss(self.net_g(pairs["lq"]).float(), pairs["gt"])}

    def first_alike(self, phase: Phase, step: int) -> int:
        return 0


@MODELS.register
class SRModel(SupervisedModel):
    """BasicSR's name for it."""

    first_alike = SupervisedModel.first_alike
