"""The processes of one job. With a single process every function here is trivial."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist

# Its default arguments hold the process group, if there is one by then, and torch imports it with the first optimiser.
# The group's threads would so outlive `finish`, and abort the process as it exits.
import torch.distributed.nn

from wresvlm.utils.console import log
from wresvlm.utils.device import accelerator_count
from wresvlm.utils.errors import UserError

T = TypeVar("T")

# One rank may rate or describe photos for hours while the others wait in `gather`. A step has no such excuse.
_GATHER_PATIENCE, _STEP_PATIENCE = timedelta(days=7), timedelta(hours=1)


@cache
def _patient_group() -> Any:
    """Over gloo: NCCL would pass the objects through GPU memory, and keep a GPU spinning while it waits."""
    return dist.new_group(timeout=_GATHER_PATIENCE, backend="gloo")


@cache
def _refuse_missing_gpus(num_gpu: int | str) -> None:
    found, launched = accelerator_count(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if num_gpu == 0:
        return
    if not found and num_gpu != "auto":
        cause = f"num_gpu is {num_gpu}, but torch {torch.__version__} finds no GPU that it can use"
        if num_gpu != 1:
            raise UserError(f"{cause}. Check nvidia-smi and torch's CUDA version, or set num_gpu to 0 for the CPU")
        log.warning(f"{cause}, so this runs on the CPU")  # nearly all of BasicSR's files say 1, on any machine
    elif not found and shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        log.warning(f"this machine has NVIDIA's driver, but torch {torch.__version__} finds no GPU, so it uses the CPU")
    if 0 < found < launched:
        raise UserError(f"the launcher started {launched} processes on this machine, which has {found} GPUs")


def start(num_gpu: int | str = "auto") -> torch.device:
    """Join the job that torchrun or accelerate launched, if any, and return this process's device."""
    from accelerate import PartialState
    from accelerate.utils import check_cuda_p2p_ib_support

    _refuse_missing_gpus(num_gpu)
    if accelerator_count() > 1 and not check_cuda_p2p_ib_support():  # as `accelerate launch` does for RTX 40 cards
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    state = PartialState(cpu=num_gpu == 0 or not accelerator_count(), timeout=_STEP_PATIENCE)
    gather(None)  # connects the patient group now, while the ranks are together
    if not is_main():
        log.setLevel(logging.ERROR)
    return torch.device(state.device)


def finish() -> None:
    """Left open, the groups can abort the process as it exits. After a failure, closing them could hang instead."""
    if dist.is_initialized():
        gather(None)
        _patient_group.cache_clear()
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def local_rank() -> int:
    """Among the ranks on this machine."""
    return int(os.environ.get("LOCAL_RANK", 0))


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_main() -> bool:
    return rank() == 0


def shard(items: Sequence[T]) -> Sequence[T]:
    """This rank's part of some work. Every item goes to exactly one rank."""
    return items[rank() :: world_size()]


def gather(value: T) -> list[T]:
    """Every rank's value, in rank order, on every rank. It is also a barrier."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value, _patient_group())
    return values


def on_all(work: Callable[[], T]) -> list[T]:
    """Run `work` on every rank and gather the results. A UserError on one rank is raised on all."""
    outcome: T | UserError
    try:
        outcome = work()
    except UserError as error:
        outcome = error
    results = []
    for result in gather(outcome):
        if isinstance(result, UserError):
            raise result
        results.append(result)
    return results


def on_main(work: Callable[[], T]) -> T:
    """Run `work` on the main rank alone, and hand its result to all."""
    return on_all(lambda: [work()] if is_main() else [])[0][0]


def map_sharded(work: Callable[[Sequence[Any]], list[T]], items: Sequence[Any]) -> list[T]:
    """`work(items)`, one result per item, with each rank doing its share."""
    parts = on_all(lambda: work(shard(items)))
    return [parts[position % world_size()][position // world_size()] for position in range(len(items))]


def average(tensors: list[torch.Tensor]) -> None:
    """In place, and in one message, which is always added in the same order, as an exact resume needs."""
    if world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        parts = flat.div_(world_size()).split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(tensors, [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)])


def copy_from_main(tensors: Iterable[torch.Tensor]) -> None:
    if world_size() > 1:
        for tensor in tensors:
            dist.broadcast(shared := tensor.detach().contiguous(), 0)
            tensor.detach().copy_(shared)
