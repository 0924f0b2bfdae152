"""The options of SemiUFormerModel. The defaults are the paper's."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from wresvlm.core.schema import Section, refuse
from wresvlm.data.weather.transfer import TransferOptions
from wresvlm.models.options import TrainOptions, TrainSection
from wresvlm.optim.optimizers import OptimizerBlock


class LossWeights(Section):
    """Lambda 1 to 6 of Eq. 10 to 14. A weight of 0 leaves its loss out."""

    supervised: PositiveFloat = 1
    adversarial: NonNegativeFloat = 1e-2
    identity: PositiveFloat = 2
    dark_channel: NonNegativeFloat = 1e-2
    total_variation: NonNegativeFloat = 1e-5
    kl: NonNegativeFloat = 1e-6


class SemiUFormerTrain(TrainSection):
    stages: Literal["both", "teacher", "student"] = "both"
    student_share: Annotated[float, Field(gt=0, le=1000)] = 0.6  # stage 2's steps, as a share of total_iter
    student_lr_scale: PositiveFloat = 1  # stage 2's learning rates, as a multiple of stage 1's
    leading_updates: PositiveInt = 5  # of a stage's leading branch, to one of the other
    uncertainty: bool = True  # if false, pixel_opt stands in for Eq. 6, 7 and 8
    uncertainty_floor: NonNegativeFloat = 1  # added to the weights of Eq. 7 and 8, which as printed have 0
    dark_channel_window: Annotated[int, Field(gt=0, le=1023)] = 35
    loss_weights: LossWeights = LossWeights()
    transfer: TransferOptions | None = None  # in stage 2
    optim_d: OptimizerBlock = Field(default={"type": "Adam", "lr": 1e-4, "betas": (0.5, 0.999)}, validate_default=True)

    @field_validator("dark_channel_window")
    @classmethod
    def _has_a_centre(cls, window: int) -> int:
        if window % 2 == 0:
            raise ValueError("it must be odd")
        return window


class DiscriminatorSection(Section):
    type: Literal["PatchDiscriminator"] = "PatchDiscriminator"
    width: Annotated[int, Field(gt=0, le=512)] = 64


class SemiUFormerOptions(TrainOptions):
    roles: ClassVar[tuple[str, ...]] = (*TrainOptions.roles, "unlabeled", "clear")
    required_roles: ClassVar[tuple[str, ...]] = ("train", "unlabeled")

    train: SemiUFormerTrain
    network_d: DiscriminatorSection = DiscriminatorSection()

    @model_validator(mode="after")
    def _student_has_a_teacher(self) -> Self:
        if self.train.stages == "student" and self.path.pretrain_network_g is None:
            refuse((("path", "pretrain_network_g"), "the student stage alone needs a teacher's weights here"))
        return self

    def briefly(self, steps: int) -> dict[str, Any]:
        cycle = self.train.leading_updates + 1
        return super().briefly(1 + cycle * -(-(steps - 1) // cycle)) | {"train:student_share": 1}
