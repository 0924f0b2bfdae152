"""Forward and backward on 2 x 256 x 256, against the networks as they were first written."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from benchmark_cases.timing import Bench, Figures, device, in_turn
from wresvlm.archs.weights import build_network
from wresvlm.core.hardware import autocast, compute_dtype

_STEPS = 3


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", "-C", Path(__file__).parents[2], *arguments], text=True)


def _first_version(name: str, scratch: Path) -> torch.nn.Module:
    """From the commit that added DehazeFormer, before any tuning."""
    commit = _git("log", "--diff-filter=A", "--format=%H", "--", "wresvlm/archs/dehazeformer.py").split()[-1]
    (package := scratch / "first_archs").mkdir(exist_ok=True)
    for path in _git("ls-tree", "--name-only", commit, "wresvlm/archs/").split():
        (package / Path(path).name).write_text(_git("show", f"{commit}:{path}").replace("wresvlm.archs", package.name))
    sys.path.append(str(scratch))
    network: torch.nn.Module = getattr(import_module(f"{package.name}.{name.lower()}"), name)()
    return network


def _steps(name: str, scratch: Path, plain: bool) -> Iterator[None]:
    torch.manual_seed(0)
    network = _first_version(name, scratch) if plain else build_network({"type": name})
    layout = torch.contiguous_format if plain else torch.channels_last
    network.to(device(), memory_format=layout)  # type: ignore[call-overload]
    lq, gt = (torch.rand(2, 3, 256, 256, device=device()).contiguous(memory_format=layout) for _ in range(2))
    while True:
        for _ in range(_STEPS):
            network.zero_grad()
            with autocast(device(), compute_dtype(device(), "fp32" if plain else "auto")):
                output = network(lq)
            (output.float() - gt).abs().mean().backward()
        yield


def _compare(name: str, bench: Bench) -> Figures:
    side = partial(_steps, name, bench.scratch)
    return in_turn(partial(side, True), partial(side, False), bench.repeats, (_STEPS, _STEPS))


def msbdn_step(bench: Bench) -> Figures:
    return _compare("MSBDN", bench)


def dehazeformer_step(bench: Bench) -> Figures:
    return _compare("DehazeFormer", bench)
