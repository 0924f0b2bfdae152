"""CUDA graphs. Launching a step's thousands of small kernels takes longer than running them; a replay is one launch."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

T = TypeVar("T")


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


class Replayer:
    """Runs work as usual the first time, records it the second, and from then on replays it on new inputs."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._seen: set[Hashable] = set()
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(self, kind: Hashable, work: Callable[[Any], T], inputs: Any) -> T:
        """Work of one `kind` launches the same kernels, on inputs of the same shapes. Its result lasts for one step."""
        if kind not in self._seen:
            self._seen.add(kind)
            return self._warm_up(work, inputs)
        if kind not in self._recordings:
            self._recordings[kind] = self._record(work, inputs)
        graph, fixed_inputs, result = self._recordings[kind]
        for fixed, given in zip(fixed_inputs, tree_leaves(inputs), strict=True):
            fixed.copy_(given)
        graph.replay()
        return result

    def _warm_up(self, work: Callable[[Any], T], inputs: Any) -> T:
        """cuDNN chooses its kernels and optimisers make their state, neither of which can be recorded."""
        self._recordings.clear()  # or this run would need its memory on top of theirs
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = work(inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def _record(self, work: Callable[[Any], T], inputs: Any) -> _Recording:
        fixed, graph = tree_map(torch.clone, inputs), torch.cuda.CUDAGraph()
        pool = next((each.graph.pool() for each in self._recordings.values()), None)
        # NCCL's watchdog thread goes on calling CUDA meanwhile.
        with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
            result = work(fixed)
        return _Recording(graph, tree_leaves(fixed), result)
