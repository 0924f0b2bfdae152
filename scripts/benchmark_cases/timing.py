"""Two sides take turns, each in its own process, so that each has its own peak memory and both see the same machine."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from wresvlm.engine.replay import Replayer
from wresvlm.utils.device import Precision, autocast, compute_dtype, convolutions

Measurements = dict[str, Any]
# A generator function: it sets up and warms up, yields, and then does one turn's work before each further yield.
Side = Callable[[Precision], Iterator[Any]]


@dataclass
class Bench:
    scratch: Path
    photos: Path
    repeats: int
    precision: Precision  # of both sides
    models: tuple[str, ...] = ()  # overrides that name other frozen models
    side: int = 256  # of the crops in the cases that take steps
    results: dict[str, Measurements] = field(default_factory=dict)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def synchronize() -> None:
    torch.get_device_module(device()).synchronize()


def training_passes(
    network: torch.nn.Module, images: int, side: int, precision: Precision, replayed: bool
) -> Iterator[None]:
    """Forward and backward, without end. On a GPU they can be `replayed` from a CUDA graph."""
    batch = list(torch.rand(2, images, side, side, 3, device=device()).movedim(-1, 2))

    def step(pair: list[torch.Tensor]) -> None:
        with convolutions(precision, one_size=True):
            with autocast(device(), compute_dtype(device(), precision)):
                output = network(pair[0])
            (output.float() - pair[1]).abs().mean().backward()
        network.zero_grad()

    run = partial(Replayer(), "step", step) if replayed else step
    while True:
        run(batch)
        yield


_running: list[Iterator[Any]] = []


def _turn(side: Side, precision: Precision) -> tuple[float, float, Any]:
    if not _running:
        _running.append(side(precision))
    started = time.perf_counter()
    said = next(_running[0])
    synchronize()
    if device().type == "cuda":
        peak = torch.cuda.max_memory_allocated()
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, peak / 2**20, said


def process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_turn(
    baseline: Side,
    ours: Side,
    bench: Bench,
    units: tuple[int, int] = (1, 1),
    variants: Mapping[str, Side] | None = None,
) -> Measurements:
    """`units` is how many steps one turn of each side takes. `variants` of our side are timed too.

    Where the hardware has bfloat16, our side also runs in the other precision, which tells what bfloat16 adds.
    """
    sides = {"baseline": (baseline, bench.precision, units[0]), "ours": (ours, bench.precision, units[1])}
    sides |= {name: (side, bench.precision, units[1]) for name, side in (variants or {}).items()}
    if compute_dtype(device()) == torch.bfloat16:
        sides["ours_other_precision"] = ours, "fp32" if bench.precision == "bf16" else "bf16", units[1]
    with ExitStack() as stack:
        workers = {name: stack.enter_context(process()) for name in sides}
        turns = [
            {name: worker.submit(_turn, *sides[name][:2]).result() for name, worker in workers.items()}
            for _ in range(1 + bench.repeats)
        ][1:]
    figures: Measurements = {}
    for name, (*_, steps) in sides.items():
        seconds = [turn[name][0] / steps for turn in turns]
        _, peak, said = turns[-1][name]
        figures |= {f"{name}_seconds": statistics.median(seconds), f"{name}_peak_mb": peak, f"{name}_turns": seconds}
        figures |= {f"{name}_{key}": value for key, value in (said or {}).items()}
    if other := figures.get("ours_other_precision_seconds"):
        figures["bfloat16_gain"] = (other / figures["ours_seconds"]) ** (1 if bench.precision == "bf16" else -1)
    return {"speedup": figures["baseline_seconds"] / figures["ours_seconds"]} | figures
