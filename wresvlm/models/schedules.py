"""Learning-rate schedules, as plain functions: the rate at `step` (from 0) of `steps`, given the optimiser's `lr`."""

import math
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from wresvlm.core.errors import UserError
from wresvlm.core.registry import Block, Registry

SCHEDULES = Registry("scheduler", __name__)
ScheduleBlock = Annotated[Block, SCHEDULES.validator]


@SCHEDULES.register
def CosineAnnealingLR(
    lr: float, step: int, steps: int, /, T_max: PositiveInt | None = None, eta_min: NonNegativeFloat = 0
) -> float:
    return eta_min + (lr - eta_min) * (1 + math.cos(math.pi * min(step / (T_max or steps), 1))) / 2


@SCHEDULES.register
def LinearDecayLR(lr: float, step: int, steps: int, /, hold: Annotated[float, Field(ge=0, lt=1)] = 0.5) -> float:
    """Constant for the share `hold` of the steps, then falling to zero."""
    return lr * min(1, (1 - step / steps) / (1 - hold))


@SCHEDULES.register
def MultiStepLR(
    lr: float, step: int, steps: int, /, milestones: list[PositiveInt], gamma: PositiveFloat = 0.1
) -> float:
    return lr * gamma ** sum(milestone <= step for milestone in milestones)


@SCHEDULES.register
def MultiStepRestartLR(
    lr: float,
    step: int,
    steps: int,
    /,
    milestones: list[PositiveInt],
    gamma: PositiveFloat = 0.1,
    restarts: tuple[NonNegativeInt, ...] = (0,),
    restart_weights: tuple[PositiveFloat, ...] = (1,),
) -> float:
    if len(restarts) != len(restart_weights):
        raise UserError("train:scheduler: restarts and restart_weights differ in length")
    start, weight = max(
        (each for each in zip(restarts, restart_weights, strict=True) if each[0] <= step), default=(0, 1)
    )
    return MultiStepLR(lr * weight, step, steps, [each for each in milestones if each > start], gamma)


@SCHEDULES.register
def CosineAnnealingRestartLR(
    lr: float,
    step: int,
    steps: int,
    /,
    periods: list[PositiveInt],
    restart_weights: tuple[PositiveFloat, ...] = (1,),
    eta_min: NonNegativeFloat = 0,
) -> float:
    if len(periods) != len(restart_weights):
        raise UserError("train:scheduler: periods and restart_weights differ in length")
    for period, weight in zip(periods, restart_weights, strict=True):
        if step <= period:  # BasicSR counts a period's end as part of it
            return eta_min + weight * CosineAnnealingLR(lr - eta_min, step, period)
        step -= period
    return eta_min


def learning_rate(schedule: Block | None, warmup_iter: int, lr: float, step: int, steps: int) -> float:
    if step + 1 < warmup_iter:
        return lr * (step + 1) / warmup_iter
    return float(SCHEDULES.build(schedule, lr, step, steps)) if schedule else lr
