"""The paper's recipe and the fast one, reduced alike, on synthetic weather whose ground truth is withheld."""

import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from studies.adapting import psnr
from studies.hidden_truth import PAIRS_WEATHER

from benchmark_cases.history import ROOT
from wresvlm.core.option_file import read_options
from wresvlm.data.datasets.folders import PairedImageDataset
from wresvlm.data.images import Image
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.trainer import train
from wresvlm.guidance.raters.statistical import StatisticalRater
from wresvlm.inference.api import load_restorer
from wresvlm.utils.console import log

PAPER, FAST = (ROOT / f"options/train/wresvlm_msbdn{name}.yml" for name in ("", "_fast"))
NETWORK = {"type": "MSBDN", "width": 8, "levels": 3, "blocks": 1, "bottleneck_blocks": 4}
SIDE, PHOTO = 64, (128, 128)
_UNLABELLED = {"haze": 40, "rain": 20, "snow": 20}
_DETAIL_WEIGHTS = 0.1, 0.05, 0.2  # so that the experts differ


class CountedRater(StatisticalRater):
    images: ClassVar[int] = 0
    seconds: ClassVar[float] = 0

    def score(self, images: Sequence[Image]) -> list[float]:
        started = time.perf_counter()
        scores = super().score(images)
        CountedRater.images += len(images)
        CountedRater.seconds += time.perf_counter() - started
        return scores


class WholeRun(NamedTuple):
    seconds: float  # without the ratings
    ratings: int
    folder: Path


def reduced(recipe: Path, root: Path, steps: int, *overrides: str) -> Any:
    """With rounds of `steps`. All that the recipe counts in steps shrinks in proportion."""
    given, pairs = read_options(recipe), read_options(recipe.with_name("supervised_small.yml"))["datasets"]
    scale, section, guidance = steps / given["train"]["total_iter"], given["train"], given["guidance"]
    real = {
        f"unlabeled_{kind}": {"dataroot_lq": f"real/train/{kind}", "limit": count}
        for kind, count in _UNLABELLED.items()
    }
    pairs["train"] |= {"gt_size": SIDE, "batch_size_per_gpu": given["datasets"]["train"]["batch_size_per_gpu"]}
    experts = (name for name, block in guidance["experts"].items() if isinstance(block, dict))
    changes = {
        "datasets": {key: None for key in given["datasets"] if key not in pairs} | pairs | real,
        "network_g": NETWORK,
        "train": {
            "total_iter": steps,
            "warmup_iter": round(scale * section.get("warmup_iter", 0)) or -1,
            "ema_decay": 0.98,
            "weights": {"wpl": 0, "sem": 0, "feat": 0},
        },
        "guidance": {
            "experts": {
                name: {"type": f"{__name__}.CountedRater", "detail": weight}
                for name, weight in zip(experts, _DETAIL_WEIGHTS, strict=False)
            },
            "audit": {"pairs_per_kind": 1, "minimum": 0},
            "rate_every": max(1, round(scale * guidance["rate_every"])),
        },
        "logger": {"use_tb_logger": False},
    }
    own = *(f"{key}={json.dumps(value)}" for key, value in changes.items()), *PAIRS_WEATHER
    return read_train_options(recipe, [f"data_root={root}", *own, *overrides])


def whole_run(recipe: Path, root: Path, folder: Path, steps: int, *overrides: str) -> WholeRun:
    """From the option file to the last checkpoint, with an empty cache."""
    log.setLevel(logging.ERROR)
    CountedRater.images, CountedRater.seconds, started = 0, 0, time.perf_counter()
    weights = train(reduced(recipe, root, steps, f"path:experiments_root={folder}", *overrides))
    return WholeRun(time.perf_counter() - started - CountedRater.seconds, CountedRater.images, weights.parent)


def hidden_psnr(weights: Path, root: Path, part: str = "test") -> float:
    """On scenes that no run has seen, in the unlabelled photos' weather."""
    restore = load_restorer(weights)
    pairs = PairedImageDataset(dataroot_lq=root / "real" / part, dataroot_gt=root / "truth" / part)
    return fmean(psnr(restore(image), truth) for image, truth in map(pairs.read, pairs.samples))
