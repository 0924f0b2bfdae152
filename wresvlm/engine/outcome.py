"""What a step reports. It comes from the device while the next step runs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Outcome(NamedTuple):
    """The same on every rank."""

    iteration: int
    scalars: dict[str, float]  # the method's losses and other scalars, averaged over ranks
    not_finite: list[str]  # if any, the step was skipped
    stop: bool


class PendingOutcome:
    def __init__(self, iteration: int, names: list[str], figures: Tensor) -> None:
        """`figures` holds the scalars, the wish to stop, and the gradient's norm."""
        self._iteration, self._names = iteration, names
        self._figures = figures.to("cpu", non_blocking=True)
        self._arrived = torch.get_device_module(figures.device).Event()
        self._arrived.record()

    def wait(self) -> Outcome:
        self._arrived.synchronize()
        *values, stop, norm = self._figures.tolist()
        scalars = dict(zip(self._names, values, strict=True))
        losses = [name for name in scalars if name.startswith("l_")]
        not_finite = [name for name in losses if not math.isfinite(scalars[name])]
        if not not_finite and not math.isfinite(norm):
            not_finite = [f"the gradient of {' + '.join(losses)}"]
        return Outcome(self._iteration, scalars, not_finite, stop > 0)
