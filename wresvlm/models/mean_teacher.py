"""A plain mean teacher (Tarvainen and Valpola, 2017), as the worked example of a method: see docs/extending.md."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from wresvlm.core.registry import MODELS
from wresvlm.data.sampling import CropStream
from wresvlm.models.base import Batch, Phase, Run
from wresvlm.models.options import TrainOptions, TrainSection
from wresvlm.models.supervised import SupervisedModel


class MeanTeacherTrain(TrainSection):
    ema_decay: Annotated[float, Field(gt=0, lt=1)] = 0.999  # the teacher is the average of the student
    consistency: NonNegativeFloat = 0.5  # the weight of the loss on real photos


class MeanTeacherOptions(TrainOptions):
    roles: ClassVar[tuple[str, ...]] = (*TrainOptions.roles, "unlabeled")
    required_roles: ClassVar[tuple[str, ...]] = ("train", "unlabeled")
    train: MeanTeacherTrain


@MODELS.register
class MeanTeacherModel(SupervisedModel):
    Options = MeanTeacherOptions

    def __init__(self, options: MeanTeacherOptions, run: Run) -> None:
        super().__init__(options, run)
        assert run.net_g_ema is not None
        self.teacher, self.consistency = run.net_g_ema, options.train.consistency
        self.streams["real"] = CropStream(
            "real", run.sets["unlabeled"], options.manual_seed, self.streams["train"].batching
        )

    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        real = batch["real"]["lq"]
        with torch.no_grad():
            label = self.teacher(real).float().clamp(0, 1)
        restored = self.net_g(real.flip(-1)).float().flip(-1)  # the student sees the mirror image
        return super().losses(batch, phase, step) | {"l_ps": self.consistency * (restored - label).abs().mean()}

    def first_alike(self, phase: Phase, step: int) -> int:
        """`losses` is always given step 0. Delete this if you make it depend on the step, as a ramp would."""
        return 0
