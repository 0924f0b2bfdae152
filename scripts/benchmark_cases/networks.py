"""Forward and backward on 2 x 256 x 256, against the networks as they were first written."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice

import torch

from benchmark_cases.history import first_version
from benchmark_cases.timing import Bench, Measurements, device, in_turn, training_passes
from wresvlm.archs.base import to_device
from wresvlm.archs.weights import build_network
from wresvlm.utils.device import Precision


def _steps(name: str, side: int, steps: int, plain: bool, replayed: bool, precision: Precision) -> Iterator[None]:
    torch.manual_seed(0)
    network = to_device(first_version(name) if plain else build_network({"type": name}), device())
    passes = training_passes(network, 2, side, precision, replayed)
    while True:
        deque(islice(passes, steps))
        yield


def _compare(name: str, bench: Bench) -> Measurements:
    steps = 2 if device().type == "cpu" else 10
    side = partial(_steps, name, bench.side, steps)
    others = {"ours_replayed": partial(side, False, True)} if device().type == "cuda" else {}
    figures = in_turn(partial(side, True, False), partial(side, False, False), bench, (steps, steps), others)
    return figures | ({"cuda_graph_gain": figures["ours_seconds"] / figures["ours_replayed_seconds"]} if others else {})


def msbdn_step(bench: Bench) -> Measurements:
    return _compare("MSBDN", bench)


def dehazeformer_step(bench: Bench) -> Measurements:
    return _compare("DehazeFormer", bench)
