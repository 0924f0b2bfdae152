"""Users' own classes, named in option files as tests.support.faulty.<Name>: methods that misbehave on request."""

import multiprocessing
import os
import signal

import torch

from tests.support.recipes import exactly
from wresvlm.data.sampling import CropStream
from wresvlm.models.semi_uformer import SemiUFormerModel
from wresvlm.models.supervised import SupervisedModel
from wresvlm.models.wresvlm import WResVLMModel
from wresvlm.utils import distributed


def _steps(variable):
    return [int(step) for step in os.environ.get(variable, "").split()]


class _Misbehaving:
    def losses(self, batch, phase, step):
        losses = super().losses(batch, phase, step)
        if (
            phase.name == os.environ.get("PHASE", self.phases[-1].name)
            and distributed.rank() == distributed.world_size() - 1
        ):
            if step in _steps("NAN_AT"):
                losses[next(iter(losses))] *= torch.nan
            if step in _steps("SIGNAL_AT"):
                for process in [*multiprocessing.active_children(), multiprocessing.current_process()]:  # as Slurm does
                    os.kill(process.pid, getattr(signal, os.environ["SIGNAL"]))
        return losses


class Faulty(_Misbehaving, SupervisedModel):
    pass


class _Agreeing(_Misbehaving):
    def first_alike(self, phase, step):
        """Without it the ranks average in one message, and with it by DistributedDataParallel."""
        return None if isinstance(self, Agreeing_supervised) else step

    def end_step(self, iteration, taken):
        super().end_step(iteration, taken)
        networks = [*self.networks.values(), self.run.net_g_ema]
        first, *others = distributed.gather(
            exactly([self.state_dict(), *(net.state_dict() for net in networks if net)])
        )
        assert all(other == first for other in others), f"the ranks differ after step {iteration}"


class Agreeing_supervised(_Agreeing, SupervisedModel):
    pass


class Agreeing_wresvlm(_Agreeing, WResVLMModel):
    pass


class Agreeing_semi_uformer(_Agreeing, SemiUFormerModel):
    pass


class Normalised(torch.nn.Sequential):
    """A user's own network, with running statistics and dropout."""

    def __init__(self, width: int = 4):
        layers = torch.nn.Conv2d(3, width, 1), torch.nn.BatchNorm2d(width), torch.nn.Dropout(0.1)
        super().__init__(*layers, torch.nn.Conv2d(width, 3, 1))


class Enlarging(torch.nn.ConvTranspose2d):
    def __init__(self):
        super().__init__(3, 3, 2, 2)


class _FailingStream(CropStream):
    def __getitem__(self, position):
        if position > 4:
            raise RuntimeError("in a worker")
        return super().__getitem__(position)


class FailingWorker(SupervisedModel):
    def __init__(self, options, run):
        super().__init__(options, run)
        self.streams["train"] = _FailingStream("train", run.sets["train"], 0)
