"""The options of a training file that every method has. A method subclasses them to add its own."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from wresvlm.core.errors import did_you_mean
from wresvlm.core.registry import LossBlock, NetworkBlock
from wresvlm.core.run_options import RunOptions, role_of
from wresvlm.core.schema import Section, refuse
from wresvlm.models.optimizers import OptimizerBlock
from wresvlm.models.schedules import ScheduleBlock


class TrainSection(Section):
    total_iter: PositiveInt
    optim_g: OptimizerBlock
    scheduler: ScheduleBlock | None = None  # starts anew in each round or stage
    warmup_iter: int = -1  # steps of rising learning rate, at the start of each round or stage
    ema_decay: Annotated[float, Field(ge=0, lt=1)] = 0
    accumulation: PositiveInt = 1  # batches per step
    clip_grad_norm: PositiveFloat | None = None
    max_skipped_steps: PositiveInt = 20  # this many non-finite steps in a row stop the run
    compile: bool = False
    pixel_opt: LossBlock = Field(default={"type": "L1Loss"}, validate_default=True)
    perceptual_opt: Any = None

    @field_validator("perceptual_opt")
    @classmethod
    def _not_offered(cls, block: Any) -> None:
        if block is not None:
            raise ValueError("BasicSR's perceptual loss is not offered; remove this section")


class NoWandb(Section):
    """BasicSR's files carry this section, switched off."""

    project: Any = None
    resume_id: Literal[None] = None

    @field_validator("project")
    @classmethod
    def _not_offered(cls, project: Any) -> None:
        if project is not None:
            raise ValueError("wandb is not offered; `wandb sync` can upload the TensorBoard log")


class LoggerSection(Section):
    print_freq: PositiveInt = 100
    save_checkpoint_freq: PositiveInt = 5000
    keep_checkpoints: PositiveInt = 5  # the newest; the best, and the last of each round or stage, are kept besides
    use_tb_logger: bool = True
    wandb: NoWandb | None = None


class TrainOptions(RunOptions):
    # What may stand before the underscore in a key of `datasets`, and which of them must be there.
    roles: ClassVar[tuple[str, ...]] = ("train", "val", "exclude")
    required_roles: ClassVar[tuple[str, ...]] = ("train",)

    model_type: str
    network_g: NetworkBlock
    train: TrainSection
    logger: LoggerSection = LoggerSection()
    val: dict[str, Any] | None = None  # the engine checks it, since methods know nothing of metrics
    find_unused_parameters: bool = False  # BasicSR's; unused parameters are always allowed here

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        for key in self.datasets:
            if (role := role_of(key)) not in self.roles:
                refuse((("datasets", key), f"{self.model_type} has no use for it; {did_you_mean(role, self.roles)}"))
        for role in self.required_roles:
            if not self.sets(role):
                refuse((("datasets", role), f"{self.model_type} needs a set named {role} or {role}_<anything>"))
        return self
