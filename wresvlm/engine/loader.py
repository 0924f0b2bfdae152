"""A phase's batches, read ahead of the training by worker processes."""

import os
import signal
from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from wresvlm.data.images import to_unit
from wresvlm.data.sampling import ChangingStream, Stream
from wresvlm.models.base import Batch, Method, Phase
from wresvlm.utils import distributed
from wresvlm.utils.device import send
from wresvlm.utils.errors import UserError
from wresvlm.utils.workers import start_worker

Arrays = dict[str, dict[str, NDArray[Any]]]


def _request(stream: Stream, start: int) -> list[Any]:
    """What a worker needs to read one batch. Its copy of a stream knows nothing of later changes."""
    positions = range(start, start + stream.batching.batch_size_per_gpu)
    return [stream.request(each) for each in positions] if isinstance(stream, ChangingStream) else list(positions)


class _Reader(Dataset[Any]):
    def __init__(self, streams: dict[str, Stream]) -> None:
        self.streams = streams

    def __getitem__(self, requests: dict[str, list[Any]]) -> Arrays | UserError:
        try:
            return {name: self._collect(self.streams[name], each) for name, each in requests.items()}
        except UserError as error:  # raised here, it would reach the user inside the worker's traceback
            return error
        except MemoryError:
            return UserError("a batch does not fit in memory; lower gt_size or batch_size_per_gpu")

    @staticmethod
    def _collect(stream: Stream, requests: list[Any]) -> dict[str, NDArray[Any]]:
        items = [stream.read(each) if isinstance(stream, ChangingStream) else stream[each] for each in requests]
        return {key: np.stack([item[key] for item in items]) for key in items[0]}


def _unchanged(arrays: Arrays) -> Arrays:
    """As tensors they would pass through /dev/shm, of which a container has 64 MB by default."""
    return arrays


def _on_device(arrays: Arrays | UserError, device: torch.device) -> Batch:
    def move(array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return to_unit(send(tensor, device)) if tensor.dtype == torch.uint8 else tensor

    if isinstance(arrays, UserError):
        raise arrays
    return {name: {key: move(array) for key, array in fields.items()} for name, fields in arrays.items()}


def first_batch(method: Method) -> Batch:
    """Of every stream."""
    requests = {name: _request(stream, 0) for name, stream in method.streams.items()}
    return _on_device(_Reader(method.streams)[requests], method.run.device)


def _start_loader(_: int) -> None:
    start_worker()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends it to all, and the trainer must first finish its step


def batches(
    method: Method, phase: Phase, first_step: int, steps_before: int, accumulation: int
) -> Generator[Batch, None, None]:
    """`accumulation` batches for each step from `first_step` on. `steps_before` the phase keeps phases' data apart."""

    def request(name: str, number: int, part: int) -> list[Any]:
        turn = ((steps_before + number) * accumulation + part) * distributed.world_size() + distributed.rank()
        return _request(method.streams[name], turn * method.streams[name].batching.batch_size_per_gpu)

    requests = (
        {name: request(name, number, part) for name, number in method.batch_numbers(phase, step).items()}
        for step in range(first_step, phase.steps)
        for part in range(accumulation)
    )
    device = method.run.device
    auto = 0 if device.type == "cpu" else 4  # on a CPU they would only take cores from the network
    stated = (stream.batching.num_worker_per_gpu for stream in method.streams.values())
    wanted = max(auto if each == "auto" else each for each in stated)
    loader = DataLoader(
        _Reader(method.streams),
        batch_size=None,
        sampler=requests,
        num_workers=min(wanted, os.cpu_count() or 1),
        worker_init_fn=_start_loader,
        collate_fn=_unchanged,  # type: ignore[arg-type]
    )
    source: Any = iter(loader)
    try:
        for arrays in source:
            yield _on_device(arrays, device)
    finally:
        # Left to the exit, the workers would ignore its SIGTERM and be waited for, while they wait for this process.
        if loader.num_workers:
            source._shutdown_workers()
            for worker in source._workers:
                worker.kill()
