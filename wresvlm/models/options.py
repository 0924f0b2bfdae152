"""The options of a training file that every method has. A method subclasses them to add its own."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from wresvlm.core.registry import LossBlock, NetworkBlock
from wresvlm.core.run_options import RunOptions
from wresvlm.core.schema import Section
from wresvlm.optim.optimizers import OptimizerBlock
from wresvlm.optim.schedules import ScheduleBlock


class TrainSection(Section):
    total_iter: Annotated[int, Field(gt=0, le=10**9)]
    optim_g: OptimizerBlock
    scheduler: ScheduleBlock | None = None  # starts anew in each round or stage
    warmup_iter: int = -1  # steps of rising learning rate, at the start of each round or stage
    ema_decay: Annotated[float, Field(ge=0, lt=1)] = 0
    accumulation: Annotated[int, Field(gt=0, le=1024)] = 1  # batches per step
    clip_grad_norm: PositiveFloat | None = None
    max_skipped_steps: PositiveInt = 20  # this many non-finite steps in a row stop the run
    compile: bool = False
    cuda_graphs: bool = False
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
    roles: ClassVar[tuple[str, ...]] = ("train", "val", "exclude")
    required_roles: ClassVar[tuple[str, ...]] = ("train",)

    model_type: str
    network_g: NetworkBlock
    train: TrainSection
    logger: LoggerSection = LoggerSection()
    val: dict[str, Any] | None = None  # the engine checks it, since methods know nothing of metrics
    find_unused_parameters: bool = False  # BasicSR's; unused parameters are always allowed here

    def briefly(self, steps: int) -> dict[str, Any]:
        """The overrides that make a rehearsal of this run, with about `steps` in each phase."""
        return {"train:total_iter": steps, "logger:save_checkpoint_freq": 10**6, "val:val_freq": 10**6}
